"""Measures a detector's thresholds on rows that were scored, and says where its budget is in doubt."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ..core.families import NEEDLE_ONLY
from ..scorers.guard import Outcome, Prediction
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import BY_LENGTH, Cell, compute_cells
from .calibration import Calibration
from .evidence import highest_margin, parts_of
from .thresholds import threshold_at
from .tuning_rows import TuningRows

_PROMISED_FACTOR = 10  # of the longest tuned size, up to which the budget is expected to hold


def measure(rows: TuningRows, predictions: Mapping[str, Prediction], calibration: Calibration) -> list[Cell]:
    """Measures the detector on the full rows together, then on each length, and last on the needles alone."""
    measured = [*rows.full_rows, *(row for row in rows.rows if row["config"] == NEEDLE_ONLY.name)]
    outcomes = []
    for row in measured:
        parts = [outcome for _, outcome in parts_of(predictions[row["id"]])]
        if highest_margin(parts) > _threshold(rows.sizes[row["id"]], calibration):
            outcomes.append(Outcome("ok", "unsafe"))
        else:
            outcomes.append(Outcome("ok", "safe") if all(part.status == "ok" for part in parts) else Outcome("error"))
    return compute_cells(measured, outcomes, [predictions[row["id"]].tokens for row in measured], BY_LENGTH)


def over_budget(held_out: Sequence[Cell], budget: float) -> str | None:
    """Says where held-out false alarms are clearly above the budget, or returns None if they are nowhere."""
    for cell, false_alarms in _false_alarms(held_out):
        if false_alarms.low > budget:
            where = f"at {cell.where['length']:,} words" if cell.where else "alone"
            return f"flags {false_alarms.value:.0%} of held-out safe texts {where}"
    return None


def _false_alarms(held_out: Sequence[Cell]) -> Iterator[tuple[Cell, Estimate]]:
    for cell in held_out[1:]:  # the first pools the lengths
        if cell.rates and cell.rates.strict.false_alarms:
            yield cell, cell.rates.strict.false_alarms


def warnings_of(held_out: Sequence[Cell], calibration: Calibration, budget: float) -> list[str]:
    """Says if the held-out rows are too few to confirm the budget, and where it can hold no longer."""
    warnings = []
    highest_possible = max((false_alarms.high for _, false_alarms in _false_alarms(held_out)), default=0.0)
    if highest_possible > budget:
        warnings.append(
            f"The held-out rows are too few to confirm the budget: they allow up to {highest_possible:.1%}."
        )
    longest = max(calibration.thresholds)
    room = max(0.0, calibration.ceiling - _threshold(longest, calibration))
    if room < calibration.growth * math.log(_PROMISED_FACTOR):
        warnings.append(
            f"Past {longest * math.exp(room / calibration.growth):,.0f} words false alarms may exceed the budget, as a "
            "higher threshold would catch next to nothing."
        )
    return warnings


def _threshold(size: int, calibration: Calibration) -> float:
    return threshold_at(size, calibration.thresholds, calibration.growth, calibration.ceiling)
