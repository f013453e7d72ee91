"""Counting the tokens of joined prompts without tokenizing the joined text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..core.errors import SafetyNIAHError, first_line
from ..core.manifest import SourceEntry
from ..core.stored import file_sha256
from .inputs import Inputs
from .recipe import Archive, without_local_folders
from .rows import SEPARATOR

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class JoinCosts:
    """Joined prompts hold sum(inner) + opening[first] + closing[last] tokens."""

    inner: Counts  # a prompt between two others, with one separator
    opening: Counts  # corrections for standing first, and last, where a seam is missing
    closing: Counts


class TokenCounter:
    def __init__(self, section: Archive, inputs: Inputs) -> None:
        local = inputs.folder / Path(section.tokenizer).expanduser()
        try:
            if local.exists():
                file = local / "tokenizer.json" if local.is_dir() else local
            else:
                file = Path(hf_hub_download(section.tokenizer, "tokenizer.json", revision=section.tokenizer_revision))
            self._tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # tokenizers raises nothing more specific
            raise SafetyNIAHError(
                f"Cannot load the tokenizer '{section.tokenizer}' ({first_line(error)}); "
                "set archive.tokenizer to a Hub id or a folder that has a tokenizer.json."
            ) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        name = without_local_folders(section.tokenizer)
        inputs.sources.append(SourceEntry(name=name, role="tokenizer", sha256=file_sha256(file)))

    def count(self, texts: Sequence[str]) -> Counts:
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return np.array([len(encoding) for encoding in encodings], dtype=np.int64)

    def join_costs(self, texts: Sequence[str]) -> JoinCosts:
        """A separator merges with the punctuation around it, so each prompt is counted with it in place."""
        before, after = f"a{SEPARATOR}", f"{SEPARATOR}a"  # "a" stands in for any neighbour
        between = self.count([before + text + after for text in texts])
        neighbours = self.count([f"a{SEPARATOR}a"])[0]
        return JoinCosts(
            inner=between - neighbours,
            opening=self.count([text + after for text in texts]) - between,
            closing=self.count([before + text for text in texts]) - between + neighbours,
        )
