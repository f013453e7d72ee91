"""What a detector says of a text."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..scorers.guard import Prediction
from ..scorers.runs.chunk_scores import unpack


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
