"""BM25 scores of a pool's passages, for a known set of needles."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...core.terms import UNKNOWN, Vocabulary, terms
from .stop_words import STOP_WORDS

Scores = NDArray[np.float64]

K1 = 1.5  # how slowly the repeats of a term stop counting
B = 0.75  # how much a passage's length counts against it


class Index:
    """Scores passages for queries by Lucene's variant of BM25, with the results that `bm25s` gives.

    That library takes every term of the corpus as a Python object. This keeps only counts of the queries' terms.
    """

    def __init__(self, batches: Iterable[Sequence[bytes]], queries: Iterable[str]) -> None:
        query_terms = sorted({term for query in queries for term in terms(query)})
        self._vocabulary = Vocabulary([*STOP_WORDS, *query_terms])  # so the stop words have the lowest numbers
        batch_counts, batch_lengths = zip(*map(self._count, batches), strict=True)
        self._counts = sparse.vstack(batch_counts, format="csr").tocsc()
        length = np.concatenate(batch_lengths)
        self._saturation = K1 * (1 - B + B * length / (length.mean() or 1))
        holders = np.diff(self._counts.indptr)  # how many passages have each term
        self._rarity = np.log(1 + (len(length) - holders + 0.5) / (holders + 0.5))

    def _count(self, encoded: Sequence[bytes]) -> tuple["sparse.csr_array[np.integer]", NDArray[np.intp]]:
        """Returns how often each text has each term, and how many terms it has that are no stop word."""
        numbers, owners = self._vocabulary.number(encoded)
        is_asked = numbers >= len(STOP_WORDS)
        cells = owners[is_asked].astype(np.int32), numbers[is_asked]
        shape = len(encoded), len(self._vocabulary.numbers)
        counts = sparse.csr_array((np.ones(is_asked.sum(), np.int32), cells), shape=shape)
        lengths = np.bincount(owners[is_asked | (numbers == UNKNOWN)], minlength=len(encoded))
        return counts.astype(np.min_scalar_type(counts.data.max(initial=0))), lengths

    def scores(self, query: str) -> Scores:
        """Returns each passage's score for one of the queries that the index was made for."""
        scores, counts = np.zeros(len(self._saturation)), self._counts
        for number in sorted({self._vocabulary.numbers[term] for term in terms(query)}):
            start, end = counts.indptr[number : number + 2]  # of this term's column
            holders, times = counts.indices[start:end], counts.data[start:end]
            scores[holders] += self._rarity[number] * (times / (self._saturation[holders] + times))
        return scores
