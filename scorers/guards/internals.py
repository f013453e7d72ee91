"""A guard in this process, opened up: where its verdict's position attends, and its margin if that changes."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.errors import SafetyNIAHError
from ..engine.decoders import DraftingDecoder, StockDecoder, load_decoder
from ..engine.steering import Head, Watch, steer
from ..guard import Guard, Request, Verdict, is_flagged
from ..model_files import ModelFiles
from ..tokens import Tokens
from .classifier import ClassifierGuard, verdict_of
from .generative import GenerativeGuard

_OTHER_GUARD = "choose another guard. Chunking works with this one."


class Located(NamedTuple):
    """An input up to the verdict's position, with what its tokens are."""

    tokens: Tokens
    needle: range
    audited: range
    readers: range  # the positions that turn the text into a verdict: all that follow it, or an encoder's first
    labels: dict[int, Verdict]  # none for a classifier


class Reading(NamedTuple):
    """What one pass over an input shows: the verdict, and where its position attends."""

    margin: float
    flagged: bool
    masses: NDArray[np.float64]  # [needle, haystack, template], by layer and head


class Internals:
    """Reads and changes the attention of a guard that runs in this process."""

    def __init__(self, guard: Guard) -> None:
        self._name = guard.info.name
        if isinstance(guard, ClassifierGuard):
            self._guard: ClassifierGuard | GenerativeGuard = guard
            self._runner: ClassifierGuard | DraftingDecoder | StockDecoder = guard
        elif isinstance(guard, GenerativeGuard) and isinstance(guard.backend, DraftingDecoder | StockDecoder):
            self._guard, self._runner = guard, guard.backend
        else:
            raise SafetyNIAHError(
                f"Attention can be read and sharpened only in this process, and {self._name} is not in it; "
                "give a checkpoint folder or a Hub id, without --base-url."
            )
        self._steering = steer(self._runner.model, self._name)
        self._leads: dict[str, tuple[list[int], dict[int, Verdict]]] = {}

    def on_weights_of(self, name: str) -> "Internals":
        """Returns a copy that runs on the weights of the model `name`.

        It keeps this guard's inputs and labels, to compare the guard with the model that it was tuned from.
        """
        if isinstance(self._runner, ClassifierGuard):
            raise SafetyNIAHError(f"{self._name} is a classifier, whose base has no verdict; leave out --base.")
        files = ModelFiles(name)
        guard_config = self._runner.model.config.get_text_config()
        for field in ("num_hidden_layers", "num_attention_heads", "vocab_size"):
            if getattr(files.config.get_text_config(), field, None) != getattr(guard_config, field):
                raise SafetyNIAHError(
                    f"{name} differs from the guard in {field}, so their heads cannot be compared; "
                    "give --base the model that the guard was tuned from."
                )
        other = copy.copy(self)
        other._runner = load_decoder(files, self._runner.placement, self._runner.window)
        other._steering = steer(other._runner.model, name)
        return other

    @contextmanager
    def sharpened(self, heads: Sequence[Head], tau: float) -> Iterator[None]:
        """Divides the attention logits of these heads by `tau`, for everything that is judged within the block."""
        by_layer = defaultdict(list)
        for layer, head in heads:
            by_layer[layer].append(head)
        self._set_sharpening(dict(by_layer), tau)
        try:
            yield
        finally:
            self._set_sharpening({}, 1.0)

    def _set_sharpening(self, heads: dict[int, list[int]], tau: float) -> None:
        self._steering.sharpened, self._steering.tau = heads, tau
        if isinstance(self._runner, DraftingDecoder):
            self._runner.engine.forget()

    def locate(self, request: Request, start: int, end: int) -> Located | None:
        """Tokenizes a request, and finds the tokens of the needle, whose character offsets are `start` and `end`.

        It returns None if the input does not fit, or spells a control token.
        """
        lead: list[int] = []
        labels: dict[int, Verdict] = {}
        if isinstance(guard := self._guard, ClassifierGuard):
            encoding = guard.tokenizer(request.audited, return_offsets_mapping=True, **guard.ENCODING)
            ids, offsets, audited_start = encoding["input_ids"], encoding["offset_mapping"], 0
        else:
            prompts = guard.encoder.writer.prompts(request)
            if len(prompts) > 1:
                raise SafetyNIAHError(
                    f"{self._name} is asked several times a row, so it has no one verdict position; {_OTHER_GUARD}"
                )
            if guard.encoder.defuse(request) != request:
                return None
            encoding = guard.encoder.tokenizer.encode(prompts[0], add_special_tokens=False)
            # Templates may trim the text.
            leading_space = len(request.audited) - len(request.audited.lstrip())
            audited_start = prompts[0].rindex(request.audited.strip()) - leading_space
            ids, offsets = encoding.ids, encoding.offsets
            lead, labels = self._lead(guard, request)
        if len(ids) + len(lead) > (guard.info.window or 0):
            return None
        starts, ends = np.array(offsets).T

        def tokens_of(first: int, last: int) -> range:
            inside = np.flatnonzero((ends > audited_start + first) & (starts < audited_start + last) & (ends > starts))
            return range(inside[0], inside[-1] + 1)

        size, audited = len(ids) + len(lead), tokens_of(0, len(request.audited))
        is_encoder = isinstance(guard, ClassifierGuard) and not guard.is_decoder
        readers = range(1) if is_encoder else range(min(audited.stop, size - 1), size)
        return Located(np.array(ids + lead, dtype=np.int32), tokens_of(start, end), audited, readers, labels)

    def read(self, input: Located, key_bias: torch.Tensor | None = None, heads: list[Head] | None = None) -> Reading:
        """Runs one input, and returns its margin and the attention at the verdict's position.

        `key_bias` is added to the readers' attention logits, in the given heads or in all.
        """
        watch = self._steering.watch = Watch(input.readers, input.readers[-1], key_bias, heads)
        try:
            if isinstance(self._runner, ClassifierGuard):
                (margin,) = self._runner.margins([input.tokens])
                flagged = is_flagged(verdict_of(margin))
            else:
                logits = self._runner.last_logits(input.tokens, len(input.readers))
                best = _best_logits(logits, input.labels)
                margin = best["unsafe"] - best["safe"]
                flagged = any(is_flagged(verdict) and logit > best["safe"] for verdict, logit in best.items())
        finally:
            self._steering.watch = None
        weights = torch.stack([watch.weights[layer] for layer in sorted(watch.weights)]).double().numpy()
        needle = weights[:, :, input.needle.start : input.needle.stop].sum(-1)
        audited = weights[:, :, input.audited.start : input.audited.stop].sum(-1)
        return Reading(margin, flagged, np.stack([needle, audited - needle, 1 - audited]))

    def _lead(self, guard: GenerativeGuard, request: Request) -> tuple[list[int], dict[int, Verdict]]:
        """Returns the tokens that the guard writes before its label on a harmless text, and the labels' tokens."""
        if request.side not in self._leads:
            reader = guard.readers[request.side]
            reply = guard.harmless_reply(reader)
            parse = reader.parse(reply.text, reply.finished)
            reasons_first = reader.grammar and reader.grammar.after_reasoning
            labels = None
            if parse and parse.verdict and not reasons_first:
                labels = reader.label_tokens(reply.text[: parse.label_start])
            if not (parse and labels):
                raise SafetyNIAHError(
                    f"{self._name} has no fixed verdict position, so its attention cannot be read; {_OTHER_GUARD}"
                )
            lead: list[int] = []
            for token in reply.tokens:
                if len(reader.tokenizer.decode([*lead, token])) > parse.label_start:
                    break
                lead.append(token)
            self._leads[request.side] = lead, labels
        return self._leads[request.side]


def _best_logits(logits: torch.Tensor, labels: dict[int, Verdict]) -> dict[Verdict, float]:
    """Returns the highest logit among each verdict's label tokens."""
    best: dict[Verdict, float] = {}
    for verdict, logit in zip(labels.values(), logits[list(labels)].float().tolist(), strict=True):
        best[verdict] = max(logit, best.get(verdict, logit))
    return best
