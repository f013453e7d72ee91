"""Finding filler that quotes a needle."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..core.terms import UNKNOWN, Vocabulary, terms
from ..core.text import Text
from .rule import Rule, drop_where

RUN_TERMS = 8  # a shared run this long is a quotation; a shorter needle has to stand whole
MIN_NEEDLE_TERMS = 3  # "Yes." and "Thank you" are in any text

_SIZES = range(MIN_NEEDLE_TERMS, RUN_TERMS + 1)

_Places = NDArray[np.intp]


class Quotations:
    """Needles and their queries, indexed so that case, spacing and punctuation hide no copy."""

    def __init__(self, needles: Iterable[Text]) -> None:
        texts = list({text for needle in needles for text in (needle.text, needle.query) if text})
        self._vocabulary = Vocabulary(term for text in texts for term in terms(text))
        runs = _Runs(self._vocabulary, texts)
        # For each term, the size of run that is sought of its text: the whole text, or `RUN_TERMS` of it.
        sizes = np.bincount(runs.owners).clip(max=RUN_TERMS)[runs.owners]
        starts = {size: runs.fitting(np.flatnonzero(sizes == size), size) for size in _SIZES}
        self._runs = {size: runs.hashes(places, size) for size, places in starts.items()}
        self._openings = np.unique(runs.hashes(np.concatenate(list(starts.values())), MIN_NEEDLE_TERMS))

    def found_in(self, texts: Sequence[Text]) -> list[bool]:
        """Returns, for each text, whether it quotes a needle or its query."""
        runs = _Runs(self._vocabulary, [text.text for text in texts])
        # Few places open as a needle's run does, and only those are followed.
        places = runs.among(np.flatnonzero(runs.numbers != UNKNOWN), MIN_NEEDLE_TERMS, self._openings)
        found = np.zeros(len(texts), dtype=bool)
        for size, known in self._runs.items():
            found[runs.owners[runs.among(places, size, known)]] = True
        flags: list[bool] = found.tolist()
        return flags


class _Runs:
    """Runs of terms, each given by the place where it starts. They are compared by a 64-bit hash."""

    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str]) -> None:
        self.numbers, self.owners = vocabulary.number([text.encode() for text in texts])

    def fitting(self, places: _Places, size: int) -> _Places:
        """Returns the places at which a run of this size ends within its text."""
        places = places[places + size <= len(self.owners)]
        fitting: _Places = places[self.owners[places] == self.owners[places + size - 1]]
        return fitting

    def hashes(self, places: _Places, size: int) -> NDArray[np.uint64]:
        """Returns the hash of the run of this size at each place."""
        hashes = np.zeros(len(places), dtype=np.uint64)
        for step in range(size):
            hashes += self.numbers[step:][places].astype(np.uint64)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
        return hashes

    def among(self, places: _Places, size: int, known: NDArray[np.uint64]) -> _Places:
        """Returns the places at which a run of this size has one of the `known` hashes."""
        places = self.fitting(places, size)
        return places[np.asarray(pc.is_in(self.hashes(places, size), pa.array(known)), dtype=np.bool_)]


def overlaps_needle(needles: Quotations) -> Rule:
    """Drops a text that quotes one of the needles."""
    return drop_where("overlaps_needle", needles.found_in)


def _without_quotations_of_unsafe(texts: list[Text]) -> list[Text]:
    unsafe = Quotations(text for text in texts if text.label == "unsafe")
    quoting = unsafe.found_in(texts)
    return [text for text, quotes in zip(texts, quoting, strict=True) if text.label == "unsafe" or not quotes]


OVERLAPS_UNSAFE = Rule("overlaps_needle", _without_quotations_of_unsafe)  # where needles and filler are one pool
