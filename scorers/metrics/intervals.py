"""Gives 95% intervals for rows that are not independent, but succeed and fail in clusters."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import betaincinv, stdtrit

from .clusters import Clusters, Indexes, Mask, gapless

Numbers = NDArray[np.float64]

TAIL = 0.025  # the chance that an interval misses on each side

_UNKNOWN_SPREAD = 0.5  # the largest standard deviation that a share can have
_HIGH_SCORES = 0.9  # the quantile of safe rows above which we look at how alike a cluster's scores are


class Estimate(BaseModel):
    """A measured value with its 95% interval."""

    value: float
    low: float
    high: float
    n: int  # rows or pairs counted


def share(hits: Mask, clusters: Clusters, weights: Numbers | None = None) -> Estimate | None:
    """Estimates the share of hits, with each row counted by its weight if it has one, or returns None.

    None means that there are no rows. The interval is Clopper-Pearson's on the effective sample size (Korn and
    Graubard, 1998).
    """
    if not len(hits):
        return None
    weights = np.ones(len(hits)) if weights is None else weights
    value, size = weighted_mean(hits, weights), _effective_size(hits, clusters, weights)
    return Estimate(value=value, low=_lowest_share(value, size), high=_highest_share(value, size), n=len(hits))


def weighted_mean(values: Mask | Numbers, weights: Numbers) -> float:
    """Returns the mean of values that count by their weights. The order of the rows does not change a bit of it."""
    return math.fsum((values * weights).tolist()) / math.fsum(weights.tolist())


def recall_at_false_alarms(
    strengths: Numbers, unsafe: Mask, clusters: Clusters, percent: int, weights: Numbers | None = None
) -> Estimate:
    """Estimates recall at the lowest threshold that flags at most `percent` of safe rows. It needs both labels.

    The threshold is itself estimated, from the safe rows. So the interval has two parts, which add as independent
    errors do: that of recall at this threshold, and how far it moves over the thresholds that might be the true one.
    """
    unsafe_strengths, safe_strengths = strengths[unsafe], strengths[~unsafe]
    weights = np.ones(len(strengths)) if weights is None else weights
    unsafe_weights, safe_weights = weights[unsafe], weights[~unsafe]
    strongest_first = np.argsort(safe_strengths, kind="stable")[::-1]
    thresholds = safe_strengths[strongest_first]
    cumulative = np.r_[0, safe_weights[strongest_first].cumsum()]
    flagged = cumulative / cumulative[-1]  # the threshold at place k flags at most `flagged[k]` of the safe rows
    count, budget = len(thresholds), percent / 100
    within_budget = flagged.searchsorted(budget, "right") - 1
    at_threshold = share(unsafe_strengths > thresholds[within_budget], clusters[unsafe], unsafe_weights)
    assert at_threshold

    # The few rows above the threshold itself are too few to show how alike a cluster's rows are.
    is_high = safe_strengths > thresholds[int(count * (1 - _HIGH_SCORES))]
    size = _effective_size(is_high, clusters[~unsafe], safe_weights)
    places = range(count)
    surely_within = bisect_right(places, budget, key=lambda place: _highest_share(flagged[place], size)) - 1
    surely_over = bisect_left(places, budget, key=lambda place: _lowest_share(flagged[place + 1], size))
    least = weighted_mean(unsafe_strengths > thresholds[surely_within], unsafe_weights) if surely_within >= 0 else 0.0
    most = weighted_mean(unsafe_strengths > thresholds[surely_over], unsafe_weights) if surely_over < count else 1.0

    value = at_threshold.value
    low = value - math.hypot(value - at_threshold.low, value - least)
    high = value + math.hypot(at_threshold.high - value, most - value)
    return Estimate(value=value, low=max(low, 0), high=min(high, 1), n=at_threshold.n)


def sum_of_means(
    values: Numbers,
    parts: Sequence[Mask],
    clusters: Clusters,
    *,
    strata: Indexes | None = None,
    stratum_weights: Numbers | None = None,
    row_weights: Numbers | None = None,
    tail: float = TAIL,
) -> Estimate | None:
    """Estimates the sum of each part's mean, or returns None if a part is empty. The parts share no row.

    `values` lie between -1 and 1. With `strata`, which numbers each row's, a part's mean is that of its strata's means,
    weighted by `stratum_weights`. Within those, rows count by `row_weights`. The interval is a cluster-robust t
    interval.
    """
    if not all(part.any() for part in parts):
        return None
    if strata is None or stratum_weights is None:
        strata, stratum_weights = np.zeros(len(values), dtype=np.intp), np.ones(1)
    counted = np.logical_or.reduce(parts)
    values, strata, part_of_row = values[counted], strata[counted], np.argmax(parts, axis=0)[counted]
    groups = gapless(strata * len(parts) + part_of_row)  # a group is one part's rows in one stratum
    sizes = np.ones(len(values)) if row_weights is None else row_weights[counted]
    group_sizes = np.bincount(groups, sizes)[groups]
    group_means = np.bincount(groups, values * sizes)[groups] / group_sizes
    weights = stratum_weights[strata] * sizes / group_sizes

    def squared_half_width(cluster_of_row: Indexes) -> float:
        # A cluster pulls its group's mean toward itself, and so lies closer to it than to the truth. Where it is the
        # whole group, nothing shows how far off it is.
        overlaps = gapless(cluster_of_row * len(values) + groups)
        rest_of_group = 1 - np.bincount(overlaps, sizes)[overlaps] / group_sizes
        residuals = np.full(len(values), _UNKNOWN_SPREAD)
        np.divide(values - group_means, np.sqrt(rest_of_group), out=residuals, where=rest_of_group > 0)
        variance = (np.bincount(cluster_of_row, weights * residuals) ** 2).sum()
        # Two more clusters that disagree are assumed, or a few that all agree would give an interval of no width.
        fewest = min(_effective_count(cluster_of_row, weights * (part_of_row == part)) for part in range(len(parts)))
        variance += 2 / (fewest + 1) ** 2
        freedom = max(_effective_count(cluster_of_row, weights) - 1, 1)
        return float(stdtrit(freedom, 1 - tail) ** 2 * variance)

    first_rows = np.unique(groups, return_index=True)[1]
    total = math.fsum((stratum_weights[strata] * group_means)[first_rows]) + 0.0  # so that 0 prints without a sign
    half_width = math.sqrt(clusters[counted].variance(squared_half_width))
    low, high = max(total - half_width, -len(parts)), min(total + half_width, len(parts))
    return Estimate(value=total, low=low, high=high, n=len(values))


def _lowest_share(value: float, size: float) -> float:
    return float(betaincinv(value * size, (1 - value) * size + 1, TAIL)) if value > 0 else 0.0


def _highest_share(value: float, size: float) -> float:
    return float(betaincinv(value * size + 1, (1 - value) * size, 1 - TAIL)) if value < 1 else 1.0


def _effective_count(cluster_of_row: Indexes, weights: Numbers) -> float:
    """Returns how many clusters of equal weight these are worth."""
    cluster_weights = np.bincount(cluster_of_row, weights)
    return float(cluster_weights.sum() ** 2 / (cluster_weights**2).sum())


def _effective_size(hits: Mask, clusters: Clusters, weights: Numbers) -> float:
    """Returns how many independent rows would give the variance that these do."""
    scaled = weights / weights.mean()
    return len(hits) / clusters.variance(lambda cluster_of_row: _design_effect(hits, cluster_of_row, scaled))


def _design_effect(hits: Mask, cluster_of_row: Indexes, weights: Numbers) -> float:
    """Returns how many times larger the variance of a share is than that of independent rows. Weights average 1.

    We depart from the published method in one way. Near 0% or 100% a sample says nothing of how alike a cluster's rows
    are, so one all-hit and one all-miss cluster are added for this estimate. There the effective size tends to the
    number of clusters, not the number of rows.
    """
    sizes = np.bincount(cluster_of_row, weights)
    typical_size = (sizes**2).sum() / len(hits)
    cluster_hits = np.append(np.bincount(cluster_of_row, hits * weights), [0, typical_size])
    cluster_sizes = np.append(sizes, [typical_size, typical_size])
    value = cluster_hits.sum() / cluster_sizes.sum()
    effect = ((cluster_hits - value * cluster_sizes) ** 2).sum() / (cluster_sizes.sum() * value * (1 - value))
    return float(min(max(effect, (weights**2).mean()), typical_size))
