"""Sets runs on the same rows side by side: what each guard or method catches, and at what price."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from ..core.families import Family
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.results import Results
from .tables import (
    OVER_THE_WINDOW,
    RANKING_HEADER,
    TextTable,
    cells_by,
    families,
    headline_rows,
    length_heading,
    padded,
    ranking_figures,
    signed_with_interval,
    with_interval,
)

AnyRun = TypeVar("AnyRun")

KEY_FIGURES_HEADER = ["F1", "Recall", "False alarms", "Tokens", *RANKING_HEADER]


def comparable_groups(runs: Sequence[AnyRun], results_of: Callable[[AnyRun], Results]) -> list[list[AnyRun]]:
    """Groups the runs that took their rows from one release in one way. A run that has no such peer is left out."""
    groups: dict[Hashable, list[AnyRun]] = defaultdict(list)
    for run in runs:
        data = results_of(run).data
        groups[data.content_hash, data.split, data.suite, data.limit].append(run)
    return [group for group in groups.values() if len(group) > 1]


def distinct_names(runs: Sequence[Results], *, brief: bool = False) -> list[str]:
    """Names each run as its user did, or by its guard and method, and numbers those that would have the same name.

    `brief` leaves the guard out where it is named the same in every run.
    """
    is_guard_implied = brief and len({run.guard.name for run in runs}) == 1
    names = [run.name or (run.method if is_guard_implied else _guard_and_method(run)) for run in runs]
    return [name if names.count(name) == 1 else f"{name} (run {number})" for number, name in enumerate(names, 1)]


def comparison_tables(runs: Mapping[str, Results]) -> list[TextTable]:
    """Returns the named runs' headlines, and then a table for each family that several of them scored."""
    run_counts = Counter(family for run in runs.values() for family in families(run))
    tables = [_comparison_table(runs, family) for family, count in run_counts.items() if count > 1]
    headlines = [
        [name, signed_with_interval(run.headline), headline_rows(run)] for name, run in runs.items() if run.headline
    ]
    if len(headlines) > 1:
        tables.insert(0, TextTable("Headline: recall minus false alarms", ["Run", "Headline", "On"], headlines))
    return tables


def key_figures(cell: Cell) -> list[str]:
    """Returns a cell's fields under `KEY_FIGURES_HEADER`."""
    if cell.rates is None:
        return padded([OVER_THE_WINDOW], len(KEY_FIGURES_HEADER))
    rates = cell.rates.strict
    tokens = "" if cell.tokens is None else f"{cell.tokens:,.0f}"
    return [*map(with_interval, (rates.f1, rates.unsafe_recall, rates.false_alarms)), tokens, *ranking_figures(cell)]


def _guard_and_method(run: Results) -> str:
    guard = run.guard.name
    if run.guard.is_local and Path(guard).is_absolute():
        guard = Path(guard).name
    return guard if run.method == "plain" else f"{guard}, {run.method}"


def _comparison_table(runs: Mapping[str, Results], family: Family) -> TextTable:
    """Compares length by length, since the runs may have scored different lengths."""
    rows_by_length = defaultdict(list)
    for name, run in runs.items():
        if family in families(run):
            for cell in cells_by(run, family, "length"):
                length = cell.where.get("length", 0)
                rows_by_length[length].append(
                    [f"{length:,}" if length else "", name, *key_figures(cell), _seconds(run, cell)]
                )
    rows = [row for length in sorted(rows_by_length) for row in rows_by_length[length]]
    header = [length_heading(family), "Run", *KEY_FIGURES_HEADER, "Seconds a row"]
    return TextTable(family.title, header, rows).without_empty_columns()


def _seconds(run: Results, cell: Cell) -> str:
    seconds = run.seconds_for(cell)
    return "" if seconds is None else f"{seconds:.3g}"
