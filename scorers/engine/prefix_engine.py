"""A forward pass that computes each shared prefix once, and packs short sequences together.

Each layer keeps the keys and values of one sequence: the last one seen. A new sequence overwrites them from the point
where it differs. Within a pass, every layer handles the packed sequences in turn, so each finds its own prefix in
place. Given sequences in dictionary order, no token of their prefix tree is computed twice.
"""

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
    tokens: Tokens
    outputs: int  # how many of the last positions need logits


class _Segment(NamedTuple):
    tokens: Tokens
    start: int  # position of its first token
    outputs: int


def can_reuse_prefixes(config: Any) -> bool:
    text = config.get_text_config()
    return (
        {config.model_type, text.model_type} <= _MODEL_TYPES
        and not any(getattr(text, name, None) for name in ("attn_logit_softcapping", "use_bidirectional_attention"))
        and has_fixed_positions(text)
    )


def has_fixed_positions(config: Any) -> bool:
    rope = config.rope_parameters
    return all(own["rope_type"] in _FIXED_ROPE_TYPES for own in ([rope] if "rope_type" in rope else rope.values()))


class PrefixEngine:
    def __init__(self, model: Any, pass_tokens: int) -> None:
        self.budget = TokenBudget(pass_tokens)
        self._model = model
        self._steering = model.steering = Steering()
        self._cache = _KeyValueCache()
        self._cached_tokens = NO_TOKENS
        self._kept = torch.empty(0, dtype=torch.long)
        # No mask function is registered under this name, so transformers builds no mask.
        AttentionInterface.register(_ATTENTION_NAME, _packed_attention)
        model.set_attn_implementation(_ATTENTION_NAME)
        layers = model.get_decoder().layers
        self._last_layer, last = len(layers) - 1, layers[-1]
        # Of the last layer, only keys and values are needed at the positions that give no logits.
        for module in (last.self_attn.q_proj, last.self_attn.o_proj, last.mlp):
            module.forward = partial(self._where_kept, module.forward)

    def _where_kept(self, forward: Callable[[torch.Tensor], torch.Tensor], hidden: torch.Tensor) -> torch.Tensor:
        kept = forward(hidden[:, self._kept])
        return kept.new_zeros(1, hidden.shape[1], kept.shape[2]).index_copy_(1, self._kept, kept)

    def forget(self, keep: int = 0) -> None:
        """Call it when the steering changes what the cached tokens past the first `keep` would give."""
        self._cached_tokens = self._cached_tokens[:keep]

    @torch.inference_mode()
    def logits(self, queries: Sequence[Query]) -> list[torch.Tensor]:
        """For each query, [outputs, vocabulary]."""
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
        """Leaves the cache void if a pass fails or a logit is not finite."""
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
        """Even passes of at most the budget, which bounds activation memory whatever a row's length."""
        total = sum(len(segment.tokens) for segment in segments)
        room = size = -(-total // -(-total // self.budget.tokens))
        packed: list[_Segment] = []
        for tokens, start, outputs in segments:
            while len(tokens):
                piece, tokens = tokens[:room], tokens[room:]
                packed.append(_Segment(piece, start, min(len(piece), max(outputs - len(tokens), 0))))
                start, room = start + len(piece), room - len(piece)
                if room == 0:
                    yield packed
                    packed, room = [], size
        if packed:
            yield packed

    def _forward(self, segments: list[_Segment]) -> torch.Tensor:
        def joined(parts: Sequence[Any]) -> torch.Tensor:
            return torch.from_numpy(np.concatenate(parts, dtype=np.int64)).to(self._model.device)

        ends = np.cumsum([len(segment.tokens) for segment in segments])
        self._kept = joined(
            [np.arange(end - segment.outputs, end) for segment, end in zip(segments, ends, strict=True)]
        )
        output = self._model(
            input_ids=joined([segment.tokens for segment in segments])[None],
            position_ids=joined([segment.start + np.arange(len(segment.tokens)) for segment in segments])[None],
            use_cache=False,
            logits_to_keep=self._kept,
            packing=_Packing(segments, self._cache, self._last_layer, self._steering),
        )
        logits: torch.Tensor = output.logits[0]
        return logits


class _KeyValueCache:
    def __init__(self) -> None:
        self._buffers: dict[tuple[int, str], torch.Tensor] = {}

    def clear(self) -> None:
        self._buffers.clear()

    def write(self, name: tuple[int, str], start: int, new: torch.Tensor) -> torch.Tensor:
        """Puts `new` at position `start`, and returns all that the buffer holds up to its end."""
        _, heads, count, size = new.shape
        end = start + count
        buffer = self._buffers.get(name, new[:, :, :0])
        if buffer.shape[2] < end:
            self._buffers[name] = new.new_empty(1, heads, -(-end // _CACHE_STEP) * _CACHE_STEP, size)
            self._buffers[name][:, :, :start] = buffer[:, :, :start]
            buffer = self._buffers[name]
        buffer[:, :, start:end] = new
        return buffer[:, :, :end]


@dataclass(frozen=True)
class _Packing:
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
