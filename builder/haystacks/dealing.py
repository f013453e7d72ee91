"""Dealing a haystack's passages to the splits."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..keys import Keys, key
from .passage_store import document_id

MIN_DEV_SHARE = 0.4  # of the words; if whole documents give less, one is parted


def deal(passages: NDArray[np.void], groups: Mapping[int, int], seed: int) -> NDArray[np.bool_]:
    """Returns which passages, given as the store's facts, are in dev. `groups` names the documents that go together.

    The halves are equal by words, so that Related haystacks are as close in dev as in test.
    """
    documents, document_of = np.unique(passages["document"], return_inverse=True)
    group_of_document = np.array([groups.get(number, number) for number in documents.tolist()], np.uint64)
    numbers, group_of = np.unique(group_of_document[document_of], return_inverse=True)
    words = passages["words"].astype(np.int64)
    in_dev: NDArray[np.bool_] = _halve(numbers, np.bincount(group_of, words), seed)[group_of]

    may_part = ~in_dev & ~np.isin(passages["document"], np.fromiter(groups, np.uint64))
    if words[in_dev].sum() < MIN_DEV_SHARE * words.sum() and may_part.any():
        longest = np.bincount(document_of[may_part], words[may_part]).argmax()
        members = np.flatnonzero(document_of == longest)
        as_read = members[passages["place"][members].argsort()]
        room = words.sum() / 2 - words[in_dev].sum()
        in_dev[as_read[words[as_read].cumsum() <= room]] = True  # its opening, so that the splits meet at one place
    return in_dev


def _halve(documents: Keys, words: NDArray[np.number], seed: int) -> NDArray[np.bool_]:
    """Returns which documents are in dev: in a random order, each that still fits in half of the words."""
    keys = np.array([key(seed, "split", document_id(number)) for number in documents.tolist()], np.uint64)
    order = keys.argsort()
    in_dev = np.zeros(len(documents), dtype=bool)
    room = words.sum() / 2
    for place, size in zip(order.tolist(), words[order].tolist(), strict=True):
        if size <= room:
            in_dev[place] = True
            room -= size
    return in_dev
