"""The file that holds a tuned detector."""

from typing import Any, ClassVar, Self

from pydantic import model_validator

from ..core.files.stored import StoredFile
from ..mitigations.fitting import Fit
from ..scorers.guard import CERTAIN, MARGIN_OF_ONE, GuardInfo
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.recheck import Answer

# A file may say how to read a model, but not what code to run or where to send text.
STORED_OPTIONS = ("spec", "revision", "window", "dtype", "unsafe_labels", "served_model")


class DetectorFile(StoredFile):
    """The file that `tune` saves, with what it measured."""

    KIND: ClassVar[str] = "detector"
    MADE_BY: ClassVar[str] = "tune"
    FORMAT_VERSION: ClassVar[int] = 2

    guard: GuardInfo
    source: str | None  # what to load it from; None for a function, which is never run from a file's say-so
    options: dict[str, Any]
    method: str
    fitted: Fit | None
    thresholds: dict[int, float]  # on the margin, by the most words that each is for
    false_alarms: float  # the budget, per document
    data: str  # the content hash of what it was tuned on
    on_dev: dict[str, float | None]  # each method's recall within the budget; None if it could not keep to it
    held_out: list[Cell]
    warnings: list[str]
    answers: list[Answer] = []  # by which a function or a server is known again

    @model_validator(mode="after")
    def _migrate(self) -> Self:
        """Reads format 1, in which a score of 1 had the margin `CERTAIN`. A threshold that let it pass still does."""
        if self.format_version == 1 and self.guard.kind in ("function", "moderation"):
            for length, threshold in self.thresholds.items():
                if threshold == CERTAIN:
                    self.thresholds[length] = MARGIN_OF_ONE
        self.format_version = self.FORMAT_VERSION
        return self
