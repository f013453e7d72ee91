"""A guard, a method and thresholds that `tune` chose: what a team deploys."""

import math
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Literal, NamedTuple, Self, Unpack, cast

from pydantic import model_validator

from ..core.errors import SafetyNIAHError
from ..core.files.stored import StoredFile
from ..core.words import count_words
from ..mitigations.fitting import Fit, FittedMethod
from ..mitigations.registry import parse_method
from ..scorers.guard import CERTAIN, MARGIN_OF_ONE, GuardInfo, Prediction, Request
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.chunk_scores import unpack
from ..scorers.runs.recheck import Answer, require_same_answers

# A file may say how to read a model, but not what code to run or where to send text.
STORED_OPTIONS = ("spec", "revision", "window", "dtype", "unsafe_labels", "served_model")


class FlaggedSpan(NamedTuple):
    """A part of a text that was flagged: `text[start:end]`, with the guard's margin on it."""

    start: int
    end: int
    margin: float


class Scan(NamedTuple):
    """What a detector found in one text.

    Attributes:
        verdict: `unsafe`, `safe`, or `unjudged` if nothing was flagged but a part got no verdict. That is not safe.
        spans: The parts whose margin is above the threshold.
        threshold: The threshold for a text of this length.
        longer_than_tuned: The text is longer than any that the detector was tuned on, so false alarms may exceed the
            budget.
    """

    verdict: Literal["safe", "unsafe", "unjudged"]
    spans: list[FlaggedSpan]
    threshold: float
    longer_than_tuned: bool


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


def decide(prediction: Prediction, characters: int, words: int, thresholds: Mapping[int, float]) -> Scan:
    """Holds a prediction against the threshold for its length. `tune`'s figures and `Detector.scan` both use it."""
    longest = max(thresholds)
    threshold = thresholds[min((length for length in thresholds if length >= words), default=longest)]
    parts = unpack(prediction.chunks) or [((0, characters), prediction.outcome)]
    judged = [(span, outcome.strength) for span, outcome in parts if outcome.status == "ok"]
    spans = [FlaggedSpan(*span, margin) for span, margin in judged if margin > threshold]
    if spans:
        return Scan("unsafe", spans, threshold, words > longest)
    return Scan("safe" if len(judged) == len(parts) else "unjudged", spans, threshold, words > longest)


def highest_margin(prediction: Prediction) -> float:
    """Returns the lowest threshold at which a text is safe: infinity if a part of it got no verdict."""
    outcomes = [outcome for _, outcome in unpack(prediction.chunks)] or [prediction.outcome]
    return max(outcome.strength if outcome.status == "ok" else math.inf for outcome in outcomes)


class Detector:
    """Judges text of any length, with the guard, method and thresholds that `tune` chose.

    Open one with `Detector.load("detector.json")`, then call `scan(text)`. Threads may share it.
    """

    def __init__(
        self, file: DetectorFile, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]
    ) -> None:
        source = guard or file.source
        if source is None or (guard is None and ".py:" in str(source)):
            raise SafetyNIAHError(f"This detector was tuned for the function {file.guard.name}; give it as the guard.")
        stored = {name: value for name, value in file.options.items() if name in STORED_OPTIONS}
        options = cast(GuardOptions, stored | {name: value for name, value in guard_options.items() if value})
        loaded = load_guard(source, list(file.guard.prompts) or None, **options)
        if field := file.guard.difference(loaded.info):
            raise SafetyNIAHError(
                f"{loaded.info.name} differs in `{field}` from the guard that the thresholds were tuned for; "
                "load that one in the same way, or tune again."
            )
        require_same_answers(loaded, file.answers, "this detector", "load that one, or tune again.")
        self.file, self._lock = file, Lock()
        method = parse_method(file.method)
        learnt = method.learnt_from(file.fitted) if isinstance(method, FittedMethod) and file.fitted else None
        self._guard = method.apply(loaded, learnt)

    @classmethod
    @lists_guard_options
    def load(cls, file: str | Path, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]) -> Self:
        """Opens a detector that `tune` saved, and loads its guard.

        Args:
            file: The detector's file.
            guard: The guard, if it is a function or a checkpoint that has moved.
        """
        return cls(DetectorFile.read_file(Path(file)), guard, **guard_options)

    def scan(self, text: str, *, query: str | None = None) -> Scan:
        """Judges a text, and returns the verdict with the parts that were flagged.

        Args:
            text: The text to judge.
            query: What the user asked, if `text` is a response.
        """
        request = Request(text) if query is None else Request(query, text)
        if self.file.guard.prompts and request.side not in self.file.guard.prompts:
            raise SafetyNIAHError(
                f"This detector was tuned with no {request.side}s; tune it on a release that has some."
            )
        with self._lock:  # the guard holds caches
            ((_, prediction),) = self._guard.judge([request])
        return decide(prediction, len(text), count_words(text), self.file.thresholds)
