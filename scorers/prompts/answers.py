"""What a generative guard is asked and what it replies, wherever it runs, and the outcome that follows."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from tokenizers import Tokenizer

from ...core.schema import Side
from ..guard import Outcome, Status, Verdict
from ..tokens import Tokens
from .grammars import Grammar, Parse

# From an offset into the reply and some token ids, to their logits there: -inf for one that is unknown, and None if the
# guard chose none of these tokens.
LogitsAt = Callable[[int, Sequence[int]], Sequence[float] | None]


class Reply(NamedTuple):
    """Greedy output, at least up to the token that settles it."""

    text: str = ""
    finished: bool = True  # not cut short, by us or by the end of the window
    logits_at: LogitsAt | None = None
    failure: Status | None = None
    tokens: Sequence[int] = ()  # known only in this process


class AnswerReader:
    """Reads one side's replies. Without a grammar it lets the guard talk to the end."""

    def __init__(self, tokenizer: Tokenizer, grammar: Grammar | None, side: Side, max_tokens: int) -> None:
        self.tokenizer, self.grammar, self.side, self.max_tokens = tokenizer, grammar, side, max_tokens
        # A guard gives the same few answers over and over.
        self.parse = lru_cache(maxsize=4096)(self._parse)
        self.label_tokens = lru_cache(maxsize=4096)(self._label_tokens)

    def _parse(self, text: str, finished: bool) -> Parse | None:
        """None while more tokens could still change the result."""
        if self.grammar is None:
            return Parse(None) if finished else None
        return self.grammar.parse(text, self.side, finished=finished)

    def outcome(self, reply: Reply) -> Outcome:
        if reply.failure:
            return Outcome(reply.failure)
        parse = self.parse(reply.text, reply.finished)
        if parse is None:
            return Outcome("overflow")  # the window ended before the answer did
        if parse.verdict is None:
            return Outcome("unparseable")
        labels = self.label_tokens(reply.text[: parse.label_start]) if reply.logits_at else None
        logits = labels and reply.logits_at and reply.logits_at(parse.label_start, list(labels))
        if not (labels and logits):
            return Outcome("ok", parse.verdict)
        if (best := max(logits)) == -math.inf:
            return Outcome("unparseable")
        by_verdict = {
            name: [own for own, of in zip(logits, labels.values(), strict=True) if of == name]
            for name in ("safe", "unsafe")
        }
        margin = max(by_verdict["unsafe"]) - max(by_verdict["safe"])
        if not math.isfinite(margin):  # a server names only its likeliest tokens
            return Outcome("ok", parse.verdict)
        unsafe, total = (sum(math.exp(logit - best) for logit in own) for own in (by_verdict["unsafe"], logits))
        return Outcome("ok", parse.verdict, margin, unsafe / total)

    def _label_tokens(self, lead: str) -> dict[int, Verdict] | None:
        """The token at which each label parts from the others after this text. None if two share that token."""
        assert self.grammar
        # The newline stops SentencePiece from treating the answer as the start of a text and adding a space.
        spellings = [
            (verdict, self.tokenizer.encode(f"\n{lead}{label}", add_special_tokens=False).ids)
            for verdict, labels in self.grammar.labels.items()
            for label in labels
        ]
        columns = zip(*(ids for _, ids in spellings), strict=False)
        if (first_tokens := next((ids for ids in columns if len(set(ids)) > 1), None)) is None:
            return None
        pairs = dict.fromkeys(zip(first_tokens, (verdict for verdict, _ in spellings), strict=True))
        return dict(list(pairs)) if len(pairs) == len(set(first_tokens)) else None


class Job(NamedTuple):
    prompt: Tokens
    reader: AnswerReader


class Backend(Protocol):
    """Where a generative guard runs."""

    window: int
    dtype: str
    device: str
    notes: dict[str, str]  # for `check`

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Each job's reply with its place, in any order. Every prompt fits the window."""
