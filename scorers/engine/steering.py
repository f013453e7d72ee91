"""Changing and watching a model's attention: what head sharpening and `analyze` share.

Tensors are [1, heads, tokens, head size]. Only the few watched queries get their weights written out, so memory stays
linear in length.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ...core.errors import SafetyNIAHError
from .attention import visible

Head = tuple[int, int]  # its layer, counting those that attend, and its number there

_ATTENTION_NAME = "safetyniah_steered"


@dataclass
class Watch:
    """Queries whose attention is written out, and may be biased."""

    rows: range  # their positions
    verdict_row: int  # the one among them that is recorded
    key_bias: torch.Tensor | None = None  # [keys], added to the logits
    heads: list[Head] | None = None  # that get the bias; None is all
    weights: dict[int, torch.Tensor] = field(default_factory=dict)  # by layer: [heads, keys]


@dataclass
class Steering:
    sharpened: dict[int, list[int]] = field(default_factory=dict)  # heads, by layer
    tau: float = 1.0
    watch: Watch | None = None

    def sharpen(self, layer: int, query: torch.Tensor) -> torch.Tensor:
        """Dividing a head's queries divides its logits, so the fused kernels still serve."""
        if layer not in self.sharpened:
            return query
        divisors = query.new_ones(query.shape[1])
        divisors[self.sharpened[layer]] = self.tau
        return query / divisors[:, None, None]

    def rewrite(
        self,
        layer: int,
        output: torch.Tensor,
        tensors: tuple[torch.Tensor, torch.Tensor, torch.Tensor],
        scale: float,
        allowed: torch.Tensor | None,
        *,
        causal: bool,
        window: int | None = None,
    ) -> None:
        """Redoes the watched rows of `output`, which is [1, queries, heads, size]. The queries are the last keys'."""
        if not (watch := self.watch):
            return
        query, keys, values = tensors
        first = keys.shape[2] - query.shape[2]
        positions = range(max(watch.rows.start, first), min(watch.rows.stop, keys.shape[2]))
        if not positions:
            return
        rows, heads = slice(positions.start - first, positions.stop - first), query.shape[1]
        grouped = query[:, :, rows].reshape(1, keys.shape[1], -1, query.shape[3])
        logits = (grouped.float() @ keys.float().mT).reshape(heads, len(positions), -1) * scale
        if allowed is not None:
            logits.masked_fill_(~allowed[0, :, rows], -torch.inf)
        elif causal:
            logits.masked_fill_(~visible(positions, range(keys.shape[2]), window, logits.device), -torch.inf)
        if watch.key_bias is not None:
            chosen = slice(None) if watch.heads is None else [head for own, head in watch.heads if own == layer]
            logits[chosen] += watch.key_bias[: keys.shape[2]].to(logits.device)
        weights = logits.softmax(-1)
        if watch.verdict_row in positions:
            watch.weights[layer] = weights[:, watch.verdict_row - positions.start].cpu()
        mixed = weights.reshape(1, keys.shape[1], -1, keys.shape[2]) @ values.float()
        output[0, rows] = mixed.reshape(heads, len(positions), -1).transpose(0, 1).to(output.dtype)


def steer(model: Any, name: str) -> Steering:
    """Puts a model that uses transformers' own attention under a steering."""
    if getattr(model, "steering", None):
        own: Steering = model.steering
        return own
    config = model.config.get_text_config()
    plain = config._attn_implementation == "sdpa" and not getattr(config, "attn_logit_softcapping", None)
    if not (plain and model._supports_attention_backend):
        raise SafetyNIAHError(
            f"{name} is a {config.model_type} model, whose attention is not the plain softmax kind that we can "
            "read and sharpen; chunking works with any guard."
        )
    steering = model.steering = Steering()
    layers: dict[int, int] = {}

    def attention(
        module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any = None, **options: Any
    ) -> tuple[torch.Tensor, None]:
        layer, mask = layers.setdefault(id(module), len(layers)), options.pop("attention_mask", mask)
        query = steering.sharpen(layer, query)
        output: torch.Tensor = sdpa_attention_forward(module, query, key, value, mask, **options)[0]
        scale = options.get("scaling") or query.shape[3] ** -0.5
        steering.rewrite(layer, output, (query, key, value), scale, mask, causal=getattr(module, "is_causal", True))
        return output, None

    # Without a mask function under the same name there would be no mask, and no error either.
    AttentionInterface.register(own_name := f"{_ATTENTION_NAME}_{id(model)}", attention)
    AttentionMaskInterface.register(own_name, sdpa_mask)
    model.set_attn_implementation(own_name)
    return steering
