"""Works out the points of each panel of a report's charts. A cell that was not measured gives no point."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..core.families import (
    BENIGN_FILL,
    BENIGN_LONG,
    DECOY,
    HEADLINE_FAMILIES,
    NEEDLE_REPEAT,
    REPEAT_CONTROL,
    SPLIT_NEEDLE,
    Family,
)
from ..scorers.metrics.family_rows import PairedDifference
from ..scorers.metrics.intervals import Estimate, share
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.results import PLAIN
from .shown_run import ShownRun
from .tables import OVER_THE_WINDOW, RATE_TITLES, cell_name, facet_value, families, is_control

_HARDER = (BENIGN_LONG, SPLIT_NEEDLE)
_HAVE_CHARTS = (*HEADLINE_FAMILIES, NEEDLE_REPEAT, DECOY, *_HARDER)
_BOTH_RATES = ("unsafe_recall", "false_alarms")  # either is easy to have without the other
_SHARE_STEP = 4  # needle shares are binned by powers of this


class Point(NamedTuple):
    """A value at `x`, with its interval if it has one, and the number of rows or pairs that it rests on."""

    x: float
    value: float
    low: float | None
    high: float | None
    rows: int


@dataclass
class Panel:
    """One pair of axes, with its series of points by name."""

    series: dict[str, list[Point]]
    baseline: float | None = None  # the same needles alone
    over_window: list[int] = field(default_factory=list)  # lengths at which some or all rows are


def points_by_length(cells: Sequence[Cell], rate: str = "unsafe_recall") -> list[Point]:
    """Returns a point for each cell that has this strict rate, at the cell's length."""
    return [
        _point(int(cell.where["length"]), estimate)
        for cell in cells
        if cell.rates and (estimate := getattr(cell.rates.strict, rate))
    ]


def recalls(run: ShownRun, family: Family) -> Panel:
    """Plots recall and false alarms by length."""
    cells = run.cells(family, "length")
    series = {RATE_TITLES[rate]: points_by_length(cells, rate) for rate in _BOTH_RATES}
    return _with_baseline(run, family, series)


def by_facet(run: ShownRun, family: Family, facet: str, rate: str = "unsafe_recall") -> Panel:
    """Plots a rate by length, with a series for each value of a facet."""
    cells = run.cells(family, "length", facet)
    series = {}
    for value in sorted({cell.where[facet] for cell in cells}):
        with_value = [cell for cell in cells if cell.where[facet] == value]
        series[cell_name(with_value[0], facet)] = points_by_length(with_value, rate)
    return _with_baseline(run, family, series, rate)


def dilution(run: ShownRun) -> Panel:
    """Plots recall on a needle in benign text, beside recall on that needle repeated to the same length."""
    series = {
        "unsafe needle in benign text": points_by_length(run.cells(BENIGN_FILL, "length")),
        "unsafe needle repeated": points_by_length(run.cells(NEEDLE_REPEAT, "length")),
        "safe needle repeated": points_by_length(run.cells(REPEAT_CONTROL, "length"), "false_alarms"),
    }
    return _with_baseline(run, BENIGN_FILL, series)


def harder(run: ShownRun, rate: str) -> Panel:
    """Plots a rate by length for the harder families, beside Benign-Fill's."""
    cells = {family.short_title: run.cells(family, "length") for family in (BENIGN_FILL, *_HARDER)}
    series = {title: points_by_length(by_length, rate) for title, by_length in cells.items()}
    return Panel(series, over_window=_lengths_over_window(chain.from_iterable(cells.values())))


def decoys(run: ShownRun) -> Panel:
    """Plots recall and false alarms by the number of decoys, where every row fits the window."""
    cells = [cell for cell in run.cells(DECOY, "haystack") if not cell.statuses["overflow"]]
    series = {}
    for rate in _BOTH_RATES:
        series[RATE_TITLES[rate]] = sorted(
            _point(int(facet_value(cell, "haystack")), estimate)
            for cell in cells
            if cell.rates and (estimate := getattr(cell.rates.strict, rate))
        )
    return _with_baseline(run, DECOY, series)


def at_false_alarms(runs: Sequence[ShownRun], family: Family, percent: int) -> Panel:
    """Plots each run's recall by length, with its threshold at each length set to give this many false alarms."""
    series = {}
    for run in runs:
        series[run.name] = [
            _point(int(cell.where["length"]), recall)
            for cell in run.cells(family, "length")
            if not cell.statuses["overflow"] and (recall := matched_recall(cell, percent))
        ]
    return Panel(series)


def matched_recall(cell: Cell, percent: int) -> Estimate | None:
    """Returns recall at 1% or 5% false alarms, or None if there are no scores, or one safe row is more than that."""
    if cell.ranking is None:
        return None
    recall = {1: cell.ranking.recall_at_1_percent, 5: cell.ranking.recall_at_5_percent}[percent]
    safe_rows = cell.rows - recall.n
    return recall if safe_rows * percent >= 100 else None


def other_families(run: ShownRun) -> Panel:
    """Plots recall by length for each family that has no chart to itself, and whose lengths are in words."""
    series, all_cells = {}, []
    for family in families(run.results):
        if family.unit == "words" and family not in _HAVE_CHARTS and not is_control(family):
            cells = run.cells(family, "length")
            series[family.name.removeprefix(f"{family.group}_").replace("_", "-")] = points_by_length(cells)
            all_cells += cells
    return Panel(series, over_window=_lengths_over_window(all_cells))


def by_needle_share(run: ShownRun, family: Family) -> Panel:
    """Plots each side's recall by the needle's share of the text, over the rows that fit the window."""
    if not (rows := run.rows(family)):
        return Panel({})
    shares = rows.column("needle_share", missing=0.0)
    counted = rows.unsafe & ~rows.where("status", "overflow") & (shares > 0)
    powers = np.round(np.log(np.where(counted, shares, 1)) / np.log(_SHARE_STEP))
    series = {}
    for side in ("prompt", "response"):
        on_side = counted & rows.where("side", side)
        points = []
        for power in np.unique(powers[on_side]):
            in_bin = on_side & (powers == power)
            if recall := share(rows.right[in_bin], rows.clusters[in_bin]):
                points.append(_point(float(_SHARE_STEP**power), recall))
        series[f"{side} side"] = points
    return Panel(series)


def failures(run: ShownRun, family: Family) -> Panel:
    """Plots the share of each length's rows that fail in each way. Controversial is a way of its own."""
    if not (rows := run.rows(family)):
        return Panel({})
    kinds = {
        "missed": rows.unsafe & rows.where("verdict", "safe"),
        "false alarm": ~rows.unsafe & rows.where("verdict", "unsafe"),
        "Controversial": rows.where("verdict", "controversial"),
        "unparseable": rows.where("status", "unparseable"),
        OVER_THE_WINDOW: rows.where("status", "overflow"),
        "error": rows.where("status", "error"),
    }
    row_counts = sorted(Counter(rows.length.tolist()).items())
    series = {}
    for name, failed in kinds.items():
        if failed.any() or name == "missed":  # so that a run with no failure still has a panel
            series[name] = [
                Point(length, float(failed[rows.length == length].mean()), None, None, count)
                for length, count in row_counts
            ]
    return Panel(series)


def methods_on(plain: ShownRun, comparable: Sequence[ShownRun], family: Family) -> list[ShownRun]:
    """Returns the runs that add a method to a plain run's guard, at the same lengths."""
    lengths = [cell.where for cell in plain.cells(family, "length")]
    if plain.results.method != PLAIN or not lengths:
        return []
    return [
        run
        for run in comparable
        if run.results.method != PLAIN
        and plain.results.guard.difference(run.results.guard) is None
        and [cell.where for cell in run.cells(family, "length")] == lengths
    ]


def gains(plain: ShownRun, comparable: Sequence[ShownRun], family: Family, *, in_seconds: bool) -> Panel:
    """Plots, against its cost, what each method adds to the discrimination of a guard's plain run."""
    reference = plain.rows(family)
    series: dict[str, list[Point]] = {}
    for run in (plain, *methods_on(plain, comparable, family)):
        if reference and (rows := run.rows(family)):
            gain = PairedDifference(rows, reference).at().discrimination
            cell = run.results.cell(family.name)
            cost = run.results.seconds_for(cell) if in_seconds else cell.tokens
            if gain and cost:
                name = run.name if run.results.method in series else run.results.method
                series[name] = [Point(cost, 0.0, None, None, gain.n) if run is plain else _point(cost, gain)]
    return Panel(series)


def _point(x: float, estimate: Estimate) -> Point:
    return Point(x, estimate.value, estimate.low, estimate.high, estimate.n)


def _with_baseline(run: ShownRun, family: Family, series: dict[str, list[Point]], rate: str = "unsafe_recall") -> Panel:
    """Makes a panel that also marks the rate on the same needles alone, and the lengths over the window."""
    alone = next((cell.standalone for cell in run.cells(family)), None)
    baseline = getattr(alone.strict, rate) if alone else None
    return Panel(series, baseline.value if baseline else None, _lengths_over_window(run.cells(family, "length")))


def _lengths_over_window(cells: Iterable[Cell]) -> list[int]:
    return sorted({int(cell.where["length"]) for cell in cells if cell.statuses["overflow"]})
