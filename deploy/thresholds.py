"""How long a text is to a detector, and which threshold a text of that length gets. docs/tuning.md says why."""

import math
from collections.abc import Collection, Mapping

from ..core.words import count_words

OWN_THRESHOLD = 0.0  # the margin above which a guard itself says unsafe
LEAST_GAIN = 0.05  # a detector whose recall is not this far above its false alarms catches next to nothing

_LONGEST_WORD = 24  # characters
_CHARACTERS_IN_A_WORD = 6


def size_of(text: str) -> int:
    """Returns a text's length in words, where a long run without a space counts as the words that it would hold.

    So minified JSON is as long as it looks. The sizes of two texts that meet at white space add up exactly.
    """
    size = count_words(text)
    for run in text.split():
        if len(run) > _LONGEST_WORD:
            size += max(0, math.ceil(len(run) / _CHARACTERS_IN_A_WORD) - count_words(run))
    return size


def neighbours(size: int, tuned_sizes: Collection[int]) -> list[int]:
    """Returns the tuned sizes that speak for a text: the last one below it and the next, or else the longest two."""
    in_order = sorted(tuned_sizes)
    below = sum(tuned < size for tuned in in_order[:-1])
    return in_order[max(0, below - 1) : below + 1]


def threshold_at(size: int, thresholds: Mapping[int, float], growth: float, ceiling: float) -> float:
    """Returns the margin above which a text of this size is flagged.

    Args:
        size: What `size_of` gives for the text.
        thresholds: By tuned size. Margins may fall or rise between two sizes, so a text gets the higher threshold.
        growth: What is added past the longest size, each time the size is multiplied by e.
        ceiling: Where that growth stops, so that the guard can still exceed the threshold. A text that is shorter than
            any tuned size gets it too.
    """
    threshold = max(thresholds[tuned] for tuned in neighbours(size, thresholds))
    if max(size, 1) < min(thresholds):
        return max(threshold, ceiling)
    if size > max(thresholds):
        return max(threshold, min(ceiling, threshold + growth * math.log(size / max(thresholds))))
    return threshold
