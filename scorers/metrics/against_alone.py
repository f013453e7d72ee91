"""Compares rows with their own needles alone, to tell what a haystack does from how hard a needle is."""

from typing import NamedTuple

import numpy as np

from .clusters import Mask
from .family_rows import FamilyRows
from .intervals import TAIL, Estimate, sum_of_means, weighted_mean
from .scoring_rule import change_in_discrimination


class WeakPositions(NamedTuple):
    """The positions at which a haystack costs more recall than at the others, beyond error."""

    positions: list[float]
    change_there: float  # in recall, from the same needles alone
    change_elsewhere: float


def weak_positions(rows: FamilyRows, counted: Mask) -> WeakPositions | None:
    """Finds the weak positions among the counted rows, or returns None if there are no two positions to compare.

    A needle may have only one position, so plain recall by position would mostly compare needles. Each row is therefore
    set against its own needle alone.
    """
    position = rows.column("target_position", missing=np.nan)
    change = rows.points - rows.points_alone
    counted = counted & rows.unsafe & ~np.isnan(change) & ~np.isnan(position)
    positions = np.unique(position[counted]).tolist()
    if len(positions) < 2:
        return None

    weak = []
    for candidate in positions:
        there = position == candidate
        parts = [counted & there, counted & ~there]
        # Every position is a chance to be misled, so they share the error that one comparison is allowed.
        signed, tail = np.where(there, change, -change), TAIL / len(positions)
        gap = sum_of_means(signed, parts, rows.clusters, row_weights=rows.weights, tail=tail)
        if gap and gap.high < 0:
            weak.append(candidate)
    at_weak, elsewhere = counted & np.isin(position, weak), counted & ~np.isin(position, weak)
    change_there = weighted_mean(change[at_weak], rows.weights[at_weak]) if weak else 0.0
    return WeakPositions(weak, change_there, weighted_mean(change[elsewhere], rows.weights[elsewhere]))


def lead_over_alone(rows: FamilyRows, length: int, kept_share: float) -> Estimate | None:
    """Estimates how far discrimination at a length lies above a share of that on the same needles alone."""
    counted = rows.length == length
    lead = (rows.points - kept_share * rows.points_alone)[counted]
    return None if np.isnan(lead).any() else change_in_discrimination(lead, rows.design[counted])
