"""Takes out of a report's charts what rests on too few rows, and says what is missing and why."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .charts import Chart
from .panels import Panel
from .tables import counted, in_words

LEAST_ROWS = 10  # with fewer, the interval of a rate near one half spans two thirds of the scale or more


class Omission(NamedTuple):
    """A figure that is not drawn."""

    title: str
    reason: str


def sift(charts: Sequence[Chart]) -> tuple[list[Chart], list[Omission]]:
    """Returns the charts that have something to show, and the reason for each that does not.

    A chart that lost a panel, a series or a point says so at the end of its caption.
    """
    shown, omitted = [], []
    for chart in charts:
        measured, kept = _panels_with(chart, least_rows=1), _panels_with(chart, least_rows=LEAST_ROWS)
        if kept:
            caption = " ".join([chart.caption, *_notes(chart, measured, kept)])
            shown.append(replace(chart, panels=kept, caption=caption))
        elif measured:
            sizes = _span([count for count in _row_counts(measured) if count < LEAST_ROWS], chart.counts)
            omitted.append(Omission(chart.title, f"Points have only {sizes}, and each needs {LEAST_ROWS}."))
        else:
            omitted.append(Omission(chart.title, f"It needs {chart.needs}."))
    return shown, omitted


def _panels_with(chart: Chart, *, least_rows: int) -> dict[str, Panel]:
    """Returns the chart's panels with only the points of so many rows, less those that are left with too little."""
    panels = {}
    for title, panel in chart.panels.items():
        series = {
            name: [point for point in points if point.rows >= least_rows] for name, points in panel.series.items()
        }
        series = {name: points for name, points in series.items() if points}
        if len(series.keys() - {chart.reference}) >= chart.least_series:
            panels[title] = replace(panel, series=series)
    return panels


def _notes(chart: Chart, measured: dict[str, Panel], kept: dict[str, Panel]) -> list[str]:
    """Gives the size of a chart's samples, and names what it leaves out."""
    notes = [
        f"Each {'cell' if chart.kind == 'heatmap' else 'point'} rests on {_span(_row_counts(kept), chart.counts)}."
    ]
    if dropped := len(_row_counts(measured)) - len(_row_counts(kept)):
        wholly = [title for title in measured if title not in kept]
        wholly += [name for title in kept for name in measured[title].series if name not in kept[title].series]
        which = f", among them all of {in_words(list(dict.fromkeys(wholly)))}" if wholly else ""
        notes.append(f"Left out for want of {LEAST_ROWS} {chart.counts}s: {counted(dropped, 'point')}{which}.")

    drawn = {name for panel in measured.values() for name in panel.series}
    absent = [title for title in chart.panels if title not in measured]
    if chart.series_are_runs:
        absent += [name for panel in chart.panels.values() for name in panel.series if name not in drawn]
    if absent:
        notes.append(f"Not drawn: {'; '.join(dict.fromkeys(absent))}. The figure needs {chart.needs}.")
    return notes


def _row_counts(panels: dict[str, Panel]) -> list[int]:
    return [point.rows for panel in panels.values() for points in panel.series.values() for point in points]


def _span(counts: Sequence[int], noun: str) -> str:
    most = counted(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"
