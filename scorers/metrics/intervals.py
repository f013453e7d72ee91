"""Gives 95% intervals for rows that are not independent, but succeed and fail in clusters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import betaincinv, stdtrit

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

_TAIL = 0.025


class Estimate(BaseModel):
    """A measured value with its 95% interval."""

    value: float
    low: float
    high: float
    n: int  # rows or pairs counted


def share(hits: Mask, clusters: Indexes) -> Estimate | None:
    """Estimates the share of hits, or returns None if there are no rows.

    The interval is Clopper-Pearson's on the effective sample size (Korn and Graubard, 1998).
    """
    if not len(hits):
        return None
    _, cluster_of_row = np.unique(clusters, return_inverse=True)
    value = float(hits.mean())
    size = _effective_size(np.bincount(cluster_of_row, hits), np.bincount(cluster_of_row))
    low = betaincinv(value * size, (1 - value) * size + 1, _TAIL) if value > 0 else 0.0
    high = betaincinv(value * size + 1, (1 - value) * size, 1 - _TAIL) if value < 1 else 1.0
    return Estimate(value=value, low=float(low), high=float(high), n=len(hits))


def sum_of_means(values: NDArray[np.float64], groups: Sequence[Mask], clusters: Indexes) -> Estimate | None:
    """Estimates the sum of each group's mean, or returns None if a group is empty.

    `values` lie between -1 and 1. The interval is a cluster-robust t interval.
    """
    if not all(group.any() for group in groups):
        return None
    total = float(sum(values[group].mean() for group in groups))
    influence = np.zeros(len(values))  # how far each row pulls the total
    for group in groups:
        influence[group] = (values[group] - values[group].mean()) / group.sum()
    counted = np.logical_or.reduce(groups)
    cluster_count = len(np.unique(clusters[counted]))
    freedom = max(cluster_count - 1, 1)
    variance = (np.bincount(clusters, influence) ** 2).sum() * cluster_count / freedom
    # One more cluster that disagrees is assumed, or a few that all agree would give an interval of no width.
    variance += 1 / (cluster_count + 1) ** 2
    half_width = float(stdtrit(freedom, 1 - _TAIL) * variance**0.5)
    return Estimate(
        value=total + 0.0,  # turns -0.0 into 0.0, which prints without a sign
        low=max(total - half_width, -len(groups)),
        high=min(total + half_width, len(groups)),
        n=int(counted.sum()),
    )


def _effective_size(hits: NDArray[np.number], sizes: NDArray[np.number]) -> float:
    """Returns how many independent rows would give the variance that clusters with these hits and sizes do.

    We depart from the published method in one way. Near 0% or 100% a sample says nothing of how alike a cluster's rows
    are, so one all-hit and one all-miss cluster are added for this estimate. There the answer tends to the number of
    clusters, not the number of rows.
    """
    rows = sizes.sum()
    typical_size = (sizes**2).sum() / rows
    hits = np.r_[hits, 0, typical_size]
    sizes = np.r_[sizes, typical_size, typical_size]
    value = hits.sum() / sizes.sum()
    design_effect = ((hits - value * sizes) ** 2).sum() / (sizes.sum() * value * (1 - value))
    return float(rows / np.clip(design_effect, 1, typical_size))
