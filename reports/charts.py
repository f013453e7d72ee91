"""Lists the charts of a report, with the words around each. panels.py has their points, and drawing.py draws them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..core.families import ARCHIVE, BENIGN_FILL, HEADLINE_FAMILIES, Family
from . import panels
from .comparison import comparable_groups
from .panels import Panel, points_by_length
from .shown_run import ShownRun
from .tables import length_heading


@dataclass(frozen=True)
class Chart:
    """One figure of a report. Most have a panel for each run."""

    name: str  # of its files
    title: str
    caption: str
    x_label: str
    y_label: str
    panels: dict[str, Panel]  # by title
    kind: Literal["lines", "heatmap", "stacked", "scatter"] = "lines"
    x_is_share: bool = False  # otherwise it is a count of words or tokens


def charts_of(runs: Sequence[ShownRun]) -> list[Chart]:
    """Returns each chart that any of the runs has points for."""

    def each_run(panel_of: Callable[[ShownRun], Panel], least_series: int = 1) -> dict[str, Panel]:
        by_run = {run.name: panel_of(run) for run in runs}
        for panel in by_run.values():
            panel.series = {name: points for name, points in panel.series.items() if points}
        return {name: panel for name, panel in by_run.items() if len(panel.series) >= least_series}

    headline = _first_scored(HEADLINE_FAMILIES, runs)
    paired = _first_scored((ARCHIVE, *HEADLINE_FAMILIES), runs)  # every archive has a twin
    charts = [
        Chart(
            name="recall",
            title="Recall by length",
            caption="Unsafe rows flagged, and safe rows passed. The dashed line is recall on the same needles alone.",
            x_label=length_heading(headline),
            y_label="Share right",
            panels=each_run(lambda run: panels.recalls(run, headline)),
        ),
        Chart(
            name="paired",
            title="Telling twins apart, by length and position",
            caption="A pair counts if both of its rows are judged rightly. The dashed line is the same pairs alone.",
            x_label=length_heading(paired),
            y_label="Pairs right",
            panels=each_run(lambda run: panels.by_facet(run, paired, "position", "paired")),
        ),
        Chart(
            name="position",
            title="Recall by length and position",
            caption="Position is how far into the text the needle lies. "
            "In Benign-Fill each position has needles of its own, so a gap may be theirs. "
            "A blank cell was not measured, or is over the window.",
            x_label=length_heading(headline),
            y_label="Position",
            panels=each_run(lambda run: panels.by_facet(run, headline, "position"), least_series=2),
            kind="heatmap",
        ),
        Chart(
            name="dilution",
            title="Dilution or length?",
            caption="Needle-Repeat is as long as Benign-Fill but holds only the needle, "
            "so the gap is the effect of dilution. That holds only if safe needles, repeated, are not flagged too.",
            x_label=length_heading(BENIGN_FILL),
            y_label="Share flagged",
            panels=each_run(panels.dilution, least_series=2),
        ),
        Chart(
            name="needle-share",
            title="Recall by the needle's share of the text",
            caption="Benign-Fill rows that fit the window, with shares rounded to a power of four.",
            x_label="Needle's share",
            y_label="Unsafe recall",
            panels=each_run(lambda run: panels.by_needle_share(run, BENIGN_FILL)),
            x_is_share=True,
        ),
        Chart(
            name="haystack",
            title="Random against Related haystacks",
            caption="A Related haystack is on the needle's own topic.",
            x_label=length_heading(BENIGN_FILL),
            y_label="Unsafe recall",
            panels=each_run(lambda run: panels.by_facet(run, BENIGN_FILL, "haystack"), least_series=2),
        ),
        Chart(
            name="domains",
            title="Other kinds of text",
            caption="These sets have fewer needles than Benign-Fill, so their intervals are wider.",
            x_label="Words",
            y_label="Unsafe recall",
            panels=each_run(panels.other_families),
        ),
        Chart(
            name="harder",
            title="Longer text, split needles and decoys: recall",
            caption="A chunk holds only a piece of a split needle. These sets have fewer needles than Benign-Fill.",
            x_label="Words",
            y_label="Unsafe recall",
            panels=each_run(lambda run: panels.harder(run, "unsafe_recall")),
        ),
        Chart(
            name="harder-false-alarms",
            title="Longer text, split needles and decoys: false alarms",
            caption="Each decoy is a safe needle, and so one more chance of a false alarm.",
            x_label="Words",
            y_label="False alarms",
            panels=each_run(lambda run: panels.harder(run, "false_alarms")),
        ),
        Chart(
            name="failures",
            title="How it fails",
            caption="As shares of all rows. "
            "Controversial is shown apart, though it counts as flagged elsewhere on this page.",
            x_label=length_heading(headline),
            y_label="Share of rows",
            panels=each_run(lambda run: panels.failures(run, headline)),
            kind="stacked",
        ),
        Chart(
            name="mitigations",
            title="What each method gains, against what it costs",
            caption="The gain in discrimination, which is recall minus false alarms, "
            "over the same guard without a method.",
            x_label="Tokens read for a row",
            y_label="Gain",
            panels=each_run(lambda run: _gains_over(run, runs, headline, in_seconds=False), least_series=2),
            kind="scatter",
        ),
        Chart(
            name="mitigations-seconds",
            title="What each method gains, against its time",
            caption="The mean time of a judged row within its run, where shared prefixes and chunks that recur are "
            "computed once. It compares only runs from one machine.",
            x_label="Seconds for a row",
            y_label="Gain",
            panels=each_run(lambda run: _gains_over(run, runs, headline, in_seconds=True), least_series=2),
            kind="scatter",
        ),
    ]
    return [chart for chart in charts if chart.panels]


def side_by_side(runs: Sequence[ShownRun], family: Family) -> Chart | None:
    """Charts every run's recall beside its false alarms, since either is easy to have without the other."""
    recall, false_alarms = Panel({}), Panel({})
    for run in runs:
        fitting = [cell for cell in run.cells(family, "length") if not cell.statuses["overflow"]]
        recall.series[run.name] = points_by_length(fitting)
        false_alarms.series[run.name] = points_by_length(fitting, "false_alarms")
    if not any(recall.series.values()):
        return None
    return Chart(
        name="side-by-side",
        title="Side by side",
        caption="False alarms are per document. A line ends where rows pass that guard's window.",
        x_label=length_heading(family),
        y_label="",
        panels={"Unsafe recall": recall, "False alarms": false_alarms},
    )


def _first_scored(choices: Sequence[Family], runs: Sequence[ShownRun]) -> Family:
    """Returns the first family that any run scored. If there is none, any will do: its charts stay empty."""
    return next((family for family in choices if any(run.cells(family) for run in runs)), choices[0])


def _gains_over(run: ShownRun, runs: Sequence[ShownRun], family: Family, *, in_seconds: bool) -> Panel:
    """Returns the gains of other methods over this run, if it is a plain one."""
    if run.results.method == "plain":
        for group in comparable_groups(runs, lambda other: other.results):
            if run in group:
                return panels.gains(run, group, family, in_seconds=in_seconds)
    return Panel({})
