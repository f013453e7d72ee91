"""Runs on the same rows, side by side: what each guard or method catches, and at what price."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TypeVar

from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import Cell, Rates
from ..scorers.runs.results import Results
from .tables import (
    OVER_THE_WINDOW,
    TextTable,
    cells_by,
    families,
    family_title,
    length_unit,
    ranking_figures,
    with_interval,
)

Item = TypeVar("Item")

HEADER = ["F1", "Recall", "False alarms", "Tokens", "AUC", "Recall at 1% false alarms", "at 5%"]


def kind_of_rows(run: Results) -> Hashable:
    return run.data.content_hash, run.data.split, run.data.suite, run.data.limit


def false_alarms(rates: Rates) -> Estimate | None:
    passed = rates.safe_recall
    return passed and Estimate(value=1 - passed.value, low=1 - passed.high, high=1 - passed.low, n=passed.n)


def comparable(runs: Sequence[Item], results_of: Callable[[Item], Results]) -> list[list[Item]]:
    """Each group of runs that took their rows from one release in one way."""
    groups = defaultdict(list)
    for run in runs:
        groups[kind_of_rows(results_of(run))].append(run)
    return [group for group in groups.values() if len(group) > 1]


def names_of(runs: Sequence[Results], *, brief: bool = False) -> list[str]:
    """They tell the runs apart. Where all have one guard, `brief` ones leave it out."""

    def name_of(run: Results) -> str:
        guard = (
            Path(run.guard.name).name if run.guard.is_local and Path(run.guard.name).is_absolute() else run.guard.name
        )
        return guard if run.method == "plain" else f"{guard}, {run.method}"

    is_one_guard = len({run.guard.name for run in runs}) == 1
    names = [run.method if brief and is_one_guard else name_of(run) for run in runs]
    return [name if names.count(name) == 1 else f"{name} (run {number})" for number, name in enumerate(names, 1)]


def comparison_tables(runs: dict[str, Results]) -> list[TextTable]:
    """One for each family that several of the runs scored."""
    found = [family for run in runs.values() for family in families(run)]
    return [_comparison_table(runs, family) for family in dict.fromkeys(found) if found.count(family) > 1]


def _comparison_table(runs: dict[str, Results], family: str) -> TextTable:
    """By length, since runs may have scored different lengths."""
    cells = [
        (cell.where.get("length", 0), name, cell)
        for name, run in runs.items()
        if family in families(run)
        for cell in cells_by(run, family, "length") or [run.cell(family)]
    ]
    rows = [
        [f"{length:,}" if length else "", name, *figures(cell)]
        for length, name, cell in sorted(cells, key=lambda own: own[0])
    ]
    return TextTable(family_title(family), [length_unit(family), "Run", *HEADER], rows).without_empty_columns()


def figures(cell: Cell) -> list[str]:
    """Under `HEADER`."""
    if cell.rates is None:
        return [OVER_THE_WINDOW, *[""] * (len(HEADER) - 1)]
    rates, tokens = cell.rates.strict, "" if cell.tokens is None else f"{cell.tokens:,.0f}"
    return [*map(with_interval, (rates.f1, rates.unsafe_recall, false_alarms(rates))), tokens, *ranking_figures(cell)]
