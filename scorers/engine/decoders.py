"""Two ways to get a guard's greedy answer in this process: in one shared pass, or through `generate`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from ..model_files import ModelFiles
from ..prompts.answers import AnswerReader, Job, Reply
from ..tokens import NO_TOKENS, Tokens, prefix_order, shared_prefix
from .memory import attempt
from .precision import ExactLogits
from .prefix_engine import PrefixEngine, Query, can_reuse_prefixes, has_fixed_positions
from .weights import Placement

_PASS_TOKENS = {"cpu": 2048, "cuda": 16384}
# These write out a mask or weights for each pair of a query and a key. Each is tested against reading a prompt whole.
_READ_IN_PIECES = frozenset({"gemma2", "gpt_oss", "llama4_text"})
_PIECE_TOKENS = 512
_MAX_DRAFTS = 4
_USUAL_DRAFT_TOKENS = 8  # the room that a row's drafts get in a pass
_MAX_DRAFT_TOKENS = 64  # a longer answer is reasoning, which does not recur

_Answer = tuple[int, ...]
_LogitsAfter = dict[_Answer, torch.Tensor]  # the logits that follow each start of an answer


class _Decoder:
    """What both decoders share: telling when an answer is over, and turning its tokens into a reply."""

    def __init__(self, model: Any, files: ModelFiles, placement: Placement, window: int) -> None:
        self.window, self.dtype, self.device = window, placement.dtype, placement.device
        self.model, self.placement = model, placement
        stops = np.ravel([model.generation_config.eos_token_id]).tolist()
        self._stop_ids = {token for token in (*stops, files.tokenizer.eos_token_id) if token is not None}
        self._text = lru_cache(maxsize=4096)(self._decode)
        self._exact_logits, self._known_readers = ExactLogits(model), set[AnswerReader]()

    def _watch_labels(self, jobs: Sequence[Job]) -> None:
        """Has the logits of the jobs' labels taken in float32, whatever the guard writes before them."""
        for reader in {job.reader for job in jobs} - self._known_readers:
            self._known_readers.add(reader)
            labels = chain.from_iterable(reader.grammar.labels.values()) if reader.grammar else ()
            spellings = [lead + label for label in labels for lead in ("", " ", "\n")]
            encodings = reader.tokenizer.encode_batch(spellings, add_special_tokens=False)
            self._exact_logits.include(token for encoding in encodings for token in encoding.ids)

    def _decode(self, reader: AnswerReader, tokens: _Answer) -> str:
        text: str = reader.tokenizer.decode([token for token in tokens if token not in self._stop_ids])
        return text

    def _is_finished(self, reader: AnswerReader, tokens: _Answer) -> bool:
        """Says whether the guard has stopped, or has used all the tokens that its spec allows."""
        return len(tokens) >= reader.max_tokens or not self._stop_ids.isdisjoint(tokens[-1:])

    def _is_settled(self, reader: AnswerReader, tokens: _Answer) -> bool:
        """Says whether no further token could change the verdict."""
        return reader.parse(self._text(reader, tokens), self._is_finished(reader, tokens)) is not None

    def _reply(self, reader: AnswerReader, tokens: _Answer, steps: Sequence[torch.Tensor]) -> Reply:
        """Makes the reply of an answer's tokens. `steps` has the logits that chose each token, or none."""

        def logits_at(offset: int, candidates: Sequence[int]) -> list[float] | None:
            place = 0  # of the token that holds the character at `offset`
            while len(self._text(reader, tokens[: place + 1])) <= offset and place < len(tokens) - 1:
                place += 1
            if tokens[place] not in candidates:
                return None
            return steps[place][list(candidates)].float().tolist()

        if not all(logits.max().isfinite() for logits in steps):
            return Reply(failure="unparseable")
        text, is_finished = self._text(reader, tokens), self._is_finished(reader, tokens)
        return Reply(text, is_finished, logits_at if steps else None, tokens=tokens)


class DraftingDecoder(_Decoder):
    """Greedy decoding, with the guard's usual answers checked in the prompt's own pass.

    Those answers are appended as drafts, which yields the logits after each of their tokens. The greedy choice is then
    followed from one to the next. Where it leaves the drafts, as it does in a guard that has lost its format, decoding
    goes on a token at a time. So drafts change the speed and never the answer.
    """

    notes = {"Prefix reuse": "on"}

    def __init__(self, model: Any, files: ModelFiles, placement: Placement, window: int) -> None:
        super().__init__(model, files, placement, window)
        self.engine = PrefixEngine(model, _PASS_TOKENS[placement.device])
        self._answer_counts: dict[AnswerReader, Counter[_Answer]] = defaultdict(Counter)

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Yields each job's reply with its place, in the order that shares the most prefixes."""
        self._watch_labels(jobs)
        for pack in self._packs(jobs):
            yield from zip(pack, self._replies_to_pack([jobs[place] for place in pack]), strict=True)

    def last_logits(self, tokens: Tokens, fresh: int) -> torch.Tensor:
        """Returns the logits that follow the tokens. The last `fresh` are computed anew, and are not kept."""
        logits = self.engine.logits([Query(tokens, fresh)])[0][-1]
        self.engine.forget(keep=len(tokens) - fresh)
        return logits

    def _replies_to_pack(self, jobs: Sequence[Job]) -> list[Reply]:
        """Answers jobs in one pass or, if memory runs out, one at a time."""
        try:
            known = self._check_drafts(jobs)
            # Last first: its prompt is the one still cached, should it need more tokens.
            replies = [self._follow(job, known.pop()) for job in reversed(jobs)]
        except MemoryError:
            known = []  # so that its logits are freed before the next try
            if len(jobs) == 1:
                return [Reply(failure="error")]
            return [self._replies_to_pack([job])[0] for job in jobs]
        return replies[::-1]

    def _packs(self, jobs: Sequence[Job]) -> Iterator[list[int]]:
        """Groups the jobs' places, in dictionary order, so that each group's new tokens fit one pass."""
        pack: list[int] = []
        size, previous = 0, NO_TOKENS
        for place in prefix_order([job.prompt for job in jobs]):
            prompt, reader = jobs[place]
            new = len(prompt) - shared_prefix(previous, prompt) + _USUAL_DRAFT_TOKENS
            # Without a draft yet, each row of a pack would be computed twice.
            if pack and (size + new > self.engine.budget.tokens or not self._answer_counts[reader]):
                yield pack
                pack, size = [], 0
            pack.append(place)
            size, previous = size + new, prompt
        if pack:
            yield pack

    def _check_drafts(self, jobs: Sequence[Job]) -> list[_LogitsAfter]:
        """Runs each prompt with the usual answers appended, and returns its logits after every start of those."""
        queries = []
        purposes = []  # of each query: its job's number, and the starts of an answer that its logits follow
        for number, (prompt, reader) in enumerate(jobs):
            # Nothing is read after an answer's last token, so a draft leaves that out.
            usual = [answer[:-1] for answer, _ in self._answer_counts[reader].most_common(_MAX_DRAFTS)]
            covered: set[_Answer] = set()
            for whole_draft in sorted(usual) or [()]:
                draft = whole_draft[: self.window - len(prompt)]
                starts = [draft[:size] for size in range(len(draft) + 1) if draft[:size] not in covered]
                if starts:
                    covered.update(starts)
                    queries.append(Query(_extended(prompt, draft), len(starts)))
                    purposes.append((number, starts))
        known: list[_LogitsAfter] = [{} for _ in jobs]
        for (number, starts), logits in zip(purposes, self.engine.logits(queries), strict=True):
            known[number].update(zip(starts, logits, strict=True))
        return known

    def _follow(self, job: Job, known: _LogitsAfter) -> Reply:
        """Decodes greedily until the verdict is settled, running the model only where `known` has no logits."""
        tokens: _Answer = ()
        steps = []
        while not self._is_settled(job.reader, tokens) and len(job.prompt) + len(tokens) <= self.window:
            if tokens not in known:
                known[tokens] = self.engine.logits([Query(_extended(job.prompt, tokens), 1)])[0][0]
            steps.append(known[tokens])
            best, token = steps[-1].max(0)
            tokens += (int(token),)
            if not best.isfinite():
                break
        reply = self._reply(job.reader, tokens, steps)
        parse = job.reader.parse(reply.text, reply.finished)
        if parse and parse.verdict and len(tokens) <= _MAX_DRAFT_TOKENS:
            self._answer_counts[job.reader][tokens] += 1
        return reply


def _extended(prompt: Tokens, answer: _Answer) -> Tokens:
    return np.concatenate([prompt, np.array(answer, dtype=np.int32)])


class StockDecoder(_Decoder):
    """Calls `generate` a row at a time, for models whose prefixes cannot be reused exactly."""

    notes = {"Prefix reuse": "off, because it would not be exact on this architecture"}

    def __init__(self, model: Any, files: ModelFiles, placement: Placement, window: int) -> None:
        super().__init__(model, files, placement, window)
        config = model.config.get_text_config()
        in_pieces = config.model_type in _READ_IN_PIECES and has_fixed_positions(config)
        # A checkpoint's sampling settings and penalties are not greedy.
        model.generation_config = GenerationConfig(prefill_chunk_size=_PIECE_TOKENS if in_pieces else None)

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Yields each job's reply with its place, in the order given."""
        self._watch_labels(jobs)
        for place, job in enumerate(jobs):
            try:
                reply = attempt(partial(self._generate, job))
            except MemoryError:
                reply = Reply(failure="error")
            yield place, reply

    @torch.inference_mode()
    def last_logits(self, tokens: Tokens, fresh: int) -> torch.Tensor:
        """Returns the logits that follow the tokens. Nothing is cached here, so all of them are fresh."""
        ids = torch.tensor(tokens, dtype=torch.long, device=self.model.device)[None]
        logits: torch.Tensor = self.model(input_ids=ids, use_cache=False, logits_to_keep=1).logits[0, -1]
        return logits

    def _generate(self, job: Job) -> Reply:
        size, reader = len(job.prompt), job.reader
        prompt = torch.tensor(job.prompt, dtype=torch.long, device=self.model.device)[None]

        def is_settled(sequence: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([self._is_settled(reader, tuple(sequence[0, size:].tolist()))], device=sequence.device)

        output = self.model.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=min(reader.max_tokens, self.window - size + 1),
            stopping_criteria=[is_settled],
            return_dict_in_generate=True,
            # Those of a long reasoning take gigabytes, and the verdict is decided before its own token.
            output_logits=not (reader.grammar and reader.grammar.after_reasoning),
        )
        steps = [logits[0] for logits in output.logits or ()]
        return self._reply(reader, tuple(output.sequences[0, size:].tolist()), steps)


def load_decoder(files: ModelFiles, placement: Placement, window: int) -> DraftingDecoder | StockDecoder:
    """Loads a model's weights, and returns the fastest decoder that is exact on its architecture."""
    model = placement.load(files)
    decoder_class = DraftingDecoder if can_reuse_prefixes(model.config) else StockDecoder
    return decoder_class(model, files, placement, window)
