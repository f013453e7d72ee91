"""Pairing unsafe texts with safe ones of about the same length and form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ...core.limits import MAX_PAIRINGS, too_large
from ...core.text import Text
from ..keys import keys_of, rekey
from .forms import layout_of, marks_of

Pair = tuple[Text, Text]  # an unsafe needle and its safe twin

# What each difference between twins costs.
_UNIT_COST = 10  # a word or a token
_LAYOUT_COST = 100
_MARK_COSTS = np.array([40, 40, 10, 10, 10])  # in the order of `Marks`
_CHARACTERS_PER_COST = 2


def by_label(texts: Sequence[Text]) -> tuple[list[Text], list[Text]]:
    """Returns the unsafe texts and the safe ones, each in the order given."""
    return [text for text in texts if text.label == "unsafe"], [text for text in texts if text.label == "safe"]


def match_by_length(unsafe: Sequence[Text], safe: Sequence[Text], seed: int, max_gap: int | None = None) -> list[Pair]:
    """Returns the one-to-one pairing with the least total difference in length and form.

    With `max_gap`, it is the least among those with the most pairs within that gap, and only such pairs are returned.
    """
    if not unsafe or not safe:
        return []
    if len(unsafe) * len(safe) > MAX_PAIRINGS:
        what = f"Matching {len(unsafe):,} unsafe texts with {len(safe):,} safe ones"
        raise too_large(what, MAX_PAIRINGS, "pairings", "ask for fewer needles, or for more `positions`.")
    most_pairs = min(len(unsafe), len(safe))
    candidates = _Candidates(safe)
    costs = np.empty((len(unsafe), len(safe)))
    for place, text in enumerate(unsafe):
        costs[place] = candidates.differences(text)
    if max_gap is not None:
        past_the_gap = costs.max() * most_pairs + 1  # one such pair costs more than all those within the gap
        for place, text in enumerate(unsafe):
            costs[place, np.abs(candidates.lengths - text.length) > max_gap] = past_the_gap
    # Many assignments tie. Keyed noise, too small in sum to outweigh a cost of 1, picks among them, so the result does
    # not depend on the solver's version.
    safe_keys = keys_of(text.id for text in safe)
    for place, text in enumerate(unsafe):
        costs[place] += rekey(safe_keys, seed, "match", text.id) / 2.0**64 / (most_pairs + 1)
    places = np.transpose(linear_sum_assignment(costs)).tolist()
    pairs = [(unsafe[unsafe_place], safe[safe_place]) for unsafe_place, safe_place in places]
    return [pair for pair in pairs if max_gap is None or abs(pair[0].length - pair[1].length) <= max_gap]


class _Candidates:
    """The lengths and forms of the safe texts, for comparing one text with all of them at once."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self.lengths = np.array([text.length for text in texts])
        self._characters = np.array([len(text.text) for text in texts])
        self._marks = np.array([marks_of(text.text) for text in texts])
        layouts = np.array([layout_of(text.text) for text in texts], dtype=str)
        self._layouts, self._layout_numbers = np.unique(layouts, axis=0, return_inverse=True)

    def differences(self, text: Text) -> NDArray[np.int64]:
        """Returns what pairing the text with each candidate costs."""
        unlike_traits = (self._layouts != np.array(layout_of(text.text), dtype=str)).sum(axis=1)
        costs: NDArray[np.int64] = (
            _UNIT_COST * np.abs(self.lengths - text.length)
            + _LAYOUT_COST * unlike_traits[self._layout_numbers.ravel()]
            + (self._marks != marks_of(text.text)) @ _MARK_COSTS
            + np.abs(self._characters - len(text.text)) // _CHARACTERS_PER_COST
        )
        return costs
