"""Lays out the table that a report opens with: a line for each run."""

from collections.abc import Sequence

from .comparison import groups_by_rows
from .panels import matched_recall
from .shown_run import ShownRun
from .summary import effective_length
from .tables import (
    OVER_THE_WINDOW,
    TextTable,
    describe_rows,
    headline_rows,
    padded,
    signed_with_interval,
    with_interval,
)

_HEADER = ["Run", "Headline", "Recall", "False alarms", "Recall at 5% false alarms", "Effective length"]


def overview_tables(runs: Sequence[ShownRun]) -> list[TextTable]:
    """Returns a table for each set of runs whose headlines are of the same rows, so that a column always compares."""
    tables = []
    for group in groups_by_rows(runs, lambda run: run.results):
        by_lengths: dict[object, list[ShownRun]] = {}
        for run in group:
            if family := run.headline_family:
                lengths = tuple(cell.where["length"] for cell in run.cells(family, "length"))
                by_lengths.setdefault((family, lengths), []).append(run)
        for alike in by_lengths.values():
            title = f"{headline_rows(alike[0].results)}; {describe_rows(alike[0].results)}."
            if any(run.results.method.startswith(("chunks", "cd")) and not run.results.name for run in alike):
                title += " With chunks or cd, the guard reads the text a piece at a time."
            tables.append(TextTable(title, _HEADER, list(map(_line, alike))).without_empty_columns())
    return tables


def _line(run: ShownRun) -> list[str]:
    family = run.headline_family
    assert family
    cell, by_length = run.results.cell(family.name), run.cells(family, "length")
    start = [run.name, signed_with_interval(run.results.headline)]
    if cell.rates is None:
        return padded([*start, OVER_THE_WINDOW], len(_HEADER))
    rates = cell.rates.strict.unsafe_recall, cell.rates.strict.false_alarms, matched_recall(cell, 5)
    return [*start, *map(with_interval, rates), effective_length(by_length).text if by_length else ""]
