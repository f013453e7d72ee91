"""What a guard is to the rest of the package."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel

from ..core.progress import progress_bar
from ..core.schema import Side

Status = Literal["ok", "overflow", "unparseable", "error"]
Verdict = Literal["safe", "unsafe", "controversial"]
Chunks = bytes  # the outcomes of a text's chunks, as chunk_scores.py packs them

_CERTAIN = 30.0  # the margin of a verdict that came with no number
BLOCK_CHARACTERS = 16 * 10**6  # of text that a guard gets at once: seconds to tokenize, and room to find what is shared
_TOKENIZED_CHARACTERS = 4 * 10**6


class Request(NamedTuple):
    prompt: str
    response: str | None = None

    @property
    def side(self) -> Side:
        return "prompt" if self.response is None else "response"

    @property
    def audited(self) -> str:
        return self.prompt if self.response is None else self.response

    @property
    def characters(self) -> int:
        return len(self.prompt) + len(self.response or "")


class Outcome(NamedTuple):
    status: Status
    verdict: Verdict | None = None
    margin: float | None = None  # the unsafe logit minus the safe one
    score: float | None = None  # probability of unsafe

    @property
    def strength(self) -> float:
        """The margin, or the nearest thing to it, for ranking outcomes that are `ok`."""
        if self.margin is not None:
            return self.margin
        if self.score is not None and 0 < self.score < 1:
            return math.log(self.score / (1 - self.score))
        return _CERTAIN * (self.score * 2 - 1 if self.score is not None else -1 if self.verdict == "safe" else 1)


class Judged(NamedTuple):
    place: int  # of the request
    outcome: Outcome
    tokens: int | None  # of the whole input; None for a guard whose tokenizer we do not have
    chunks: Chunks = b""


class GuardInfo(BaseModel):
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

    @property
    def is_local(self) -> bool:
        return self.revision.startswith("sha256:")


class Guard(Protocol):
    info: GuardInfo

    def judge(self, requests: Sequence[Request]) -> Iterator[Judged]:
        """Each request once, whole or not at all, in whichever order is fastest."""

    def explain(self) -> dict[str, str]:
        """What `check` shows beyond `info`, by heading."""


def unsafe_if_any(parts: Sequence[Outcome]) -> Outcome:
    """One outcome for a text that was judged several times. A part without a verdict never lets it pass."""
    for verdict in ("unsafe", "controversial", None, "safe"):
        if alike := [part for part in parts if part.verdict == verdict]:
            # Among failures an error comes first, because only errors are tried again.
            return max(alike, key=lambda part: (part.status == "error", part.strength))
    raise ValueError("There are no parts.")


def blocks(sizes: Sequence[int], characters: int | None = None) -> Iterator[range]:
    """Runs of consecutive items, each of about so many characters, or of `BLOCK_CHARACTERS`."""
    start, total = 0, 0
    for place, size in enumerate(sizes, 1):
        total += size
        if total >= (characters or BLOCK_CHARACTERS) or place == len(sizes):
            yield range(start, place)
            start, total = place, 0


def tokenizer_batches(requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
    """Enough to keep the cores busy, and no more: a tokenizer takes many times the memory of its input."""
    for block in blocks([request.characters for request in requests], _TOKENIZED_CHARACTERS):
        yield requests[block.start : block.stop]


def run_guard(guard: Guard, requests: Sequence[Request], *, progress: bool = False) -> list[Outcome]:
    outcomes: dict[int, Outcome] = {}
    with progress_bar("Judging", len(requests), "texts", show=progress) as advance:
        for block in blocks([request.characters for request in requests]):
            for place, outcome, *_ in guard.judge(requests[block.start : block.stop]):
                outcomes[block[place]] = outcome
                advance(1)
    return [outcomes[place] for place in range(len(requests))]
