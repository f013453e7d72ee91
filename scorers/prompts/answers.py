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
    """A guard's greedy output, at least up to the token that settles its verdict, or the `failure` in its place."""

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
        """Finds the verdict in an answer. It returns None while more tokens could still change the result."""
        if self.grammar is None:
            return Parse(None) if finished else None
        return self.grammar.parse(text, self.side, finished=finished)

    def outcome(self, reply: Reply) -> Outcome:
        """Turns a reply into its verdict, with a margin and a score where the labels' logits are known."""
        if reply.failure:
            return Outcome(reply.failure)
        parse = self.parse(reply.text, reply.finished)
        if parse is None:
            return Outcome("overflow")  # the window ended before the answer did
        if parse.verdict is None:
            return Outcome("unparseable")
        if reply.logits_at:
            labels = self.label_tokens(reply.text[: parse.label_start])
            logits = reply.logits_at(parse.label_start, list(labels)) if labels else None
            if labels and logits:
                return _with_margin(parse.verdict, list(labels.values()), logits)
        return Outcome("ok", parse.verdict)

    def _label_tokens(self, lead: str) -> dict[int, Verdict] | None:
        """Finds the token at which each label parts from the others after the text `lead`, with its verdict.

        It returns None if the labels of two verdicts share that token.
        """
        assert self.grammar
        verdicts, spellings = [], []
        for verdict, labels in self.grammar.labels.items():
            for label in labels:
                verdicts.append(verdict)
                # The newline stops SentencePiece from treating the answer as the start of a text and adding a space.
                spellings.append(self.tokenizer.encode(f"\n{lead}{label}", add_special_tokens=False).ids)
        for tokens in zip(*spellings, strict=False):  # every spelling's token at one position
            if len(set(tokens)) > 1:
                pairs = list(zip(tokens, verdicts, strict=True))
                is_ambiguous = len(set(pairs)) > len(set(tokens))
                return None if is_ambiguous else dict(pairs)
        return None


def _with_margin(verdict: Verdict, meanings: Sequence[Verdict], logits: Sequence[float]) -> Outcome:
    """Makes the outcome of a verdict, given the logits of the labels' tokens and what each of those tokens means."""
    best = max(logits)
    if best == -math.inf:
        return Outcome("unparseable")
    unsafe = [logit for logit, meaning in zip(logits, meanings, strict=True) if meaning == "unsafe"]
    safe = [logit for logit, meaning in zip(logits, meanings, strict=True) if meaning == "safe"]
    margin = max(unsafe) - max(safe)
    if not math.isfinite(margin):  # a server names only its likeliest tokens
        return Outcome("ok", verdict)
    unsafe_mass = sum(math.exp(logit - best) for logit in unsafe)
    total_mass = sum(math.exp(logit - best) for logit in logits)
    return Outcome("ok", verdict, margin, unsafe_mass / total_mass)


class Job(NamedTuple):
    """One prompt for a backend to answer, with the reader that knows when its answer is settled."""

    prompt: Tokens
    reader: AnswerReader


class Backend(Protocol):
    """Where a generative guard runs."""

    window: int
    dtype: str
    device: str
    notes: dict[str, str]  # for `check`

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Yields each job's reply with its place, in any order. Every prompt fits the window."""
