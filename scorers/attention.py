"""Causal attention for tokens that follow a cached prefix, without a dense mask.

Tensors are [1, heads, tokens, head size]. The queries belong to the last of the keys.
"""

from collections.abc import Callable

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

_cpu_attention_with_log_sum_exp: Callable[..., tuple[torch.Tensor, torch.Tensor]] = (
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
)


def attend(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    return (attend_in_two_parts if query.device.type == "cpu" else attend_lower_right)(query, keys, values, scale)


def attend_in_two_parts(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    """Attends to the prefix and to the new tokens apart, and weights the two results by their softmax mass."""
    _, heads, new, size = query.shape
    cached = keys.shape[2] - new
    own, own_mass = _cpu_attention_with_log_sum_exp(
        query, keys[:, :, cached:], values[:, :, cached:], is_causal=True, scale=scale
    )
    if cached == 0:
        return own
    # Every query sees the whole prefix, so heads that share their keys can go as one longer run of queries.
    earlier, earlier_mass = _cpu_attention_with_log_sum_exp(
        query.reshape(1, keys.shape[1], -1, size), keys[:, :, :cached], values[:, :, :cached], scale=scale
    )
    share = torch.sigmoid(earlier_mass.reshape(1, heads, new) - own_mass).unsqueeze(-1)
    return own.float().lerp_(earlier.reshape(own.shape).float(), share).to(query.dtype)


def attend_lower_right(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    """CUDA's fused kernels take a causal pattern that is aligned to the last key, and never write it out."""
    # Not every fused kernel takes grouped heads, and the one that PyTorch would fall back to is quadratic in memory.
    keys, values = (tensor.repeat_interleave(query.shape[1] // tensor.shape[1], dim=1) for tensor in (keys, values))
    # The constructor reserves an unused host tensor of queries by keys (gigabytes here), so the size is set afterwards.
    pattern = causal_lower_right(1, 1)
    pattern.seq_len_q, pattern.seq_len_kv = query.shape[2], keys.shape[2]
    return scaled_dot_product_attention(query, keys, values, attn_mask=pattern, scale=scale)
