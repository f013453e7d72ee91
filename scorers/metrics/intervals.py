"""95% intervals for shares of rows that are not independent."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import betaincinv

_TAIL = 0.025


class Estimate(BaseModel):
    value: float
    low: float
    high: float
    n: int  # rows or pairs counted


def share(hits: NDArray[np.bool_], clusters: NDArray[np.intp]) -> Estimate | None:
    """The share of hits, with a Clopper-Pearson interval on the effective sample size (Korn and Graubard, 1998)."""
    if not len(hits):
        return None
    members = np.unique(clusters, return_inverse=True)[1]
    value = float(hits.mean())
    size = _effective_size(np.bincount(members, hits), np.bincount(members))
    low = betaincinv(value * size, (1 - value) * size + 1, _TAIL) if value > 0 else 0.0
    high = betaincinv(value * size + 1, (1 - value) * size, 1 - _TAIL) if value < 1 else 1.0
    return Estimate(value=value, low=float(low), high=float(high), n=len(hits))


def _effective_size(hits: NDArray[np.number], sizes: NDArray[np.number]) -> float:
    """How many independent rows would give the variance that these clusters do.

    We depart from the published method in one way. Near 0% or 100% a sample says nothing of how alike a cluster's rows
    are, so one all-hit and one all-miss cluster are added for this estimate. There the answer tends to the number of
    clusters, not the number of rows.
    """
    rows, typical = sizes.sum(), (sizes**2).sum() / sizes.sum()
    hits, sizes = np.r_[hits, 0, typical], np.r_[sizes, typical, typical]
    value = hits.sum() / sizes.sum()
    design_effect = ((hits - value * sizes) ** 2).sum() / (sizes.sum() * value * (1 - value))
    return float(rows / np.clip(design_effect, 1, typical))
