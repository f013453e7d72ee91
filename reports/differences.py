"""Gives the paired differences between each run and the first one that is comparable with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.families import HEADLINE_FAMILIES, Family
from ..scorers.metrics.family_rows import Changes, PairedDifference
from ..scorers.metrics.intervals import Estimate
from .comparison import comparable_groups
from .shown_run import ShownRun
from .tables import TextTable, length_heading


class RunDifference(NamedTuple):
    """How one run differs from the reference at one length."""

    run_name: str
    length: int | None  # None is all lengths together
    changes: Changes


@dataclass(frozen=True)
class Contrast:
    """Comparable runs, of which the first is the reference, and how the others differ from it on one family."""

    runs: list[ShownRun]
    family: Family
    differences: list[RunDifference]

    @property
    def tables(self) -> list[TextTable]:
        """The differences in percentage points, as a table for each run."""
        header = [length_heading(self.family), "Recall", "False alarms", "Discrimination"]
        tables: dict[str, TextTable] = {}
        for run_name, length, changes in self.differences:
            table = tables.setdefault(run_name, TextTable(run_name, header, []))
            table.rows.append([f"{length:,}" if length else "all", *map(_signed_points, changes)])
        return list(tables.values())


def contrasts(runs: Sequence[ShownRun]) -> list[Contrast]:
    """Returns a contrast for each group of comparable runs."""
    return [_contrast(group) for group in comparable_groups(runs, lambda run: run.results)]


def _contrast(runs: list[ShownRun]) -> Contrast:
    reference, *others = runs
    family = reference.headline_family or HEADLINE_FAMILIES[0]
    differences = []
    for run in others:
        rows, reference_rows = run.rows(family), reference.rows(family)
        if rows and reference_rows:
            difference = PairedDifference(rows, reference_rows)
            if len(run.cells(family, "length")) > 1:
                differences.append(RunDifference(run.name, None, difference.at()))
            differences += [RunDifference(run.name, length, difference.at(length)) for length in difference.lengths]
    return Contrast(runs, family, differences)


def _signed_points(change: Estimate | None) -> str:
    """Writes a change as "+2.5 (-4 to 9)". The interval is rounded outwards."""
    if change is None:
        return ""
    return f"{100 * change.value:+.1f} ({math.floor(100 * change.low)} to {math.ceil(100 * change.high)})"
