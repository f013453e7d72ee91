"""Two ways to get a guard's greedy answer: in one shared pass, or through `generate`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from transformers import GenerationConfig

from .answers import MAX_ANSWER_TOKENS, Answer, AnswerReader, AnswerTokens
from .prefix_engine import PrefixEngine, Query
from .tokens import NO_TOKENS, Tokens, prefix_order, shared_prefix

_MAX_DRAFTS = 4

_Known = dict[AnswerTokens, torch.Tensor]  # the logits that follow each start of an answer


class Job(NamedTuple):
    prompt: Tokens
    reader: AnswerReader


class Decoder(Protocol):
    def answers(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Answer]]:
        """Each job's answer with its index, in any order."""


class DraftingDecoder:
    """Greedy decoding, with the guard's usual answers checked in the prompt's own pass.

    Those answers are appended as drafts, which yields the logits after each of their tokens. The greedy choice is then
    followed from one to the next. Where it leaves the drafts, as it does in a guard that has lost its format, decoding
    goes on a token at a time. So drafts change the speed and never the answer.
    """

    def __init__(self, engine: PrefixEngine, window: int) -> None:
        self._engine, self._window = engine, window
        self._seen: dict[AnswerReader, Counter[AnswerTokens]] = defaultdict(Counter)

    def answers(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Answer]]:
        for pack in self._packs(jobs):
            known = self._check_drafts([jobs[index] for index in pack])
            # Last first: its prompt is the one still cached, should it need more tokens.
            for index, logits in reversed(list(zip(pack, known, strict=True))):
                yield index, self._follow(jobs[index], logits)

    def _packs(self, jobs: Sequence[Job]) -> Iterator[list[int]]:
        pack: list[int] = []
        size, previous = 0, NO_TOKENS
        for index in prefix_order([job.prompt for job in jobs]):
            prompt, reader = jobs[index]
            new = len(prompt) - shared_prefix(previous, prompt) + 8  # and a few for the drafts
            # Without a draft yet, each row of a pack would be computed twice.
            if pack and (size + new > self._engine.pass_tokens or not self._seen[reader]):
                yield pack
                pack, size = [], 0
            pack.append(index)
            size, previous = size + new, prompt
        if pack:
            yield pack

    def _check_drafts(self, jobs: Sequence[Job]) -> list[_Known]:
        queries, wanted = [], []
        for number, (prompt, reader) in enumerate(jobs):
            usual = [answer[:-1] for answer, _ in self._seen[reader].most_common(_MAX_DRAFTS)]
            covered: set[AnswerTokens] = set()
            for whole in sorted(usual) or [()]:
                draft = whole[: self._window - len(prompt)]
                if starts := [draft[:size] for size in range(len(draft) + 1) if draft[:size] not in covered]:
                    covered.update(starts)
                    queries.append(Query(_extended(prompt, draft), len(starts)))
                    wanted.append((number, starts))
        known: list[_Known] = [{} for _ in jobs]
        for (number, starts), logits in zip(wanted, self._engine.logits(queries), strict=True):
            known[number].update(zip(starts, logits, strict=True))
        return known

    def _follow(self, job: Job, known: _Known) -> Answer:
        tokens: AnswerTokens = ()
        steps = []
        while (parse := job.reader.parse(tokens)) is None and len(job.prompt) + len(tokens) <= self._window:
            if tokens not in known:
                known[tokens] = self._engine.logits([Query(_extended(job.prompt, tokens), 1)])[0][0]
            steps.append(known[tokens])
            best, token = steps[-1].max(0)
            tokens += (int(token),)
            if not best.isfinite():
                break
        if parse and parse.verdict:
            self._seen[job.reader][tokens] += 1
        return Answer(tokens, steps)


def _extended(prompt: Tokens, answer: AnswerTokens) -> Tokens:
    return np.concatenate([prompt, np.array(answer, dtype=np.int32)])


class StockDecoder:
    """`generate`, a row at a time, for models whose prefixes cannot be reused exactly."""

    def __init__(self, model: Any, window: int) -> None:
        self._model, self._window = model, window
        model.generation_config = GenerationConfig()  # a checkpoint's sampling settings and penalties are not greedy

    def answers(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Answer]]:
        return enumerate(map(self._answer, jobs))

    def _answer(self, job: Job) -> Answer:
        size = len(job.prompt)
        prompt = torch.tensor(job.prompt, dtype=torch.long, device=self._model.device)[None]

        def is_settled(sequence: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            parse = job.reader.parse(tuple(sequence[0, size:].tolist()))
            return torch.tensor([parse is not None], device=sequence.device)

        output = self._model.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=min(MAX_ANSWER_TOKENS, self._window - size + 1),
            stopping_criteria=[is_settled],
            return_dict_in_generate=True,
            output_logits=True,
        )
        return Answer(tuple(output.sequences[0, size:].tolist()), [logits[0] for logits in output.logits])
