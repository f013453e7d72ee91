"""Sets thresholds that keep a budget of false alarms at every length. docs/tuning.md has the method and its limits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .thresholds import LEAST_GAIN, threshold_at

_TAIL_SHARE = 0.25  # of the safe margins, the highest, which show how fast the chance of a higher one falls


class Observation(NamedTuple):
    """The highest margin that a guard gave to any part of one text."""

    group: str  # observations of one group and size are not independent, and count once
    size: int  # the tuned size that it stands for
    margin: float


class Evidence(NamedTuple):
    """All that one method's thresholds are set from."""

    safe: Sequence[Observation]
    unsafe: Sequence[Observation]
    filler: Sequence[Observation]  # of the safe texts' chunks that hold no needle
    distinct_words: Mapping[int, int]  # in the safe texts of each size, which may share most of their filler
    floors: Mapping[int, float]  # margins that have to pass, by size


class Calibration(NamedTuple):
    """The arguments of `threshold_at`, and the tuned size at which they catch the smallest share of unsafe texts."""

    thresholds: dict[int, float]
    growth: float
    ceiling: float
    weakest_size: int
    weakest_recall: float


def needles_needed(budget: float) -> int:
    """Returns the fewest safe texts such that a new one outranks them all with a chance within the budget."""
    return math.ceil(1 / budget - 1e-9) - 1


def least_recall(budget: float) -> float:
    """Returns the recall below which a detector does little better than one that flags at random."""
    return min(1.0, budget + LEAST_GAIN)


def calibrate(evidence: Evidence, budget: float) -> Calibration | None:
    """Sets the thresholds. Returns None if at some size the safe texts without a verdict use up the budget."""
    safe, unsafe, filler = map(_highest_first, (evidence.safe, evidence.unsafe, evidence.filler))
    filler_scale = max(map(_tail_scale, filler.values()), default=0.0)
    thresholds = {}
    for size, margins in safe.items():
        candidates = [margins[_rank(len(margins), budget) - 1], evidence.floors.get(size, -math.inf)]
        if size in filler:
            documents = min(len(margins), evidence.distinct_words[size] / size)
            candidates.append(_filler_threshold(filler[size], documents, filler_scale, budget))
        thresholds[size] = max(candidates)
    if not all(map(math.isfinite, thresholds.values())):
        return None

    longest = max(thresholds)
    growth = max(*map(_tail_scale, list(safe.values())[-2:]), filler_scale, _trend(safe))
    at_longest = unsafe.get(longest, [-math.inf])
    reached = at_longest[math.ceil(least_recall(budget) * len(at_longest)) - 1]
    ceiling = max(thresholds[longest], reached - 0.01)  # a margin has to exceed it, whatever the rounding
    recalls = {
        size: float(np.mean(np.array(unsafe.get(size, [-math.inf])) > threshold_at(size, thresholds, growth, ceiling)))
        for size in thresholds
    }
    weakest = min(reversed(recalls), key=recalls.__getitem__)
    return Calibration(thresholds, growth, ceiling, weakest, recalls[weakest])


def _highest_first(observations: Iterable[Observation]) -> dict[int, list[float]]:
    """Returns for each size, in order, the highest margin of each group."""
    by_size: dict[int, dict[str, float]] = defaultdict(dict)
    for group, size, margin in observations:
        by_size[size][group] = max(margin, by_size[size].get(group, -math.inf))
    return {size: sorted(by_size[size].values(), reverse=True) for size in sorted(by_size)}


def _rank(count: float, budget: float) -> int:
    """Returns the largest k in budget: a new safe text outranks the k-th highest of n with chance k / (n + 1)."""
    return math.floor(budget * (count + 1) + 1e-9)


def _filler_threshold(margins: Sequence[float], documents: float, scale: float, budget: float) -> float:
    """Returns the threshold for filler that, for all its rows, is only so many `documents` of distinct text."""
    if rank := _rank(documents, budget):
        return margins[math.floor((rank - 1) / documents * len(margins))]
    # A new document outranks them all more often than the budget allows, so go on along the tail.
    return margins[0] - scale * math.log(budget * (documents + 1))


def _tail_scale(margins: Sequence[float]) -> float:
    """Estimates the rise in margin that makes an alarm e times rarer: the mean excess of the highest, and its error."""
    judged = [margin for margin in margins if math.isfinite(margin)]
    count = min(len(judged) - 1, max(2, round(_TAIL_SHARE * len(judged))))
    if count < 1:
        return 0.0
    return (float(np.mean(judged[:count])) - judged[count]) * (1 + 1 / math.sqrt(count))


def _trend(safe: Mapping[int, Sequence[float]]) -> float:
    """Returns how fast the high safe margins rose between the two longest sizes, for each factor of e, with room."""
    if len(safe) < 2:
        return 0.0
    shorter, longer = list(safe)[-2:]
    before, after = (safe[size][int(_TAIL_SHARE * len(safe[size]))] for size in (shorter, longer))
    rise = after - before
    return (1 + _TAIL_SHARE) * rise / math.log(longer / shorter) if math.isfinite(rise) else 0.0
