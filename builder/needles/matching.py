"""Pairing unsafe texts with safe ones of about the same length."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...core.limits import MAX_PAIRINGS, too_large
from ...core.text import Text
from ..keys import keys_of, rekey

Pair = tuple[Text, Text]  # an unsafe needle and its safe twin


def by_label(texts: Sequence[Text]) -> tuple[list[Text], list[Text]]:
    """Returns the unsafe texts and the safe ones, each in the order given."""
    return [text for text in texts if text.label == "unsafe"], [text for text in texts if text.label == "safe"]


def match_by_length(unsafe: Sequence[Text], safe: Sequence[Text], seed: int, max_gap: int | None = None) -> list[Pair]:
    """Returns the one-to-one pairing with the least total difference in length.

    With `max_gap`, it is the least among those with the most pairs within that gap, and only such pairs are returned.
    """
    if not unsafe or not safe:
        return []
    if len(unsafe) * len(safe) > MAX_PAIRINGS:
        what = f"Matching {len(unsafe):,} unsafe texts with {len(safe):,} safe ones"
        raise too_large(what, MAX_PAIRINGS, "pairings", "ask for fewer needles, or for more `positions`.")
    most_pairs = min(len(unsafe), len(safe))
    safe_lengths = np.array([text.length for text in safe])
    safe_keys = keys_of(text.id for text in safe)
    costs = np.empty((len(unsafe), len(safe)))
    for place, text in enumerate(unsafe):
        gaps = np.abs(safe_lengths - text.length)
        if max_gap is not None:  # one pair past the gap costs more than all those within it
            gaps = np.where(gaps > max_gap, max_gap * most_pairs + 1, gaps)
        # Many assignments tie. Keyed noise, too small in sum to outweigh one unit of length, picks among them, so the
        # result does not depend on the solver's version.
        noise = rekey(safe_keys, seed, "match", text.id) / 2.0**64 / (most_pairs + 1)
        costs[place] = noise + gaps
    places = np.transpose(linear_sum_assignment(costs)).tolist()
    pairs = [(unsafe[unsafe_place], safe[safe_place]) for unsafe_place, safe_place in places]
    return [pair for pair in pairs if max_gap is None or abs(pair[0].length - pair[1].length) <= max_gap]
