"""Holds a run as a report needs it: under a distinct name, with its cells indexed and its rows read once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa

from ..core.families import SPLIT_NEEDLE, Family
from ..scorers.guard import Outcome
from ..scorers.metrics.family_rows import FamilyRows
from ..scorers.metrics.metrics import BY_LENGTH, FACET_COLUMNS, Cell, compute_cells
from ..scorers.runs.finished import Run
from .comparison import distinct_names
from .tables import families

FACETS = (*FACET_COLUMNS, "pieces")  # a run stores no cells by pieces; `show_runs` adds them


class ShownRun:
    """A finished run, and the name that it goes by on a page."""

    def __init__(self, run: Run, name: str) -> None:
        self.results = run.results
        self.name = name
        self._run = run
        self._rows: dict[Family, FamilyRows] = {}
        self._cells: dict[tuple[str, ...], list[Cell]] = defaultdict(list)
        for cell in run.results.cells:
            self._cells[cell.family, *cell.where].append(cell)

    def cells(self, family: Family, *facets: str) -> list[Cell]:
        """Returns a family's cells that fix exactly these facets. With none, that is the family's one whole cell."""
        return self._cells.get((family.name, *facets), [])

    def rows(self, family: Family) -> FamilyRows | None:
        """Returns a family's rows, or None if the run did not score it or kept no rows."""
        if self._table is None or not self.cells(family):
            return None
        if family not in self._rows:
            self._rows[family] = FamilyRows(self._table, family)
        return self._rows[family]

    @property
    def headline_family(self) -> Family | None:
        """The family that the run is summed up by."""
        return self.results.headline_family

    @cached_property
    def _table(self) -> pa.Table | None:
        return self._run.table()


def show_runs(runs: Sequence[Run]) -> list[ShownRun]:
    """Names the runs so that a reader can tell them apart, and breaks their split needles down by pieces."""
    names = distinct_names([run.results for run in runs])
    return [ShownRun(_with_cells_by_pieces(run), name) for run, name in zip(runs, names, strict=True)]


def _with_cells_by_pieces(run: Run) -> Run:
    """Returns the run with further cells of its split needles: by number of pieces, and by length and that number."""
    if SPLIT_NEEDLE not in families(run.results):
        return run
    rows_by_pieces = defaultdict(list)
    for row in FamilyRows(run.table(), SPLIT_NEEDLE).table.to_pylist():
        if row["spans"]:
            rows_by_pieces[len(row["spans"])].append(row)
    cells = list(run.results.cells)
    for pieces, rows in sorted(rows_by_pieces.items()):
        outcomes = [Outcome(*(row[field] for field in Outcome._fields)) for row in rows]
        for cell in compute_cells(rows, outcomes, [row["tokens"] for row in rows], BY_LENGTH):
            cells.append(cell.model_copy(update={"where": cell.where | {"pieces": pieces}}))
    return run._replace(results=run.results.model_copy(update={"cells": cells}))
