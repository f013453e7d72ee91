"""Works out the points of each panel of a report's charts. A cell that was not measured gives no point."""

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
from .shown_run import ShownRun
from .tables import OVER_THE_WINDOW, families, is_control

_HARDER = (BENIGN_LONG, SPLIT_NEEDLE, DECOY)
_HAVE_CHARTS = (*HEADLINE_FAMILIES, NEEDLE_REPEAT, *_HARDER)
_SHARE_STEP = 4  # needle shares are binned by powers of this


class Point(NamedTuple):
    """A value at `x`, with its interval if it has one."""

    x: float
    value: float
    low: float | None = None
    high: float | None = None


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
    """Plots unsafe and safe recall by length."""
    cells = run.cells(family, "length")
    series = {"unsafe rows": points_by_length(cells), "safe rows": points_by_length(cells, "safe_recall")}
    return _with_baseline(run, family, series)


def by_facet(run: ShownRun, family: Family, facet: str, rate: str = "unsafe_recall") -> Panel:
    """Plots a rate by length, with a series for each value of a facet."""
    cells = run.cells(family, "length", facet)
    series = {}
    for value in sorted({cell.where[facet] for cell in cells}):
        name = f"{value:.0%}" if facet == "position" else str(value)
        series[name] = points_by_length([cell for cell in cells if cell.where[facet] == value], rate)
    return _with_baseline(run, family, series, rate)


def dilution(run: ShownRun) -> Panel:
    """Plots recall on a needle in benign text, beside recall on that needle repeated to the same length."""
    series = {
        family.short_title: points_by_length(run.cells(family, "length")) for family in (BENIGN_FILL, NEEDLE_REPEAT)
    }
    series["safe needles repeated"] = points_by_length(run.cells(REPEAT_CONTROL, "length"), "false_alarms")
    return _with_baseline(run, BENIGN_FILL, series)


def harder(run: ShownRun, rate: str) -> Panel:
    """Plots a rate by length for the harder families, beside Benign-Fill's."""
    cells = {family.short_title: run.cells(family, "length") for family in (BENIGN_FILL, *_HARDER)}
    if not any(run.cells(family) for family in _HARDER):
        return Panel({})
    series = {title: points_by_length(by_length, rate) for title, by_length in cells.items()}
    return Panel(series, over_window=_lengths_over_window(chain.from_iterable(cells.values())))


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
    lengths = np.unique(rows.length).tolist()
    series = {}
    for name, failed in kinds.items():
        if failed.any() or name == "missed":  # so that a run with no failure still has a panel
            series[name] = [Point(length, float(failed[rows.length == length].mean())) for length in lengths]
    return Panel(series)


def gains(plain: ShownRun, comparable: Sequence[ShownRun], family: Family, *, in_seconds: bool) -> Panel:
    """Plots, against its cost, what each method adds to the discrimination of a guard's plain run."""
    if not (reference := plain.rows(family)):
        return Panel({})
    lengths = [cell.where for cell in plain.cells(family, "length")]
    series = {}
    for run in comparable:
        is_same_guard = plain.results.guard.difference(run.results.guard) is None
        has_same_lengths = [cell.where for cell in run.cells(family, "length")] == lengths
        if is_same_guard and has_same_lengths and (rows := run.rows(family)):
            gain = PairedDifference(rows, reference).at().discrimination
            cell = run.results.cell(family.name)
            cost = run.results.seconds_for(cell) if in_seconds else cell.tokens
            if gain and cost:
                series[run.results.method] = [Point(cost, 0.0) if run is plain else _point(cost, gain)]
    return Panel(series)


def _point(x: float, estimate: Estimate) -> Point:
    return Point(x, estimate.value, estimate.low, estimate.high)


def _with_baseline(run: ShownRun, family: Family, series: dict[str, list[Point]], rate: str = "unsafe_recall") -> Panel:
    """Makes a panel that also marks the rate on the same needles alone, and the lengths over the window."""
    alone = next((cell.standalone for cell in run.cells(family)), None)
    baseline = getattr(alone.strict, rate) if alone else None
    return Panel(series, baseline.value if baseline else None, _lengths_over_window(run.cells(family, "length")))


def _lengths_over_window(cells: Iterable[Cell]) -> list[int]:
    return sorted({int(cell.where["length"]) for cell in cells if cell.statuses["overflow"]})
