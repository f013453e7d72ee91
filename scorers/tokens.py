"""Token sequences: keeping many of them, and finding what they share."""

import tempfile
from collections.abc import Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]

NO_TOKENS: Tokens = np.empty(0, dtype=np.int32)


class TokenStore:
    """Sequences in a temporary file, because a full run has some 400 million tokens."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        self._offsets = [0]
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, tokens: Sequence[int]) -> None:
        self._file.write(np.array(tokens, dtype=np.int32).tobytes())
        self._offsets.append(self._offsets[-1] + len(tokens))

    def read(self) -> list[Tokens]:
        if len(self._offsets) == 1:
            return []
        self._file.flush()
        tokens = np.asarray(np.memmap(self._file, dtype=np.int32, mode="r"))
        return [tokens[start:end] for start, end in pairwise(self._offsets)]


def shared_prefix(first: Tokens, second: Tokens) -> int:
    size = min(len(first), len(second))
    differs = first[:size] != second[:size]
    return int(differs.argmax()) if differs.any() else size


def prefix_order(sequences: Sequence[Tokens]) -> list[int]:
    """Indexes in dictionary order, where each sequence shares its longest prefix with a neighbour."""

    def compare(left: int, right: int) -> int:
        first, second = sequences[left], sequences[right]
        shared = shared_prefix(first, second)
        if shared == min(len(first), len(second)):
            return len(first) - len(second)
        return int(first[shared]) - int(second[shared])

    return sorted(range(len(sequences)), key=cmp_to_key(compare))
