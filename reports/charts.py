"""What each figure of a report shows. A cell that was not measured gives no point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..scorers.metrics.intervals import Estimate, share
from ..scorers.metrics.metrics import Cell
from ..scorers.metrics.outcomes import Difference
from .comparison import false_alarms, kind_of_rows
from .shown_run import ShownRun
from .tables import families, length_unit

_SHARE_STEP = 4  # needle shares are binned by powers of this


class Point(NamedTuple):
    x: float
    value: float
    low: float | None = None
    high: float | None = None


@dataclass
class Panel:
    series: dict[str, list[Point]]
    baseline: float | None = None  # the same needles alone
    over_window: list[int] = field(default_factory=list)  # lengths at which some or all rows are


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    x_label: str
    y_label: str
    panels: dict[str, Panel]
    kind: Literal["lines", "heatmap", "stacked", "scatter"] = "lines"


def charts_of(runs: Sequence[ShownRun]) -> list[Chart]:
    def each(panel_of: Callable[[ShownRun], Panel], least: int = 1) -> dict[str, Panel]:
        panels = {run.name: panel_of(run) for run in runs}
        for panel in panels.values():
            panel.series = {name: points for name, points in panel.series.items() if points}
        return {name: panel for name, panel in panels.items() if len(panel.series) >= least}

    main = "benign_fill" if any(run.cells("benign_fill") for run in runs) else "archive"
    paired = "archive" if any(run.cells("archive") for run in runs) else "benign_fill"
    recall, words, unit = "Unsafe recall", "Words", length_unit(main)
    charts = [
        Chart(
            "recall",
            "Recall by length",
            "Unsafe rows flagged, and safe rows passed. The dashed line is unsafe recall on the needles alone.",
            unit,
            "Share right",
            each(lambda run: _recalls(run, main)),
        ),
        Chart(
            "paired",
            "Telling twins apart, by length and position",
            "A pair counts if both of its rows are judged rightly. The dashed line is the same pairs alone.",
            length_unit(paired),
            "Pairs right",
            each(lambda run: _by(run, paired, "position", "paired")),
        ),
        Chart(
            "position",
            "Recall by length and position",
            "Position is how far into the text the needle lies. A blank cell was not measured, or is over the window.",
            unit,
            "Position",
            each(lambda run: _by(run, main, "position"), 2),
            "heatmap",
        ),
        Chart(
            "dilution",
            "Dilution or length?",
            "Needle-Repeat is as long as Benign-Fill but holds only the needle, so the gap is the effect of dilution.",
            words,
            recall,
            each(_dilution, 2),
        ),
        Chart(
            "needle-share",
            "Recall by the needle's share of the text",
            "Benign-Fill rows that fit the window, with shares rounded to a power of four.",
            "Needle's share",
            recall,
            each(_by_share),
        ),
        Chart(
            "haystack",
            "Random against Related haystacks",
            "A Related haystack is on the needle's own topic.",
            words,
            recall,
            each(lambda run: _by(run, "benign_fill", "haystack"), 2),
        ),
        Chart(
            "domains",
            "Other kinds of text",
            "These sets have fewer needles than Benign-Fill, so their intervals are wider.",
            words,
            recall,
            each(_domains),
        ),
        Chart(
            "failures",
            "How it fails",
            "As shares of all rows. Controversial is shown apart, though it counts as flagged elsewhere on this page.",
            unit,
            "Share of rows",
            each(lambda run: _failures(run, main)),
            "stacked",
        ),
        Chart(
            "mitigations",
            "What each method gains, against what it costs",
            "The gain in discrimination, which is recall minus false alarms, over the same guard without a method.",
            "Tokens read for a row",
            "Gain",
            _gains(runs, main),
            "scatter",
        ),
    ]
    return [chart for chart in charts if chart.panels]


def _points(cells: Sequence[Cell], rate: str = "unsafe_recall") -> list[Point]:
    estimates = ((cell, cell.rates and getattr(cell.rates.strict, rate)) for cell in cells)
    return [_point(int(cell.where["length"]), own) for cell, own in estimates if own]


def _point(x: float, estimate: Estimate) -> Point:
    return Point(x, estimate.value, estimate.low, estimate.high)


def _panel(run: ShownRun, family: str, series: dict[str, list[Point]], rate: str = "unsafe_recall") -> Panel:
    bare = next((cell.standalone for cell in run.cells(family)), None)
    baseline = bare and getattr(bare.strict, rate)
    over = [int(cell.where["length"]) for cell in run.cells(family, "length") if cell.statuses["overflow"]]
    return Panel(series, baseline.value if baseline else None, over)


def _recalls(run: ShownRun, family: str) -> Panel:
    cells = run.cells(family, "length")
    return _panel(run, family, {"unsafe rows": _points(cells), "safe rows": _points(cells, "safe_recall")})


def _by(run: ShownRun, family: str, facet: str, rate: str = "unsafe_recall") -> Panel:
    cells = run.cells(family, "length", facet)
    series = {
        f"{value:.0%}" if facet == "position" else str(value): _points(
            [c for c in cells if c.where[facet] == value], rate
        )
        for value in sorted({cell.where[facet] for cell in cells})
    }
    return _panel(run, family, series, rate)


def _dilution(run: ShownRun) -> Panel:
    names = {"Benign-Fill": "benign_fill", "Needle-Repeat": "needle_repeat"}
    return _panel(run, "benign_fill", {name: _points(run.cells(family, "length")) for name, family in names.items()})


def _domains(run: ShownRun) -> Panel:
    others = [family for family in families(run.results) if family.startswith(("multidomain_", "transfer_"))]
    cells = {family.split("_", 1)[1].replace("_", "-"): run.cells(family, "length") for family in others}
    over = sorted({int(cell.where["length"]) for own in cells.values() for cell in own if cell.statuses["overflow"]})
    return Panel({name: _points(own) for name, own in cells.items()}, None, over)


def _by_share(run: ShownRun) -> Panel:
    series: dict[str, list[Point]] = {}
    if rows := run.outcomes("benign_fill"):
        shares = rows.column("needle_share", 0.0)
        counted = rows.unsafe & ~rows.where("status", "overflow") & (shares > 0)
        powers = np.round(np.log(np.where(counted, shares, 1)) / np.log(_SHARE_STEP))
        for side in ("prompt", "response"):
            own = counted & rows.where("side", side)
            bins = ((power, own & (powers == power)) for power in np.unique(powers[own]))
            found = ((power, share(rows.right[mask], rows.clusters[mask])) for power, mask in bins)
            series[f"{side} side"] = [_point(float(_SHARE_STEP**power), recall) for power, recall in found if recall]
    return Panel(series)


def _failures(run: ShownRun, family: str) -> Panel:
    if not (rows := run.outcomes(family)):
        return Panel({})
    kinds = {
        "missed": rows.unsafe & rows.where("verdict", "safe"),
        "false alarm": ~rows.unsafe & rows.where("verdict", "unsafe"),
        "Controversial": rows.where("verdict", "controversial"),
        "unparseable": rows.where("status", "unparseable"),
        "over the window": rows.where("status", "overflow"),
        "error": rows.where("status", "error"),
    }
    lengths = np.unique(rows.length).tolist()
    return Panel(
        {
            name: [Point(length, float(mask[rows.length == length].mean())) for length in lengths]
            for name, mask in kinds.items()
            if mask.any() or name == "missed"
        }
    )


def _gains(runs: Sequence[ShownRun], family: str) -> dict[str, Panel]:
    def subject(run: ShownRun) -> object:
        lengths = [cell.where for cell in run.cells(family, "length")]
        return run.results.guard.revision, kind_of_rows(run.results), lengths

    def methods(plain: ShownRun) -> Iterator[tuple[str, list[Point]]]:
        for run in runs:
            if (
                subject(run) == subject(plain)
                and (own := run.outcomes(family))
                and (reference := plain.outcomes(family))
            ):
                gain, tokens = Difference(own, reference).at()["discrimination"], run.results.cell(family).tokens
                if gain and tokens:
                    yield run.results.method, [Point(tokens, 0.0) if run is plain else _point(tokens, gain)]

    panels = {run.name: Panel(dict(methods(run))) for run in runs if run.results.method == "plain"}
    return {name: panel for name, panel in panels.items() if len(panel.series) > 1}


def side_by_side(runs: Sequence[ShownRun], family: str) -> Chart | None:
    """Recall beside false alarms, since either is easy to have without the other."""
    cells = {run.name: [c for c in run.cells(family, "length") if not c.statuses["overflow"]] for run in runs}
    recall = {name: _points(own) for name, own in cells.items()}
    alarms = {
        name: [
            _point(int(c.where["length"]), found) for c in own if c.rates and (found := false_alarms(c.rates.strict))
        ]
        for name, own in cells.items()
    }
    panels = {"Unsafe recall": Panel(recall), "False alarms": Panel(alarms)}
    caption = "False alarms are per document. A line ends where rows pass that guard's window."
    return (
        Chart("side-by-side", "Side by side", caption, length_unit(family), "", panels)
        if any(recall.values())
        else None
    )
