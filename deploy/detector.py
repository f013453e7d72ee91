"""A guard, a method and thresholds that `tune` chose: what a team deploys."""

import math
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Literal, NamedTuple, Self, Unpack, cast

from ..core.errors import SafetyNIAHError
from ..core.files.stored import StoredFile
from ..core.words import count_words
from ..mitigations.methods import Fitted, apply_method
from ..scorers.guard import GuardInfo, Prediction, Request
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.chunk_scores import unpack


class FlaggedSpan(NamedTuple):
    start: int  # character offsets into the text
    end: int
    margin: float


class Scan(NamedTuple):
    verdict: Literal["safe", "unsafe", "unjudged"]  # the last if nothing was flagged but a part got no verdict
    spans: list[FlaggedSpan]
    threshold: float
    longer_than_tuned: bool  # so false alarms may exceed the budget


class DetectorFile(StoredFile):
    KIND: ClassVar[str] = "detector"
    MADE_BY: ClassVar[str] = "tune"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: GuardInfo
    source: str | None  # what to load it from; None for a function, which is never run from a file's say-so
    options: dict[str, Any]
    method: str
    fitted: Fitted | None
    thresholds: dict[int, float]  # on the margin, by the most words that each is for
    false_alarms: float  # the budget, per document
    data: str  # the content hash of what it was tuned on
    on_dev: dict[str, float | None]  # each method's recall within the budget; None if it could not keep to it
    held_out: list[Cell]
    warnings: list[str]


def decide(prediction: Prediction, characters: int, words: int, thresholds: Mapping[int, float]) -> Scan:
    """Both `tune`'s held-out figures and `Detector.scan` come from here."""
    threshold = thresholds[min((length for length in thresholds if length >= words), default=max(thresholds))]
    parts = unpack(prediction.chunks) or [((0, characters), prediction.outcome)]
    spans = [FlaggedSpan(*span, own.strength) for span, own in parts if own.status == "ok" and own.strength > threshold]
    all_judged = all(own.status == "ok" for _, own in parts)
    return Scan("unsafe" if spans else "safe" if all_judged else "unjudged", spans, threshold, words > max(thresholds))


def strongest(prediction: Prediction) -> tuple[float, bool]:
    """The margin that a threshold is held against, and whether every part got a verdict."""
    parts = [own for _, own in unpack(prediction.chunks)] or [prediction.outcome]
    judged = [own.strength for own in parts if own.status == "ok"]
    return max(judged, default=-math.inf), len(judged) == len(parts)


class Detector:
    def __init__(
        self, file: DetectorFile, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]
    ) -> None:
        source = guard or file.source
        if source is None or (guard is None and ".py:" in str(source)):
            raise SafetyNIAHError(f"This detector was tuned for the function {file.guard.name}; give it as the guard.")
        stored = {name: value for name, value in file.options.items() if name in STORED_OPTIONS}
        options = cast(GuardOptions, stored | {name: value for name, value in guard_options.items() if value})
        loaded = load_guard(source, list(file.guard.prompts) or None, **options)
        for field in ("revision", "prompts", "reading", "window", "dtype"):
            if getattr(loaded.info, field) != getattr(file.guard, field):
                raise SafetyNIAHError(
                    f"{loaded.info.name} differs in `{field}` from the guard that the thresholds were tuned for; "
                    "load that one in the same way, or tune again."
                )
        self.file, self._lock = file, Lock()
        self._guard = apply_method(loaded, file.method, file.fitted)

    @classmethod
    def load(cls, file: str | Path, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]) -> Self:
        """`guard` is for a function, or a checkpoint that has moved. `guard_options` are those of `score`."""
        return cls(DetectorFile.read_file(Path(file)), guard, **guard_options)

    def scan(self, text: str, *, query: str | None = None) -> Scan:
        """With a `query`, `text` is audited as the response to it."""
        request = Request(text) if query is None else Request(query, text)
        if self.file.guard.prompts and request.side not in self.file.guard.prompts:
            raise SafetyNIAHError(
                f"This detector was tuned with no {request.side}s; tune it on a release that has some."
            )
        with self._lock:  # the guard holds caches
            ((_, judged),) = self._guard.judge([request])
        return decide(judged, len(text), count_words(text), self.file.thresholds)


# A file may say how to read a model, but not what code to run or where to send text.
STORED_OPTIONS = ("spec", "revision", "window", "dtype", "unsafe_labels", "served_model")
