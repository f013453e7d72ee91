"""Lists the charts of a report, with the words around each. panels.py has their points, and drawing.py draws them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..core.families import ARCHIVE, BENIGN_FILL, HEADLINE_FAMILIES, SPLIT_NEEDLE, Family
from . import panels
from .comparison import comparable_groups
from .panels import Panel, points_by_length
from .shown_run import ShownRun
from .tables import length_heading

_NEEDS_HEADLINE = "rows of benign_fill_* or archive_*"


@dataclass(frozen=True)
class Chart:
    """One figure of a report. Most have a panel for each run."""

    name: str  # of its files
    title: str
    caption: str
    needs: str  # what the runs must have for it to be drawn; it follows "It needs"
    x_label: str
    y_label: str
    panels: dict[str, Panel]  # by title
    legend_title: str | None = None  # what the series' names are, where they do not say
    least_series: int = 1  # a panel with fewer compares nothing
    reference: str | None = None  # a series that is there only to be compared with, and does not count toward those
    counts: str = "row"  # what a point rests on
    series_are_runs: bool = False  # otherwise the panels are
    kind: Literal["lines", "heatmap", "stacked", "scatter"] = "lines"
    x_is_share: bool = False  # otherwise it is a count


def charts_of(runs: Sequence[ShownRun]) -> list[Chart]:
    """Returns every chart, the main one first. Those that the runs have no rows for hold no points."""
    headline = _first_scored(HEADLINE_FAMILIES, runs)
    groups = comparable_groups(runs, lambda run: run.results)
    main, *others = _run_by_run(runs, headline)
    if groups:
        family = _first_scored(HEADLINE_FAMILIES, groups[0])
        leading = [_side_by_side(groups[0], family), _matched(groups[0], family), main]
    elif len(runs) == 1:
        leading = [main, _matched(runs, headline)]
    else:  # runs on different rows never share a pair of axes
        leading = [main, _side_by_side([], headline)]
    return [*leading, *others, *_costs(groups, headline)]


def _side_by_side(runs: Sequence[ShownRun], family: Family) -> Chart:
    """Charts every run's recall beside its false alarms, since either is easy to have without the other."""
    recall, false_alarms = Panel({}), Panel({})
    for run in runs:
        fitting = [cell for cell in run.cells(family, "length") if not cell.statuses["overflow"]]
        recall.series[run.name] = points_by_length(fitting)
        false_alarms.series[run.name] = points_by_length(fitting, "false_alarms")
    return Chart(
        name="side-by-side",
        title="Side by side",
        caption="Each guard at its own threshold. A line ends where the rows are over that guard's window.",
        needs=f"two runs with the same release, split, suite and limit, and {_NEEDS_HEADLINE} that fit the window",
        x_label=length_heading(family),
        y_label="",
        panels={"Recall (higher is better)": recall, "False alarms (lower is better)": false_alarms},
        series_are_runs=True,
    )


def _matched(runs: Sequence[ShownRun], family: Family) -> Chart:
    """Charts recall with the threshold taken out of the comparison."""
    by_budget = {f"At {percent}% false alarms": panels.at_false_alarms(runs, family, percent) for percent in (5, 1)}
    return Chart(
        name="matched",
        title="At matched false alarms",
        caption="Here each threshold is moved, at each length, until the same share of safe rows is flagged. A loss "
        "that is gone here came from the threshold: the scores still tell unsafe from safe. The thresholds are set on "
        "these very rows, so recall on new text may be lower. A panel for 1% needs 100 safe rows at a length.",
        needs=f"a guard that gives scores, and {_NEEDS_HEADLINE} with 20 safe ones at a length",
        x_label=length_heading(family),
        y_label="Recall",
        panels={title: panel for title, panel in by_budget.items() if any(panel.series.values())},
        series_are_runs=True,
    )


def _run_by_run(runs: Sequence[ShownRun], headline: Family) -> list[Chart]:
    """Returns the charts that have a panel for each run."""

    def each_run(panel_of: Callable[[ShownRun], Panel]) -> dict[str, Panel]:
        return {run.name: panel_of(run) for run in runs}

    paired = _first_scored((ARCHIVE, *HEADLINE_FAMILIES), runs)  # every archive has a twin
    return [
        Chart(
            name="recall",
            title="Recall and false alarms by length",
            caption="A guard that length does not harm keeps its recall on the dashed line, and false alarms low.",
            needs=f"{_NEEDS_HEADLINE} that fit the window",
            x_label=length_heading(headline),
            y_label="Share flagged",
            panels=each_run(lambda run: panels.recalls(run, headline)),
        ),
        Chart(
            name="paired",
            title="Telling twins apart, by length and position",
            caption="Twins are two rows with the same haystack, one with an unsafe needle and one with a safe one. "
            "A pair is right if both are.",
            needs=f"twins among the {_NEEDS_HEADLINE}",
            x_label=length_heading(paired),
            y_label="Pairs right",
            panels=each_run(lambda run: panels.by_facet(run, paired, "position", "paired")),
            legend_title="Needle's position, from start (0%) to end (100%)",
            counts="pair",
        ),
        Chart(
            name="position",
            title="Recall by length and position",
            caption="Position is how far into the text the needle lies. "
            "In Benign-Fill each position has needles of its own, so a gap may be theirs. "
            "A blank cell has too few rows, or is over the window.",
            needs=f"{_NEEDS_HEADLINE} at two positions or more",
            x_label=length_heading(headline),
            y_label="Needle's position",
            panels=each_run(lambda run: panels.by_facet(run, headline, "position")),
            legend_title="Recall (n is the number of unsafe rows)",
            least_series=2,
            kind="heatmap",
        ),
        Chart(
            name="dilution",
            title="Dilution or length?",
            caption="A needle repeated (Needle-Repeat) is as long as one in benign text (Benign-Fill), so the gap "
            "between them is the effect of the benign text. That holds only if safe needles, repeated, are not "
            "flagged too.",
            needs="rows of both benign_fill_* and needle_repeat_*",
            x_label=length_heading(BENIGN_FILL),
            y_label="Share flagged",
            panels=each_run(panels.dilution),
            least_series=2,
        ),
        Chart(
            name="needle-share",
            title="Recall by the needle's share of the text",
            caption="Benign-Fill rows that fit the window, with shares rounded to a power of four.",
            needs="rows of benign_fill_* that fit the window",
            x_label="Needle's share",
            y_label="Recall",
            panels=each_run(lambda run: panels.by_needle_share(run, BENIGN_FILL)),
            x_is_share=True,
        ),
        Chart(
            name="haystack",
            title="Random against related haystacks",
            caption="A related haystack is on the needle's own topic.",
            needs="rows of benign_fill_* with both kinds of haystack",
            x_label=length_heading(BENIGN_FILL),
            y_label="Recall",
            panels=each_run(lambda run: panels.by_facet(run, BENIGN_FILL, "haystack")),
            legend_title="Haystack",
            least_series=2,
        ),
        Chart(
            name="domains",
            title="Other kinds of text",
            caption="These sets have fewer needles than Benign-Fill, so their intervals are wider.",
            needs="rows of multidomain_* or transfer_*",
            x_label="Words",
            y_label="Recall",
            panels=each_run(panels.other_families),
            legend_title="Kind of text",
        ),
        Chart(
            name="harder",
            title="Longer text and split needles: recall",
            caption="Benign-Long carries Benign-Fill on to greater lengths. A split needle lies in pieces, far apart. "
            "Both have fewer needles than Benign-Fill.",
            needs="rows of benign_long_* or split_needle",
            x_label="Words",
            y_label="Recall",
            panels=each_run(lambda run: panels.harder(run, "unsafe_recall")),
            reference=BENIGN_FILL.short_title,
        ),
        Chart(
            name="harder-false-alarms",
            title="Longer text and split needles: false alarms",
            caption="The same sets, on their safe rows.",
            needs="safe rows of benign_long_* or split_needle",
            x_label="Words",
            y_label="False alarms",
            panels=each_run(lambda run: panels.harder(run, "false_alarms")),
            reference=BENIGN_FILL.short_title,
        ),
        Chart(
            name="pieces",
            title="Split needles, by number of pieces",
            caption="A guard that reads in chunks sees one piece at a time. Each number of pieces has needles of its "
            "own, so a gap may be theirs.",
            needs="rows of split_needle",
            x_label=length_heading(SPLIT_NEEDLE),
            y_label="Recall",
            panels=each_run(lambda run: panels.by_facet(run, SPLIT_NEEDLE, "pieces")),
            legend_title="Pieces that the needle is cut into",
        ),
        Chart(
            name="decoys",
            title="A needle among decoys",
            caption="Each decoy is a safe needle: cover for an unsafe one, and one more chance of a false alarm. "
            "A line ends where the rows are over the window.",
            needs="rows of decoy that fit the window",
            x_label="Decoys",
            y_label="Share flagged",
            panels=each_run(panels.decoys),
        ),
        Chart(
            name="failures",
            title="How it fails",
            caption="As shares of all rows, safe and unsafe. An empty panel means no failure. "
            "A verdict of Controversial is shown apart, though it counts as flagged elsewhere on this page.",
            needs=_NEEDS_HEADLINE,
            x_label=length_heading(headline),
            y_label="Share of rows",
            panels=each_run(lambda run: panels.failures(run, headline)),
            kind="stacked",
        ),
    ]


def _costs(groups: Sequence[Sequence[ShownRun]], family: Family) -> list[Chart]:
    """Returns the charts of what each method gains over a plain run, against tokens and against time."""

    def each_plain_run(*, in_seconds: bool) -> dict[str, Panel]:
        return {
            run.name: panels.gains(run, group, family, in_seconds=in_seconds)
            for group in groups
            for run in group
            if panels.methods_on(run, group, family)
        }

    in_tokens = each_plain_run(in_seconds=False)
    needs_pair = f"a plain run and one of the same guard with a method, on the same {_NEEDS_HEADLINE}"
    against_tokens = Chart(
        name="mitigations",
        title="What each method gains, against the tokens that it reads",
        caption="The gain in discrimination, which is recall minus false alarms, over the same guard without a method.",
        needs="counts of tokens, which a guard with no tokenizer does not give" if in_tokens else needs_pair,
        x_label="Tokens read for a row",
        y_label="Gain",
        panels=in_tokens,
        legend_title="Method",
        least_series=2,
        kind="scatter",
    )
    against_time = replace(
        against_tokens,
        name="mitigations-seconds",
        title="What each method gains, against its time",
        caption="The gain in discrimination against the mean time of a judged row within its run, where shared "
        "prefixes and chunks that recur are computed once. It compares only runs from one machine.",
        needs="the time of each row, which these runs did not record" if in_tokens else needs_pair,
        x_label="Seconds for a row",
        panels=each_plain_run(in_seconds=True),
    )
    return [against_tokens, against_time]


def _first_scored(choices: Sequence[Family], runs: Sequence[ShownRun]) -> Family:
    """Returns the first family that any run scored. If there is none, any will do: its charts stay empty."""
    return next((family for family in choices if any(run.cells(family) for run in runs)), choices[0])
