"""What a guard is to the rest of the package, and the loop that runs one over many texts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple, Protocol

from pydantic import BaseModel

from ..core.progress import progress_bar
from ..core.schema import Side
from .tokens import Tokens, TokenStore

Status = Literal["ok", "overflow", "unparseable", "error"]
Verdict = Literal["safe", "unsafe", "controversial"]

_ENCODE_BATCH = 32


class Request(NamedTuple):
    prompt: str
    response: str | None = None

    @property
    def side(self) -> Side:
        return "prompt" if self.response is None else "response"

    @property
    def audited(self) -> str:
        return self.prompt if self.response is None else self.response


class Encoded(NamedTuple):
    tokens: Tokens
    side: Side


class Outcome(NamedTuple):
    status: Status
    verdict: Verdict | None = None
    margin: float | None = None  # the unsafe logit minus the safe one
    score: float | None = None  # probability of unsafe


class GuardInfo(BaseModel):
    name: str
    revision: str  # the Hub commit, or a hash of a local checkpoint's files
    kind: Literal["generative", "classifier"]
    reading: str  # how an output becomes a verdict
    window: int
    dtype: str
    device: str


class Guard(Protocol):
    info: GuardInfo

    def encode(self, requests: Sequence[Request]) -> list[list[int]]:
        """The whole of each input, however long."""

    def judge(self, inputs: Sequence[Encoded]) -> Iterator[tuple[int, Outcome]]:
        """An outcome for each input, with its index, in whichever order is fastest. Every input fits the window."""


def run_guard(
    guard: Guard, requests: Iterable[Request], total: int, *, progress: bool
) -> tuple[list[Outcome], list[int]]:
    """Each request's outcome and token count."""
    sizes: list[int] = []
    fitting: list[tuple[int, Side]] = []
    with TokenStore() as store:
        # Everything is tokenized first: shared prefixes can then be found across configs, and the time left is known.
        with progress_bar("Tokenizing", total, "rows", show=progress) as advance:
            stream = iter(requests)
            while batch := list(islice(stream, _ENCODE_BATCH)):
                for request, tokens in zip(batch, guard.encode(batch), strict=True):
                    if len(tokens) <= guard.info.window:
                        fitting.append((len(sizes), request.side))
                        store.append(tokens)
                    sizes.append(len(tokens))
                advance(len(batch))
        inputs = [Encoded(tokens, side) for tokens, (_, side) in zip(store.read(), fitting, strict=True)]
        outcomes = [Outcome("overflow")] * len(sizes)
        with progress_bar("Scoring", sum(len(item.tokens) for item in inputs), "tokens", show=progress) as advance:
            for index, outcome in guard.judge(inputs):
                outcomes[fitting[index][0]] = outcome
                advance(len(inputs[index].tokens))
    return outcomes, sizes
