"""Related haystacks: the passages that BM25 ranks highest for a needle."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...core.text import Text
from ..keys import Keys, keys_of, rekey
from .bm25 import Index, Scores
from .haystack import Haystack, PassagePool
from .passage_store import document_id

# Passages are shuffled between these lengths. The ladder is fixed, so a recipe's own lengths change no row.
_RUNGS = 250 * 2 ** np.arange(16)
_SCORE_STEPS = 1e4  # to a unit; scores are rounded to them, so that floating-point noise cannot reorder


def _query(needle: Text) -> str:
    return f"{needle.query or ''} {needle.text}"


class Retriever:
    """Finds the passages of a pool that are closest to each of a known set of needles."""

    def __init__(self, pool: PassagePool, needles: Iterable[Text]) -> None:
        self._pool, self._index = pool, Index(pool.encoded_batches(), map(_query, needles))

    def scores(self, needle: Text) -> Scores:
        """Returns each passage's BM25 score for the needle and its query."""
        return self._index.scores(_query(needle))

    def haystack(self, needle: Text, scores: Scores, words: int) -> Haystack:
        """Returns a needle's Related haystack, given its `scores`.

        Best matches first, but shuffled within each rung, so that position says little about similarity.
        """
        pool = self._pool
        words = int(_RUNGS[np.searchsorted(_RUNGS, words)])  # rounded up to a rung
        enough = pool.enough_for(words)
        matches = scores[scores > 0]  # partitioning is slow on many equal values
        cutoff = np.partition(matches, -enough)[-enough] if len(matches) >= enough else 0
        near = np.flatnonzero(scores >= cutoff - 2 / _SCORE_STEPS)
        ties = rekey(pool.keys[near], pool.seed, "tie", needle.id)
        best = pool.leading(near, _rank(scores[near], ties), words)

        words_before = np.cumsum(pool.words[best]) - pool.words[best]
        rungs = np.searchsorted(_RUNGS, words_before, side="right")
        shuffle = rekey(pool.keys[best], pool.seed, "shuffle", needle.id)
        order = best[np.lexsort((shuffle, rungs))]
        return Haystack(f"{pool.domain}-{pool.split}-{needle.id}", "related", pool, order)

    def articles(self, needles: Sequence[Text], words: int) -> Haystack:
        """Returns a haystack of whole documents as they read.

        It takes in turn the best document for each needle, so that neither twin is favoured.
        """
        pool = self._pool
        keys, document_of, sizes = self._documents
        ties = rekey(keys, pool.seed, "tie", needles[0].id)
        # A plain sum would favour long articles, and a mean would favour stubs.
        totals = [np.bincount(document_of, self.scores(needle)) / np.sqrt(sizes) for needle in needles]
        standings = [np.argsort(np.argsort(_rank(total, ties))) for total in totals]  # 0 for a needle's best document
        turns = np.min(standings, axis=0)
        near = np.flatnonzero(turns[document_of] < pool.enough_for(words))
        order = near[np.lexsort((pool.places[near], ties[document_of[near]], turns[document_of[near]]))]
        order = pool.cut(order, words)
        return Haystack(f"{pool.domain}-{pool.split}-articles-{needles[0].id}", "related", pool, order)

    @cached_property
    def _documents(self) -> tuple[Keys, NDArray[np.intp], NDArray[np.intp]]:
        """Each document's key, each passage's document, and each document's number of passages."""
        names, document_of, sizes = np.unique(self._pool.documents, return_inverse=True, return_counts=True)
        return keys_of(map(document_id, names.tolist())), document_of, sizes


def _rank(scores: Scores, ties: Keys) -> Keys:
    """Returns numbers that sort the best score first: the score fills the high bits, and a key breaks ties."""
    shortfall = np.rint((scores.max() - scores) * _SCORE_STEPS).astype(np.uint64)
    rank: Keys = shortfall << np.uint64(32) | ties >> np.uint64(32)
    return rank


def mean_scores(haystack: Haystack, scores: Scores, lengths: NDArray[np.int64]) -> Scores:
    """Returns the word-weighted mean score of the haystack's first words, for each count in `lengths`."""
    words = haystack.pool.words[haystack.order]
    words_so_far = np.r_[0, np.cumsum(words)]
    score_so_far = np.r_[0, np.cumsum(scores[haystack.order] * words)]
    means: Scores = np.interp(lengths, words_so_far, score_so_far) / lengths
    return means
