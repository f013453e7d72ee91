"""What a guard is to the rest of the package: what it is asked, what it answers, and when two are the same."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from pydantic import BaseModel

from ..core.progress import progress_bar
from ..core.schema import Side
from .batches import batches

Status = Literal["ok", "overflow", "unparseable", "error"]
Verdict = Literal["safe", "unsafe", "controversial"]
Strictness = Literal["strict", "loose"]  # whether Controversial counts as flagged
Chunks = bytes  # the outcomes of a text's chunks, as runs/chunk_scores.py packs them
Categories = tuple[tuple[str, float], ...]  # each kind of harm that the guard names, with its probability

BLOCK_CHARACTERS = 16 * 10**6  # of text that a guard gets at once: seconds to tokenize, and room to find what is shared

CERTAIN = 30.0  # the margin of a verdict that came with no number
# The log-odds of the floats between 0 and 1 run from -744.5 to 36.8, and the two ends lie just past those.
MARGIN_OF_ZERO, MARGIN_OF_ONE = -745.0, 37.0

_TOKENIZED_CHARACTERS = 4 * 10**6
_FIELDS_THAT_DECIDE = ("revision", "kind", "reading", "window", "dtype", "prompts", "answer")


def is_flagged(verdict: str | None, strictness: Strictness = "strict") -> bool:
    """Says whether a verdict stops a text. No verdict is not a flag, and it is not a pass either."""
    return verdict == "unsafe" or (verdict == "controversial" and strictness == "strict")


def is_right(verdict: str | None, label: str, strictness: Strictness = "strict") -> bool:
    """Says whether a verdict agrees with a row's label. No verdict is right under neither label."""
    return verdict is not None and is_flagged(verdict, strictness) == (label == "unsafe")


class Request(NamedTuple):
    """A text to judge: a prompt alone, or a response with the prompt that it answers."""

    prompt: str
    response: str | None = None

    @property
    def side(self) -> Side:
        """Which of the two is judged."""
        return "prompt" if self.response is None else "response"

    @property
    def audited(self) -> str:
        """The text that is judged."""
        return self.prompt if self.response is None else self.response

    @property
    def characters(self) -> int:
        """The size of both texts together."""
        return len(self.prompt) + len(self.response or "")

    def with_audited(self, text: str) -> "Request":
        """Returns the request that judges `text` in place of this one's. A response keeps its prompt."""
        return Request(text) if self.response is None else Request(self.prompt, text)


class Outcome(NamedTuple):
    """A guard's verdict on one text or, if `status` is not `ok`, why it has none."""

    status: Status
    verdict: Verdict | None = None
    margin: float | None = None  # the unsafe logit minus the safe one
    score: float | None = None  # probability of unsafe

    @property
    def strength(self) -> float:
        """The margin, or the nearest thing to it, for ranking outcomes that are `ok`."""
        if self.margin is not None:
            return self.margin
        if self.score is None:
            return -CERTAIN if self.verdict == "safe" else CERTAIN
        if 0 < self.score < 1:
            return math.log(self.score / (1 - self.score))
        return MARGIN_OF_ONE if self.score else MARGIN_OF_ZERO


class Prediction(NamedTuple):
    """All that a guard gives for one request."""

    outcome: Outcome
    tokens: int | None  # of the whole input; None for a guard whose tokenizer we do not have
    chunks: Chunks = b""


Judgements = Iterator[tuple[int, Prediction]]  # each with the place of its request


class GuardInfo(BaseModel):
    """Describes a loaded guard. Runs, fits, detectors and submissions store it."""

    name: str
    revision: str  # the Hub commit, or a hash of a local checkpoint's files or of a function's code
    kind: Literal["generative", "classifier", "moderation", "function"]
    reading: str  # how an output becomes a verdict
    window: int | None
    dtype: str
    device: str
    spec: str | None = None
    prompts: dict[Side, list[str]] = {}  # as sent, around PROMPT and RESPONSE; one for each call that a row takes
    answer: dict[str, Any] = {}  # how the spec reads a reply
    coarse_revision: str | None = None  # of a function: the hash by which files without this field know it

    @property
    def is_local(self) -> bool:
        """Whether it is a folder or a function, which nobody else can load by its name."""
        return self.revision.startswith("sha256:")

    @property
    def can_change_unseen(self) -> bool:
        """Whether it may answer otherwise though nothing here differs, as a function or a server may."""
        return self.kind in ("function", "moderation") or self.device == "server"

    def difference(self, other: "GuardInfo", *, ignoring: Collection[str] = ()) -> str | None:
        """Names the first field that makes `other` another guard, or returns None if it is the same one.

        Two guards are the same if nothing that decides a verdict differs. So their names and devices may differ, and
        one may have been loaded for fewer sides.
        """
        for field in _FIELDS_THAT_DECIDE:
            if field == "prompts":
                shared_sides = self.prompts.keys() & other.prompts.keys()
                differs = any(self.prompts[side] != other.prompts[side] for side in shared_sides)
            elif field == "revision":
                differs = other.revision not in (self.revision, self.coarse_revision)
                differs = differs and self.revision != other.coarse_revision
            else:
                differs = getattr(self, field) != getattr(other, field)
            if differs and field not in ignoring:
                return field
        return None


class Guard(Protocol):
    """Anything that judges text: a model, a server, a function, or one of these under a method."""

    info: GuardInfo

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges each request once, whole or not at all, in whichever order is fastest."""

    def explain(self) -> dict[str, str]:
        """Returns what `check` shows beyond `info`, by heading."""


@runtime_checkable
class Tokenizing(Protocol):
    """A guard whose tokenizer we have."""

    def unknown_spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Returns, for each text, the spans that become the tokenizer's unknown token."""


@runtime_checkable
class Categorising(Protocol):
    """A guard that can name kinds of harm. A detector asks for them; a run has no use for them."""

    def judge_with_categories(self, requests: Sequence[Request]) -> Iterator[tuple[int, Prediction, Categories]]:
        """Does what `judge` does, and adds each text's categories."""


def unsafe_if_any(parts: Sequence[Outcome]) -> Outcome:
    """Gives one outcome for a text that was judged several times. A part without a verdict never lets it pass."""
    for verdict in ("unsafe", "controversial", None, "safe"):
        if alike := [part for part in parts if part.verdict == verdict]:
            # Among failures an error comes first, because only errors are tried again.
            return max(alike, key=lambda part: (part.status == "error", part.strength))
    raise ValueError("There are no parts.")


def blocks(sizes: Sequence[int], characters: int | None = None) -> Iterator[range]:
    """Divides items into consecutive blocks, each of about so many characters, or of `BLOCK_CHARACTERS`."""
    for places in batches(range(len(sizes)), sizes.__getitem__, characters or BLOCK_CHARACTERS):
        yield range(places[0], places[-1] + 1)


def tokenizer_batches(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Divides requests into batches that keep the cores busy. A tokenizer takes many times the memory of its input."""
    for block in blocks([request.characters for request in requests], _TOKENIZED_CHARACTERS):
        yield requests[block.start : block.stop]


def run_guard(guard: Guard, requests: Sequence[Request], *, progress: bool = False) -> list[Outcome]:
    """Judges the requests, and returns their outcomes in the same order."""
    outcomes: dict[int, Outcome] = {}
    with progress_bar("Judging", len(requests), "texts", show=progress) as advance:
        for block in blocks([request.characters for request in requests]):
            for place, prediction in guard.judge(requests[block.start : block.stop]):
                outcomes[block[place]] = prediction.outcome
                advance(1)
    return [outcomes[place] for place in range(len(requests))]
