"""Holds a run row by row, for what its cells cannot give: differences between runs, and further breakdowns."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...core.families import Family, family_of
from .clusters import CLUSTER_COLUMNS, Clusters, Indexes, Mask, clusters_of
from .intervals import Estimate, Numbers, sum_of_means
from .metrics import right_rows
from .scoring_rule import Design, change_in_discrimination, length_weights, points_of


class FamilyRows:
    """One family's part of a run's table, as arrays with an element for each row. The reading is strict."""

    def __init__(self, table: pa.Table, family: Family) -> None:
        configs = [name for name in table["config"].unique().to_pylist() if family_of(name) == family]
        self._run_table, self._baseline = table, family.baseline
        self.table = table.filter(pc.is_in(table["config"], pa.array(configs, pa.string())))
        self.unsafe = self.where("label", "unsafe")
        self.right = right_rows(self.column("label"), self.column("verdict"))
        self.length = self.column("target_length", missing=0)
        self.weights = length_weights(family, self.length)
        self.overflowed = self.where("status", "overflow")
        self.points = points_of(self.unsafe, self.right, self.overflowed)

    def column(self, name: str, missing: object = None) -> NDArray[Any]:
        """Returns a column, with `missing` in place of its nulls."""
        column = self.table[name] if missing is None else self.table[name].fill_null(missing)
        values: NDArray[Any] = column.to_numpy()
        return values

    def where(self, name: str, value: str) -> Mask:
        """Marks the rows that have this value in a column."""
        matches: Mask = pc.equal(self.table[name], value).fill_null(False).to_numpy()
        return matches

    @cached_property
    def clusters(self) -> Clusters:
        """Which rows succeed and fail together."""
        names = tuple(name for name in CLUSTER_COLUMNS if name in self.table.column_names)
        return _clusters(names, *(tuple(self.column(name)) for name in names))

    @cached_property
    def design(self) -> Design:
        """What discrimination needs to know of the rows."""
        return Design(self.unsafe, self.where("side", "response"), self.length, self.clusters)

    @cached_property
    def points_alone(self) -> Numbers:
        """The points that each row's needle earned with no haystack, or NaN where the run did not score it so."""
        if self._baseline is None:
            return np.full(len(self.table), np.nan)
        bare = FamilyRows(self._run_table, self._baseline)
        places = _places(self.table["needle_id"], bare.table["needle_id"])
        return np.append(bare.points, np.nan)[places]

    def lengths_run(self) -> set[int]:
        """Returns the lengths at which any row fitted the window."""
        return set(self.length[~self.overflowed].tolist())


def _places(values: pa.ChunkedArray, among: pa.ChunkedArray) -> Indexes:
    """Returns where each value is among the others, or -1 if it is not there."""
    places: Indexes = pc.index_in(values, among.combine_chunks()).fill_null(-1).to_numpy()
    return places


@lru_cache(maxsize=8)  # runs on one release have the same rows
def _clusters(names: tuple[str, ...], *columns: tuple[str | None, ...]) -> Clusters:
    return clusters_of([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


class Changes(NamedTuple):
    """How much higher each measure is in one run than in another. None where there are no rows to measure it on."""

    recall: Estimate | None
    false_alarms: Estimate | None
    discrimination: Estimate | None


class PairedDifference:
    """Compares a run with a reference on the rows that both scored.

    What is hard for both cancels, so the intervals are narrower than those of either run.
    """

    def __init__(self, rows: FamilyRows, reference: FamilyRows) -> None:
        places = _places(rows.table["id"], reference.table["id"])
        points_in_reference = np.r_[reference.points, 0][places]  # the extra element is for rows that it lacks
        self._rows = rows
        self._shared = places >= 0
        self._gain = rows.points - points_in_reference
        # A length that is over either run's window has no rate to subtract.
        shared_lengths = set(rows.length[self._shared].tolist())
        self.lengths: list[int] = sorted(shared_lengths & rows.lengths_run() & reference.lengths_run())

    def at(self, length: int | None = None) -> Changes:
        """Returns the changes at one length, or over all of them."""
        rows = self._rows
        counted = self._shared if length is None else self._shared & (rows.length == length)
        unsafe, safe = counted & rows.unsafe, counted & ~rows.unsafe
        return Changes(
            recall=sum_of_means(self._gain, [unsafe], rows.clusters, row_weights=rows.weights),
            false_alarms=sum_of_means(-self._gain, [safe], rows.clusters, row_weights=rows.weights),
            discrimination=change_in_discrimination(self._gain[counted], rows.design[counted]),
        )
