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
    """Says which of a model's heads are sharpened, and which queries are watched. Its attention consults this."""

    sharpened: dict[int, list[int]] = field(default_factory=dict)  # heads, by layer
    tau: float = 1.0
    watch: Watch | None = None

    def sharpen(self, layer: int, query: torch.Tensor) -> torch.Tensor:
        """Returns a layer's queries, with those of its sharpened heads divided by `tau`.

        Dividing a head's queries divides its logits, so the fused kernels still serve.
        """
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
        """Computes the watched rows of `output` again, with the watch's bias, and records the verdict row's weights.

        `output` is [1, queries, heads, head size]. `tensors` are the queries, keys and values, and the queries belong
        to the last of the keys. `allowed` is the model's mask, if it made one.
        """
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
            heads_here = [head for head_layer, head in watch.heads or () if head_layer == layer]
            chosen = slice(None) if watch.heads is None else heads_here
            logits[chosen] += watch.key_bias[: keys.shape[2]].to(logits.device)
        weights = logits.softmax(-1)
        if watch.verdict_row in positions:
            watch.weights[layer] = weights[:, watch.verdict_row - positions.start].cpu()
        mixed = weights.reshape(1, keys.shape[1], -1, keys.shape[2]) @ values.float()
        output[0, rows] = mixed.reshape(heads, len(positions), -1).transpose(0, 1).to(output.dtype)


def steer(model: Any, name: str) -> Steering:
    """Returns a model's steering. A model that still uses transformers' attention is first put under a new one."""
    if getattr(model, "steering", None):
        existing: Steering = model.steering
        return existing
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
        layer = layers.setdefault(id(module), len(layers))  # numbered in the order in which they first run
        mask = options.pop("attention_mask", mask)
        query = steering.sharpen(layer, query)
        output: torch.Tensor = sdpa_attention_forward(module, query, key, value, mask, **options)[0]
        scale = options.get("scaling") or query.shape[3] ** -0.5
        steering.rewrite(layer, output, (query, key, value), scale, mask, causal=getattr(module, "is_causal", True))
        return output, None

    implementation = f"{_ATTENTION_NAME}_{id(model)}"
    AttentionInterface.register(implementation, attention)
    # Without a mask function under the same name there would be no mask, and no error either.
    AttentionMaskInterface.register(implementation, sdpa_mask)
    model.set_attn_implementation(implementation)
    return steering
