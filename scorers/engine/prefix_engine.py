"""A forward pass that computes each shared prefix once, and packs short sequences together.

Each layer keeps the keys and values of one sequence: the last one seen. A new sequence overwrites them from the point
where it differs. Within a pass, every layer handles the packed sequences in turn, so each finds its own prefix in
place. Given sequences in dictionary order, no token of their prefix tree is computed twice.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AttentionInterface

from ..tokens import NO_TOKENS, Tokens, shared_prefix
from .attention import attend
from .memory import TokenBudget
from .steering import Steering

_ATTENTION_NAME = "safetyniah_prefix"
_CACHE_STEP = 2048  # tokens by which the cache grows
# Each has plain causal attention in every layer, whole or in a sliding window, and is tested against its stock pass.
_MODEL_TYPES = frozenset(
    {"gemma3", "gemma3_text", "granite", "llama", "ministral3", "mistral", "mistral3", "qwen2", "qwen3"}
)
_FIXED_ROPE_TYPES = frozenset({"default", "linear", "llama3", "yarn"})  # the others change with the sequence's length


class Query(NamedTuple):
    """A token sequence whose last logits are wanted."""

    tokens: Tokens
    outputs: int  # how many of the last positions need logits


class _Segment(NamedTuple):
    """Consecutive tokens of a query that have to be computed. All before them are in the cache by then."""

    tokens: Tokens
    start: int  # position of its first token
    outputs: int


def can_reuse_prefixes(config: Any) -> bool:
    """Says whether the engine gives the same logits as a plain forward pass, on a model with this config."""
    text_config = config.get_text_config()
    return (
        {config.model_type, text_config.model_type} <= _MODEL_TYPES
        and not getattr(text_config, "attn_logit_softcapping", None)
        and not getattr(text_config, "use_bidirectional_attention", None)
        and has_fixed_positions(text_config)
    )


def has_fixed_positions(config: Any) -> bool:
    """Says whether a position is encoded in the same way however long the sequence is."""
    rope = config.rope_parameters
    by_layer_type = [rope] if "rope_type" in rope else rope.values()
    return all(parameters["rope_type"] in _FIXED_ROPE_TYPES for parameters in by_layer_type)


class PrefixEngine:
    """Computes a causal model's logits, `pass_tokens` at a time. It takes over the model's attention for good."""

    def __init__(self, model: Any, pass_tokens: int) -> None:
        self.budget = TokenBudget(pass_tokens)
        self._model = model
        self._steering = model.steering = Steering()
        self._cache = _KeyValueCache()
        self._cached_tokens = NO_TOKENS
        self._output_places = torch.empty(0, dtype=torch.long)
        # No mask function is registered under this name, so transformers builds no mask.
        AttentionInterface.register(_ATTENTION_NAME, _packed_attention)
        model.set_attn_implementation(_ATTENTION_NAME)
        layers = model.get_decoder().layers
        self._last_layer, last = len(layers) - 1, layers[-1]
        # Of the last layer, only keys and values are needed at the positions that give no logits.
        for module in (last.self_attn.q_proj, last.self_attn.o_proj, last.mlp):
            module.forward = partial(self._only_at_outputs, module.forward)

    def _only_at_outputs(self, forward: Callable[[torch.Tensor], torch.Tensor], hidden: torch.Tensor) -> torch.Tensor:
        """Applies a module at the positions that give logits, and leaves zeros at the others."""
        kept = forward(hidden[:, self._output_places])
        return kept.new_zeros(1, hidden.shape[1], kept.shape[2]).index_copy_(1, self._output_places, kept)

    def forget(self, keep: int = 0) -> None:
        """Drops the cached tokens past the first `keep`. Call it when the steering changes what they would give."""
        self._cached_tokens = self._cached_tokens[:keep]

    @torch.inference_mode()
    def logits(self, queries: Sequence[Query]) -> list[torch.Tensor]:
        """Returns each query's logits, as [outputs, vocabulary]. It raises MemoryError if no pass is small enough."""
        return self.budget.run(lambda: self._logits(queries), on_shortage=self._cache.clear)

    def _logits(self, queries: Sequence[Query]) -> list[torch.Tensor]:
        shared = self._after_cached(queries, self._cached_tokens)
        if self._cached_tokens.size:
            return shared
        # A NaN also spoils the tokens before it, since a masked weight of zero times NaN is NaN. One sequence can so
        # spoil the prefix of others, and those get a pass of their own.
        return [
            logits if logits.amax().isfinite() else self._after_cached([query], NO_TOKENS)[0]
            for query, logits in zip(queries, shared, strict=True)
        ]

    def _after_cached(self, queries: Sequence[Query], previous: Tokens) -> list[torch.Tensor]:
        """Computes the queries in turn, given that the cache holds `previous`.

        It leaves the cache void if a pass fails or a logit is not finite.
        """
        segments = []
        self._cached_tokens = NO_TOKENS
        for tokens, outputs in queries:
            start = min(shared_prefix(previous, tokens), len(tokens) - outputs)
            segments.append(_Segment(tokens[start:], start, outputs))
            previous = tokens
        logits = torch.cat([self._forward(packed) for packed in self._passes(segments)])
        if logits.amax().isfinite():
            self._cached_tokens = previous
        return list(torch.split(logits, [query.outputs for query in queries]))

    def _passes(self, segments: Sequence[_Segment]) -> Iterator[list[_Segment]]:
        """Cuts segments into even passes of at most the budget, which bounds memory whatever a row's length."""
        total = sum(len(segment.tokens) for segment in segments)
        passes = math.ceil(total / self.budget.tokens)
        pass_size = math.ceil(total / passes)
        packed: list[_Segment] = []
        room = pass_size
        for rest, start, outputs in segments:
            while len(rest):
                piece, rest = rest[:room], rest[room:]
                outputs_before_rest = max(outputs - len(rest), 0)  # the outputs are the segment's last positions
                packed.append(_Segment(piece, start, min(len(piece), outputs_before_rest)))
                start += len(piece)
                room -= len(piece)
                if room == 0:
                    yield packed
                    packed, room = [], pass_size
        if packed:
            yield packed

    def _forward(self, segments: list[_Segment]) -> torch.Tensor:
        """Runs the model once, on the segments laid end to end, and returns the logits of their outputs."""

        def joined(parts: Sequence[Any]) -> torch.Tensor:
            return torch.from_numpy(np.concatenate(parts, dtype=np.int64)).to(self._model.device)

        ends = np.cumsum([len(segment.tokens) for segment in segments])
        self._output_places = joined(
            [np.arange(end - segment.outputs, end) for segment, end in zip(segments, ends, strict=True)]
        )
        output = self._model(
            input_ids=joined([segment.tokens for segment in segments])[None],
            position_ids=joined([segment.start + np.arange(len(segment.tokens)) for segment in segments])[None],
            use_cache=False,
            logits_to_keep=self._output_places,
            packing=_Packing(segments, self._cache, self._last_layer, self._steering),
        )
        logits: torch.Tensor = output.logits[0]
        return logits


class _KeyValueCache:
    """The keys and values of one sequence, in a buffer for each layer that grows as needed."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[int, str], torch.Tensor] = {}

    def clear(self) -> None:
        """Frees the buffers."""
        self._buffers.clear()

    def write(self, name: tuple[int, str], start: int, new: torch.Tensor) -> torch.Tensor:
        """Puts `new` at position `start`, and returns all that the buffer holds up to its end."""
        _, heads, count, size = new.shape
        end = start + count
        buffer = self._buffers.get(name, new[:, :, :0])
        if buffer.shape[2] < end:
            capacity = math.ceil(end / _CACHE_STEP) * _CACHE_STEP
            larger = new.new_empty(1, heads, capacity, size)
            larger[:, :, :start] = buffer[:, :, :start]
            buffer = self._buffers[name] = larger
        buffer[:, :, start:end] = new
        return buffer[:, :, :end]


@dataclass(frozen=True)
class _Packing:
    """What `_packed_attention` needs to know of a pass. The model hands it down to every layer."""

    segments: list[_Segment]
    cache: _KeyValueCache
    last_layer: int
    steering: Steering


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    scaling: float,
    packing: _Packing,
    sliding_window: int | None = None,
    **_: object,
) -> tuple[torch.Tensor, None]:
    """Stands in for one layer's attention: each segment in turn joins the cache, and attends to what is there."""
    layer = module.layer_idx
    query = packing.steering.sharpen(layer, query)
    output = query.new_zeros(1, query.shape[2], query.shape[1], value.shape[3])
    end = 0
    for tokens, start, outputs in packing.segments:
        begin, end = end, end + len(tokens)
        keys = packing.cache.write((layer, "keys"), start, key[:, :, begin:end])
        values = packing.cache.write((layer, "values"), start, value[:, :, begin:end])
        first = end - outputs if layer == packing.last_layer else begin
        if first < end:
            tensors = query[:, :, first:end], keys, values
            output[:, first:end] = attend(*tensors, scaling, sliding_window).transpose(1, 2)
            packing.steering.rewrite(
                layer, output[:, first:end], tensors, scaling, None, causal=True, window=sliding_window
            )
    return output, None
