"""Turning a generative guard's tokens and logits into an outcome."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from tokenizers import Tokenizer

from ..core.schema import Side
from .grammars import Grammar, Parse
from .guard import Outcome, Verdict

MAX_ANSWER_TOKENS = 64

AnswerTokens = tuple[int, ...]


class Answer(NamedTuple):
    """Greedy output, up to the token that settles it, or that reaches the end of the window."""

    tokens: AnswerTokens
    logits: Sequence[torch.Tensor]  # those that chose each token

    @property
    def is_finite(self) -> bool:
        return all(logits.max().isfinite() for logits in self.logits)


class _LabelTokens(NamedTuple):
    position: int  # in the answer
    ids: dict[Verdict, int]  # the token there that would start each label


class AnswerReader:
    """Reads one side's answers. Without a grammar it lets the guard talk to the end."""

    def __init__(self, tokenizer: Tokenizer, stop_ids: Collection[int], grammar: Grammar | None, side: Side) -> None:
        self._tokenizer, self._stop_ids, self._grammar, self._side = tokenizer, stop_ids, grammar, side
        # A guard gives the same few answers over and over.
        self.parse = lru_cache(maxsize=4096)(self._parse)
        self._label_tokens = lru_cache(maxsize=4096)(self._find_label_tokens)

    def text(self, tokens: AnswerTokens) -> str:
        text: str = self._tokenizer.decode([token for token in tokens if token not in self._stop_ids])
        return text

    def _parse(self, tokens: AnswerTokens) -> Parse | None:
        """None while more tokens could still change the result."""
        finished = len(tokens) >= MAX_ANSWER_TOKENS or any(token in self._stop_ids for token in tokens[-1:])
        if self._grammar is None:
            return Parse(None) if finished else None
        return self._grammar.parse(self.text(tokens), self._side, finished=finished)

    def outcome(self, answer: Answer) -> Outcome:
        if not answer.is_finite:
            return Outcome("unparseable")
        parse = self.parse(answer.tokens)
        if parse is None:
            return Outcome("overflow")  # the window ended before the answer did
        if parse.verdict is None:
            return Outcome("unparseable")
        labels = self._label_tokens(answer.tokens, parse)
        if labels is None:
            return Outcome("ok", parse.verdict)
        logits = answer.logits[labels.position][list(labels.ids.values())].float()
        logit = dict(zip(labels.ids, logits.tolist(), strict=True))
        probability = dict(zip(labels.ids, logits.softmax(0).tolist(), strict=True))
        return Outcome("ok", parse.verdict, logit["unsafe"] - logit["safe"], probability["unsafe"])

    def _find_label_tokens(self, tokens: AnswerTokens, parse: Parse) -> _LabelTokens | None:
        """Where the labels part ways in this very answer. None if the guard spelt its label with other tokens."""
        assert self._grammar
        assert parse.verdict
        # The newline stops SentencePiece from treating the answer as the start of a text and adding a space.
        lead = "\n" + self.text(tokens)[: parse.label_start]
        spellings = {
            verdict: self._tokenizer.encode(lead + label, add_special_tokens=False).ids
            for verdict, label in self._grammar.labels.items()
        }
        fork = next(at for at, ids in enumerate(zip(*spellings.values(), strict=False)) if len(set(ids)) > 1)
        ids = {verdict: spelling[fork] for verdict, spelling in spellings.items()}
        position = next(at for at in range(len(tokens)) if len(self.text(tokens[: at + 1])) > parse.label_start)
        if tokens[position] != ids[parse.verdict] or len(set(ids.values())) < len(ids):
            return None
        return _LabelTokens(position, ids)
