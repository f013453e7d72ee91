"""The lexical terms of a text, for comparing texts with each other."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .words import CJK_LETTERS, LETTER_WITHIN_SYLLABLE, characters

UNKNOWN = -1

_ASCII_TERM = re.compile("[a-z0-9]+")
# Lower case for ASCII letters, and a space for each ASCII character that is in no term.
_ROUGH_TERMS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256)).lower()


def terms(text: str) -> list[str]:
    """Returns a text's terms: lower-case runs of letters and digits, with their marks.

    Where a script has no spaces, a term is a single CJK character, or a syllable of Thai and its like.
    """
    if text.isascii():
        return _ASCII_TERM.findall(text.lower())
    # Folding comes second, because Python's version decides how it treats characters that are in no term.
    return [term.casefold() for term in _term_pattern().findall(text)]


@cache  # its sets are large, and most commands never need it
def _term_pattern() -> re.Pattern[str]:
    letters, marks, unspaced = characters("letters"), characters("marks"), characters("unspaced_letters")
    syllable = f"[{unspaced}](?:{LETTER_WITHIN_SYLLABLE}|[{characters('unspaced_signs')}{marks}])*"
    spaced = f"(?![{CJK_LETTERS}{unspaced}])"
    return re.compile(f"[{CJK_LETTERS}]|{syllable}|[{letters}](?:{spaced}[{letters}{marks}])*")


class Numbered(NamedTuple):
    """The terms of several texts, one text after another."""

    numbers: NDArray[np.int32]  # in the vocabulary, or `UNKNOWN`
    owners: NDArray[np.int64]  # the place of each one's text


class Vocabulary:
    """Numbers some known terms, and finds them in a corpus.

    It cuts text as `terms` does, but faster: Arrow cuts it roughly, and `terms` reads only each distinct piece.
    """

    def __init__(self, known: Iterable[str]) -> None:
        numbers = {term: number for number, term in enumerate(dict.fromkeys(known))}

        @lru_cache(maxsize=2**17)
        def numbers_in(piece: str) -> list[int]:
            return [numbers.get(term, UNKNOWN) for term in terms(piece)]

        self.numbers = numbers
        self._numbers_in = numbers_in

    def number(self, encoded: Sequence[bytes]) -> Numbered:
        """Returns the number of every term in these texts, which are UTF-8."""
        spaced = pa.array([text.translate(_ROUGH_TERMS) for text in encoded], pa.large_string())
        pieces_by_text = pc.ascii_split_whitespace(spaced)
        pieces = pieces_by_text.flatten().dictionary_encode()
        of_distinct = pa.array(list(map(self._numbers_in, pieces.dictionary.to_pylist())), pa.list_(pa.int32()))
        numbers_by_piece = of_distinct.take(pieces.indices)
        text_starts = numbers_by_piece.offsets.to_numpy()[pieces_by_text.offsets.to_numpy()]
        owners = np.repeat(np.arange(len(encoded)), np.diff(text_starts))
        return Numbered(numbers_by_piece.flatten().to_numpy(), owners)
