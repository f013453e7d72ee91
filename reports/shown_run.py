"""A run as a report holds it: under a name of its own, with its cells indexed and its rows read once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

import pyarrow as pa

from ..scorers.metrics.metrics import Cell
from ..scorers.metrics.outcomes import Outcomes
from ..scorers.runs.finished import Run
from .comparison import names_of


class ShownRun:
    def __init__(self, run: Run, name: str) -> None:
        self.results, self.name, self._run = run.results, name, run
        self._cells: dict[tuple[str, ...], list[Cell]] = defaultdict(list)
        for cell in run.results.cells:
            self._cells[cell.family, *cell.where].append(cell)
        self.outcomes = cache(self._outcomes)

    def cells(self, family: str, *facets: str) -> list[Cell]:
        return self._cells.get((family, *facets), [])

    @property
    def main_family(self) -> str | None:
        """The one that its verdict is about."""
        return next((family for family in ("benign_fill", "archive") if self.cells(family)), None)

    @cached_property
    def table(self) -> pa.Table | None:
        return self._run.table()

    def _outcomes(self, family: str) -> Outcomes | None:
        return Outcomes(self.table, family) if self.table is not None and self.cells(family) else None


def show_runs(runs: Sequence[Run]) -> list[ShownRun]:
    return list(map(ShownRun, runs, names_of([run.results for run in runs])))
