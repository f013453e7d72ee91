"""Sets runs on the same rows side by side: what each guard or method catches, and at what price."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from ..core.families import Family
from ..scorers.guard import GuardInfo
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.results import Results
from .tables import (
    OVER_THE_WINDOW,
    RANKING_HEADER,
    TextTable,
    cell_name,
    cells_by,
    facet_heading,
    facet_value,
    families,
    headline_rows,
    main_facet,
    padded,
    ranking_figures,
    signed_with_interval,
    with_interval,
)

AnyRun = TypeVar("AnyRun")

KEY_FIGURES_HEADER = ["Recall", "False alarms", "F1", "Tokens", *RANKING_HEADER]


def groups_by_rows(runs: Sequence[AnyRun], results_of: Callable[[AnyRun], Results]) -> list[list[AnyRun]]:
    """Groups the runs that took their rows from one release in one way."""
    groups: dict[Hashable, list[AnyRun]] = defaultdict(list)
    for run in runs:
        data = results_of(run).data
        groups[data.content_hash, data.split, data.suite, data.limit].append(run)
    return list(groups.values())


def comparable_groups(runs: Sequence[AnyRun], results_of: Callable[[AnyRun], Results]) -> list[list[AnyRun]]:
    """Returns the groups in which there are runs to compare. A run that has no peer is left out."""
    return [group for group in groups_by_rows(runs, results_of) if len(group) > 1]


def guard_name(guard: GuardInfo) -> str:
    """Names a guard, without the folders above one that is on the user's disk."""
    return Path(guard.name).name if guard.is_local and Path(guard.name).is_absolute() else guard.name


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
    return [*map(with_interval, (rates.unsafe_recall, rates.false_alarms, rates.f1)), tokens, *ranking_figures(cell)]


def _guard_and_method(run: Results) -> str:
    return guard_name(run.guard) if run.method == "plain" else f"{guard_name(run.guard)}, {run.method}"


def _comparison_table(runs: Mapping[str, Results], family: Family) -> TextTable:
    """Compares at each length, or number of decoys, since the runs may have scored different ones."""
    facet = main_facet(family)
    rows_by_size = defaultdict(list)
    for name, run in runs.items():
        if family in families(run):
            for cell in cells_by(run, family, facet):
                size, size_name = (int(facet_value(cell, facet)), cell_name(cell, facet)) if cell.where else (0, "")
                rows_by_size[size].append([size_name, name, *key_figures(cell), _seconds(run, cell)])
    rows = [row for size in sorted(rows_by_size) for row in rows_by_size[size]]
    header = [facet_heading(family, facet), "Run", *KEY_FIGURES_HEADER, "Seconds a row"]
    return TextTable(family.title, header, rows).without_empty_columns()


def _seconds(run: Results, cell: Cell) -> str:
    seconds = run.seconds_for(cell)
    return "" if seconds is None else f"{seconds:.3g}"
