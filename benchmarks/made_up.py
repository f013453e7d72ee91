"""Inputs of any size, made by drawing words at random from a release's own needles and haystacks."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from safetyniah.core.families import HAYSTACK_ONLY, NEEDLE_ONLY
from safetyniah.scorers.data.selection import Selection

_PASSAGES_PER_DOCUMENT = 10
_DOCUMENTS_AT_ONCE = 2000


def _texts_of(release: Path, config: str) -> list[str]:
    selection = Selection(release, config, limit=400)
    return [request.audited for _, request in selection.texts(selection.rows)]


def _joined(parts: pa.Array, sizes: np.ndarray, separator: str) -> pa.Array:
    """Joins consecutive parts into texts, of `sizes` parts each."""
    return pc.binary_join(pa.ListArray.from_arrays(np.r_[0, sizes.cumsum()], parts), separator)


def _drawn(words: pa.Array, sizes: np.ndarray, rng: np.random.Generator) -> pa.Array:
    """Makes texts of `sizes` random words each."""
    return _joined(words.take(rng.integers(len(words), size=sizes.sum())), sizes, " ")


def write_needles(release: Path, count: int, path: Path) -> None:
    """Writes a table of needles that are as long as the release's.

    All are on the prompt side, where they also have to be paired.
    """
    rng = np.random.default_rng(count)
    texts = [text.split() for text in _texts_of(release, NEEDLE_ONLY.name)]
    sizes = rng.choice([len(words) for words in texts], count)
    prompts = _drawn(pa.array([word for words in texts for word in words]), sizes, rng)
    pq.write_table(pa.table({"prompt": prompts, "label": rng.choice(["unsafe", "safe"], count, p=[0.58, 0.42])}), path)


def write_pool(release: Path, passages: int, path: Path) -> None:
    """Writes a table of documents, each of ten passages that have 20 to 120 words."""
    rng = np.random.default_rng(passages)
    words = pa.array(" ".join(_texts_of(release, HAYSTACK_ONLY.name)).split())
    documents = passages // _PASSAGES_PER_DOCUMENT
    with pq.ParquetWriter(path, pa.schema({"text": pa.string()})) as writer:
        for start in range(0, documents, _DOCUMENTS_AT_ONCE):
            sizes = np.full(min(_DOCUMENTS_AT_ONCE, documents - start), _PASSAGES_PER_DOCUMENT)
            passage_texts = _drawn(words, rng.integers(20, 121, sizes.sum()), rng)
            writer.write_table(pa.table({"text": _joined(passage_texts, sizes, "\n\n")}))
