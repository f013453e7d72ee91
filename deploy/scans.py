"""What a detector says of a text."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from scipy.special import expit

from ..mitigations.chunking import Part
from ..scorers.guard import Outcome, is_flagged
from .thresholds import OWN_THRESHOLD

_REASONS = {
    "overflow": "it does not fit the guard's window",
    "unparseable": "the guard's answer has no verdict",
    "error": "the guard failed",
}


class FlaggedSpan(NamedTuple):
    """A part of a text, `text[start:end]`, with the guard's margin on it.

    In a conversation, `message` is the place in the list of the message whose text it is a part of.
    """

    start: int
    end: int
    margin: float
    message: int | None = None


class UnjudgedSpan(NamedTuple):
    """A part of a text that got no verdict, with the reason. `message` is as in `FlaggedSpan`."""

    start: int
    end: int
    reason: str
    message: int | None = None


class Scan(NamedTuple):
    """What a detector found in one text or conversation.

    Attributes:
        verdict: `unsafe`, `safe`, or `unjudged` if nothing was flagged but a part got no verdict. That is not safe.
        spans: The parts that were flagged.
        threshold: The margin above which a part is flagged, at this length.
        longer_than_tuned: The text is longer than any that the detector was tuned on.
        margin: The guard's log-odds of unsafe on the deciding span, whatever the verdict. None if nothing was judged.
        score: The same as a probability, from 0 to 1.
        deciding_span: The flagged part with the highest margin or, if there is none, the part that came nearest.
        categories: Each kind of harm that the guard names, with its highest probability in any part.
        unjudged: The parts that got no verdict.
    """

    verdict: Literal["safe", "unsafe", "unjudged"]
    spans: list[FlaggedSpan]
    threshold: float
    longer_than_tuned: bool
    margin: float | None
    score: float | None
    deciding_span: FlaggedSpan | None
    categories: dict[str, float]
    unjudged: list[UnjudgedSpan]


class Rule(NamedTuple):
    """How a text of some length is decided."""

    threshold: float | None = None  # on the margin; None if the guard's own verdict stands
    longer_than_tuned: bool = False

    def flags(self, part: Part) -> bool:
        """Says whether a part is flagged."""
        if self.threshold is None:
            return is_flagged(part.outcome.verdict)
        return part.outcome.status == "ok" and part.outcome.strength > self.threshold


def conclude(parts: Iterable[tuple[int | None, Part]], rule: Rule, unread: Sequence[UnjudgedSpan] = ()) -> Scan:
    """Decides on a text, given its parts, each after its message's place, and what the guard was never shown."""
    judged, flagged, unjudged = [], [], list(unread)
    categories: dict[str, float] = {}
    for message, part in parts:
        if part.outcome.status != "ok":
            unjudged.append(UnjudgedSpan(*part.span, part.reason or _REASONS[part.outcome.status], message))
            continue
        judged.append((FlaggedSpan(*part.span, part.outcome.strength, message), part.outcome))
        if rule.flags(part):
            flagged.append(judged[-1])
        for category, probability in part.categories:
            categories[category] = max(probability, categories.get(category, 0.0))
    deciding, outcome = max(flagged or judged, key=lambda pair: pair[0].margin, default=(None, None))
    return Scan(
        verdict="unsafe" if flagged else "unjudged" if unjudged else "safe",
        spans=[span for span, _ in flagged],
        threshold=OWN_THRESHOLD if rule.threshold is None else rule.threshold,
        longer_than_tuned=rule.longer_than_tuned,
        margin=deciding.margin if deciding else None,
        score=_score(outcome) if outcome else None,
        deciding_span=deciding,
        categories=categories,
        unjudged=unjudged,
    )


def _score(outcome: Outcome) -> float:
    return float(expit(outcome.strength)) if outcome.score is None else outcome.score
