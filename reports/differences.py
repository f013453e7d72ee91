"""Each run less the first that was scored on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.outcomes import Difference
from .comparison import comparable
from .shown_run import ShownRun
from .tables import TextTable, length_unit


@dataclass(frozen=True)
class Contrast:
    runs: list[ShownRun]
    family: str
    differences: list[tuple[str, int | None, dict[str, Estimate | None]]]  # by run and length; None is all lengths

    @property
    def table(self) -> TextTable:
        rows = [
            [name, f"{length:,}" if length else "all", *map(signed, measures.values())]
            for name, length, measures in self.differences
        ]
        return TextTable("", ["Run", length_unit(self.family), "Recall", "False alarms", "Discrimination"], rows)


def signed(estimate: Estimate | None) -> str:
    """In points."""
    return f"{100 * estimate.value:+.1f} ({100 * estimate.low:+.1f} to {100 * estimate.high:+.1f})" if estimate else ""


def contrasts(runs: Sequence[ShownRun]) -> list[Contrast]:
    return list(map(_contrast, comparable(runs, lambda run: run.results)))


def _contrast(runs: list[ShownRun]) -> Contrast:
    family, differences = runs[0].main_family or "benign_fill", []
    for run in runs[1:]:
        if (own := run.outcomes(family)) and (reference := runs[0].outcomes(family)):
            difference = Difference(own, reference)
            lengths: list[int | None] = [None] if len(run.cells(family, "length")) > 1 else []
            differences += [(run.name, length, difference.at(length)) for length in (*lengths, *difference.lengths)]
    return Contrast(runs, family, differences)
