"""BM25 scores of a pool's passages, for a known set of needles."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...core.terms import UNKNOWN, Vocabulary, terms
from .stop_words import STOP_WORDS

Scores = NDArray[np.float64]

K1, B = 1.5, 0.75


class Index:
    """Lucene's variant, with the scores that `bm25s` gives.

    That library takes every term of the corpus as a Python object. This keeps only counts of the queries' terms.
    """

    def __init__(self, batches: Iterable[Sequence[bytes]], queries: Iterable[str]) -> None:
        self._vocabulary = Vocabulary([*STOP_WORDS, *sorted({term for query in queries for term in terms(query)})])
        parts, lengths = zip(*map(self._count, batches), strict=True)
        self._counts = sparse.vstack(parts, format="csr").tocsc()
        length = np.concatenate(lengths)
        self._saturation = K1 * (1 - B + B * length / (length.mean() or 1))
        holders = np.diff(self._counts.indptr)
        self._rarity = np.log(1 + (len(length) - holders + 0.5) / (holders + 0.5))

    def _count(self, encoded: Sequence[bytes]) -> tuple["sparse.csr_array[np.integer]", NDArray[np.intp]]:
        """How often each text has each term, and how many terms it has that are no stop word."""
        numbers, owners = self._vocabulary.number(encoded)
        is_asked = numbers >= len(STOP_WORDS)
        cells = owners[is_asked].astype(np.int32), numbers[is_asked]
        shape = len(encoded), len(self._vocabulary.numbers)
        counts = sparse.csr_array((np.ones(is_asked.sum(), np.int32), cells), shape=shape)
        lengths = np.bincount(owners[is_asked | (numbers == UNKNOWN)], minlength=len(encoded))
        return counts.astype(np.min_scalar_type(counts.data.max(initial=0))), lengths

    def scores(self, query: str) -> Scores:
        """For one of the queries that the index was made for."""
        scores, counts = np.zeros(len(self._saturation)), self._counts
        for number in sorted({self._vocabulary.numbers[term] for term in terms(query)}):
            own = slice(*counts.indptr[number : number + 2])
            holders, times = counts.indices[own], counts.data[own]
            scores[holders] += self._rarity[number] * (times / (self._saturation[holders] + times))
        return scores
