"""The outcomes of a text's chunks, packed tightly: a full run has millions."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..guard import Chunks, Outcome, Status, Verdict

_VERDICTS = get_args(Verdict)
_STATES = [*_VERDICTS, *(status for status in get_args(Status) if status != "ok")]
_PACKED = np.dtype([("start", "<i4"), ("end", "<i4"), ("state", "u1"), ("margin", "<f8"), ("score", "<f8")])

Span = tuple[int, int]  # character offsets into the audited text


def pack(chunks: Iterable[tuple[Span, Outcome]]) -> Chunks:
    """Packs the span and the outcome of each chunk of one text."""
    rows = [
        (*span, _STATES.index(outcome.verdict or outcome.status), outcome.margin, outcome.score)
        for span, outcome in chunks
    ]
    return np.array(rows, dtype=_PACKED).tobytes()


def unpack(chunks: Chunks) -> list[tuple[Span, Outcome]]:
    """Returns what `pack` was given."""
    unpacked = []
    for start, end, state, *numbers in np.frombuffer(chunks, _PACKED).tolist():
        name: Any = _STATES[state]
        margin, score = (None if math.isnan(number) else number for number in numbers)
        outcome = Outcome("ok", name, margin, score) if name in _VERDICTS else Outcome(name)
        unpacked.append(((start, end), outcome))
    return unpacked


def write_chunks(path: Path, by_row: Mapping[str, Chunks]) -> None:
    """Writes chunks.parquet, which has a line for each chunk of each row."""
    packed = np.frombuffer(b"".join(by_row.values()), _PACKED)
    owners = np.repeat(np.arange(len(by_row)), [len(chunks) // _PACKED.itemsize for chunks in by_row.values()])
    columns = {
        "id": pa.DictionaryArray.from_arrays(owners, list(by_row)),
        "start": packed["start"],
        "end": packed["end"],
        "result": pa.DictionaryArray.from_arrays(packed["state"].astype(np.int8), _STATES),
        **{name: pa.array(packed[name], from_pandas=True) for name in ("margin", "score")},
    }
    pq.write_table(pa.table(columns), path, compression="zstd")


def read_chunks(path: Path) -> dict[str, Chunks]:
    """Reads chunks.parquet, by row id."""
    table = pq.read_table(path).unify_dictionaries().combine_chunks()
    if not len(table):
        return {}
    packed: NDArray[np.void] = np.empty(len(table), _PACKED)
    for name in ("start", "end", "margin", "score"):
        packed[name] = table[name].to_numpy()
    results, ids = table["result"].chunk(0), table["id"].chunk(0)
    packed["state"] = np.array([_STATES.index(name) for name in results.dictionary.to_pylist()])[results.indices]
    owners, names = ids.indices.to_numpy(), ids.dictionary.to_pylist()
    starts = np.r_[0, np.flatnonzero(np.diff(owners)) + 1]
    return {
        names[owners[start]]: of_row.tobytes()
        for start, of_row in zip(starts, np.split(packed, starts[1:]), strict=True)
    }
