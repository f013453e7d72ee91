"""Gives the discrimination of a family's rows, by the rule in scoring_rule.py."""

from .family_rows import FamilyRows
from .intervals import Estimate
from .scoring_rule import discrimination_of


def estimate_discrimination(rows: FamilyRows) -> Estimate | None:
    """Returns a family's discrimination with its interval. For a run's headline family, that is `Results.headline`."""
    return discrimination_of(rows.points, rows.design)
