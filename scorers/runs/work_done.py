"""Estimating how much of a run's work is done, for its progress bar."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ..data.data import RowInfo
from ..guard import Prediction

# A model that reads a text whole spends as much on attention as on all else at about this many characters.
_ATTENTION_DOUBLES_AT = 40_000


@dataclass
class _Kind:
    """Rows of one config and length, which cost about the same and mostly overflow together."""

    rows: int = 0
    characters: int = 0
    judged: int = 0
    overflowed: int = 0


class WorkDone:
    """Weighs each row by what it costs. A row past the window costs nothing, and neither will the others like it."""

    def __init__(self, rows: Sequence[RowInfo], sizes: Sequence[int]) -> None:
        self._kinds: dict[Hashable, _Kind] = defaultdict(_Kind)
        self._reads_whole = False
        for row, size in zip(rows, sizes, strict=True):
            self._kind_of(row).rows += 1
            self._kind_of(row).characters += size

    def add(self, row: RowInfo, prediction: Prediction) -> None:
        """Counts a row as done."""
        if prediction.outcome.status == "overflow":
            self._kind_of(row).overflowed += 1
        else:
            self._kind_of(row).judged += 1
            self._reads_whole = prediction.tokens is not None and not prediction.chunks

    def share(self) -> float:
        """Returns the share of the work that is done, from 0 to 1."""
        done = left = 0.0
        for kind in self._kinds.values():
            size, seen = kind.characters / kind.rows, kind.judged + kind.overflowed
            cost = (size + 1) * (1 + size / _ATTENTION_DOUBLES_AT if self._reads_whole else 1)
            done += cost * kind.judged
            left += cost * (kind.rows - seen) * (kind.judged / seen if seen else 1)
        return done / (done + left) if left else 1.0

    def _kind_of(self, row: RowInfo) -> _Kind:
        return self._kinds[row["config"], row["target_length"]]
