"""Lays a report's numbers out as the rows of CSV files. Each function yields the header first."""

from collections.abc import Iterator, Sequence
from typing import get_args

from ..scorers.guard import Status, Strictness
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import Cell
from .charts import Chart
from .differences import Contrast
from .shown_run import FACETS, ShownRun
from .tables import RATE_NAMES

SheetRows = Iterator[Sequence[object]]

_BOUND_SUFFIXES = ("", "_low", "_high")
_RATES = (*RATE_NAMES, "false_alarms")
_RANKING_RECALLS = ("recall_at_1_percent", "recall_at_5_percent")


def chart_rows(chart: Chart) -> SheetRows:
    """Yields every point of a chart."""
    yield "panel", "series", chart.x_label, "value", "low", "high", "rows"
    for title, panel in chart.panels.items():
        for name, points in panel.series.items():
            for point in points:
                yield title, name, *point


def cell_rows(runs: Sequence[ShownRun]) -> SheetRows:
    """Yields every cell of every run under both readings. What was not measured is empty."""
    rates = [f"{strictness}_{rate}" for strictness in get_args(Strictness) for rate in _RATES]
    estimates = [name + suffix for name in (*rates, *_RANKING_RECALLS, "discrimination") for suffix in _BOUND_SUFFIXES]
    counts = ["rows", *get_args(Status), "controversial", "tokens"]
    yield "run", "family", *FACETS, *counts, "auc", *estimates, "seconds"
    for run in runs:
        for cell in run.results.cells:
            yield run.name, *_cell_fields(cell), run.results.seconds_for(cell)


def difference_rows(contrasts: Sequence[Contrast]) -> SheetRows:
    """Yields each paired difference between a run and its reference."""
    yield "run", "less", "family", "length", "measure", "difference", "low", "high"
    for contrast in contrasts:
        reference = contrast.runs[0]
        for run_name, length, changes in contrast.differences:
            for measure, change in changes._asdict().items():
                yield run_name, reference.name, contrast.family.name, length, measure, *_numbers(change)


def _cell_fields(cell: Cell) -> list[object]:
    fields: list[object] = [cell.family, *map(cell.where.get, FACETS)]
    fields += [cell.rows, *map(cell.statuses.get, get_args(Status)), cell.controversial]
    fields += [cell.tokens, cell.ranking.auc if cell.ranking else None]
    for strictness in get_args(Strictness):
        rates = getattr(cell.rates, strictness, None)
        for rate in _RATES:
            fields += _numbers(getattr(rates, rate, None))
    for recall in _RANKING_RECALLS:
        fields += _numbers(getattr(cell.ranking, recall, None))
    return [*fields, *_numbers(cell.discrimination)]


def _numbers(estimate: Estimate | None) -> Sequence[float | None]:
    return (estimate.value, estimate.low, estimate.high) if estimate else (None, None, None)
