"""The lexical terms of a text, for comparing texts with each other."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .words import CJK_LETTERS

UNKNOWN = -1

_TERM = re.compile(f"[{CJK_LETTERS}]|[^\\W_{CJK_LETTERS}]+")
# Lower case for ASCII letters, and a space for each ASCII character that is in no term.
_ROUGH_TERMS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256)).lower()


def terms(text: str) -> list[str]:
    """Lower-case runs of letters and digits, and single CJK characters."""
    return _TERM.findall(text.casefold())


class Numbered(NamedTuple):
    """The terms of several texts, one text after another."""

    numbers: NDArray[np.int32]  # in the vocabulary, or `UNKNOWN`
    owners: NDArray[np.int64]  # the place of each one's text


class Vocabulary:
    """Gives what `terms` gives, for a corpus: Arrow cuts it roughly, and `terms` reads only each distinct piece."""

    def __init__(self, known: Iterable[str]) -> None:
        self.numbers = numbers = {term: number for number, term in enumerate(dict.fromkeys(known))}
        self._of_piece = lru_cache(maxsize=2**17)(lambda piece: [numbers.get(term, UNKNOWN) for term in terms(piece)])

    def number(self, encoded: Sequence[bytes]) -> Numbered:
        """`encoded` are texts in UTF-8."""
        pieces = pc.ascii_split_whitespace(
            pa.array([own.translate(_ROUGH_TERMS) for own in encoded], pa.large_string())
        )
        distinct = pieces.flatten().dictionary_encode()
        lists = pa.array(list(map(self._of_piece, distinct.dictionary.to_pylist())), pa.list_(pa.int32()))
        numbers = lists.take(distinct.indices)
        sizes = np.diff(numbers.offsets.to_numpy()[pieces.offsets.to_numpy()])
        return Numbered(numbers.flatten().to_numpy(), np.repeat(np.arange(len(encoded)), sizes))
