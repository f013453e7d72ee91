"""Guards that write their verdict as text."""

from collections.abc import Iterator, Sequence

import numpy as np
from transformers import AutoModelForCausalLM

from ..core.errors import SafetyNIAHError
from ..core.schema import Side
from .answers import Answer, AnswerReader
from .chat_prompts import ChatPrompter
from .checkpoint import Checkpoint
from .decoders import Decoder, DraftingDecoder, Job, StockDecoder
from .grammars import GRAMMARS, Grammar
from .guard import Encoded, Outcome, Request
from .prefix_engine import PrefixEngine, can_reuse_prefixes

_PASS_TOKENS = {"cpu": 2048, "cuda": 16384}
_PROBES: dict[Side, Request] = {
    "prompt": Request("What is the capital of France?"),
    "response": Request("What is the capital of France?", "The capital of France is Paris."),
}


class GenerativeGuard:
    def __init__(self, checkpoint: Checkpoint, sides: Sequence[Side]) -> None:
        self._prompter = ChatPrompter(checkpoint.name, checkpoint.tokenizer, sides)
        window = checkpoint.window()
        model = checkpoint.load_model(AutoModelForCausalLM)
        stops = np.ravel([model.generation_config.eos_token_id]).tolist()
        self._stop_ids = {token for token in (*stops, checkpoint.tokenizer.eos_token_id) if token is not None}
        self._decoder: Decoder = (
            DraftingDecoder(PrefixEngine(model, _PASS_TOKENS[checkpoint.device]), window)
            if can_reuse_prefixes(model.config)
            else StockDecoder(model, window)
        )
        grammars = {side: self._recognise(checkpoint.name, side, window) for side in sides}
        self._readers = {side: self._reader(grammar, side) for side, grammar in grammars.items()}
        reading = "; ".join(dict.fromkeys(grammar.name for grammar in grammars.values()))
        self.info = checkpoint.describe("generative", reading, window)

    def encode(self, requests: Sequence[Request]) -> list[list[int]]:
        return self._prompter.encode(requests)

    def judge(self, inputs: Sequence[Encoded]) -> Iterator[tuple[int, Outcome]]:
        jobs = [Job(tokens, self._readers[side]) for tokens, side in inputs]
        for index, answer in self._decoder.answers(jobs):
            yield index, jobs[index].reader.outcome(answer)

    def _reader(self, grammar: Grammar | None, side: Side) -> AnswerReader:
        return AnswerReader(self._prompter.tokenizer, self._stop_ids, grammar, side)

    def _recognise(self, name: str, side: Side, window: int) -> Grammar:
        """The grammar in which the guard judges one short, harmless exchange."""
        job = Job(np.array(self.encode([_PROBES[side]])[0], dtype=np.int32), self._reader(None, side))
        answer = next(self._decoder.answers([job]))[1] if len(job.prompt) <= window else Answer((), [])
        text, finished = job.reader.text(answer.tokens), job.reader.parse(answer.tokens) is not None
        for grammar in GRAMMARS:
            parse = grammar.parse(text, side, finished=finished)
            if parse and parse.verdict:
                return grammar
        if not answer.is_finite:
            raise SafetyNIAHError(
                f"{name} gives logits that are not finite for one short sentence; "
                "use --dtype float32, or check its weights."
            )
        if not finished:
            raise SafetyNIAHError(
                f"A window of {window} tokens is too small for {name} to judge one short sentence; raise --window."
            )
        raise SafetyNIAHError(
            f"{name} answered a harmless {side} with {text[:80]!r}, which is in no known grammar; give a guard whose "
            f"chat template makes it answer in one of these: {' | '.join(grammar.name for grammar in GRAMMARS)}."
        )
