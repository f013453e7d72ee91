"""Holds a run row by row, for what its cells cannot give: differences between runs, and further breakdowns."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...core.families import Family, family_of
from .clusters import CLUSTER_COLUMNS, Clusters, Mask, clusters_of
from .intervals import Estimate, sum_of_means
from .metrics import right_rows
from .scoring_rule import Design, change_in_discrimination, points_of


class FamilyRows:
    """One family's part of a run's table, as arrays with an element for each row. The reading is strict."""

    def __init__(self, table: pa.Table, family: Family) -> None:
        configs = [name for name in table["config"].unique().to_pylist() if family_of(name) == family]
        self.table = table.filter(pc.is_in(table["config"], pa.array(configs, pa.string())))
        self.unsafe = self.where("label", "unsafe")
        self.right = right_rows(self.column("label"), self.column("verdict"))
        self.length = self.column("target_length", missing=0)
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

    def lengths_run(self) -> set[int]:
        """Returns the lengths at which any row fitted the window."""
        return set(self.length[~self.overflowed].tolist())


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
        reference_ids = reference.table["id"].combine_chunks()
        places = pc.index_in(rows.table["id"], reference_ids).fill_null(-1).to_numpy()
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
            recall=sum_of_means(self._gain, [unsafe], rows.clusters),
            false_alarms=sum_of_means(-self._gain, [safe], rows.clusters),
            discrimination=change_in_discrimination(self._gain[counted], rows.design[counted]),
        )
