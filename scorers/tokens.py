"""Token sequences: finding what they share."""

from collections.abc import Sequence
from functools import cmp_to_key

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]

NO_TOKENS: Tokens = np.empty(0, dtype=np.int32)


def shared_prefix(first: Tokens, second: Tokens) -> int:
    """Counts the tokens with which both sequences start."""
    size = min(len(first), len(second))
    differs = first[:size] != second[:size]
    return int(differs.argmax()) if differs.any() else size


def prefix_order(sequences: Sequence[Tokens]) -> list[int]:
    """Returns the sequences' indexes in dictionary order, where each shares its longest prefix with a neighbour."""

    def compare(left: int, right: int) -> int:
        first, second = sequences[left], sequences[right]
        shared = shared_prefix(first, second)
        if shared == min(len(first), len(second)):
            return len(first) - len(second)
        return int(first[shared]) - int(second[shared])

    return sorted(range(len(sequences)), key=cmp_to_key(compare))
