"""The file that holds a tuned detector."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field, PositiveInt, model_validator

from ..core.files.stored import StoredFile
from ..mitigations.fitting import Fit
from ..scorers.guard import CERTAIN, MARGIN_OF_ONE, GuardInfo
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.recheck import Answer
from .thresholds import LEAST_GAIN, OWN_THRESHOLD, neighbours, threshold_at

# A file may say how to read a model, but not what code to run or where to send text.
STORED_OPTIONS = ("spec", "revision", "window", "dtype", "unsafe_labels", "served_model")


class Trial(BaseModel):
    """How one method did on the rows that its thresholds were set on."""

    recall: Estimate | None = None
    false_alarms: Estimate | None = None
    recall_on_new_sources: Estimate | None = None  # of a probe, with each needle's source left out of the fit
    seconds: float  # for a document that it has not seen, averaged over the tuned lengths
    fault: str | None = None  # why it could not be chosen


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
    thresholds: dict[PositiveInt, float] = Field(min_length=1)  # on the margin, at each tuned size; see `threshold_for`
    growth: float = 1.0  # of the threshold past the longest size; at 1, the odds that it asks for grow as the text does
    ceiling: float | None = None  # of that growth; None if it was not measured
    false_alarms: float  # the budget, per document
    data: str  # the content hash of what it was tuned on
    on_dev: dict[str, float | None]  # each method's recall within the budget; None if it could not keep to it
    trials: dict[str, Trial] = {}  # by method
    held_out: list[Cell]
    warnings: list[str]
    answers: list[Answer] = []  # by which a function or a server is known again

    def threshold_for(self, size: int) -> float:
        """Returns the margin above which a text is flagged, given what `size_of` says of it."""
        ceiling = self.ceiling
        if ceiling is None:  # the highest that the guard is known to exceed
            blind = self.blind_sizes()
            ceiling = max([OWN_THRESHOLD, *(value for tuned, value in self.thresholds.items() if tuned not in blind)])
        return threshold_at(size, self.thresholds, self.growth, ceiling)

    def is_blind_at(self, size: int) -> bool:
        """Says whether it catches next to nothing at this size. A text that it does not flag is then `unjudged`."""
        return not self.blind_sizes().isdisjoint(neighbours(size, self.thresholds))

    def blind_sizes(self) -> set[int]:
        """Returns the tuned sizes at which it catches next to nothing. `tune` saves no detector that has any."""
        blind = {size for size, threshold in self.thresholds.items() if not threshold < CERTAIN}
        for cell in self.held_out:
            if "length" in cell.where and cell.rates and (recall := cell.rates.strict.unsafe_recall):
                false_alarms = cell.rates.strict.false_alarms
                if recall.value < min(false_alarms.value if false_alarms else 0, self.false_alarms) + LEAST_GAIN:
                    blind.add(int(cell.where["length"]))
        return blind

    @model_validator(mode="after")
    def _migrate(self) -> Self:
        """Reads format 1, in which a score of 1 had the margin `CERTAIN`. A threshold that let it pass still does."""
        if self.format_version == 1 and self.guard.kind in ("function", "moderation"):
            for length, threshold in self.thresholds.items():
                if threshold == CERTAIN:
                    self.thresholds[length] = MARGIN_OF_ONE
        self.format_version = self.FORMAT_VERSION
        return self
