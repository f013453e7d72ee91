"""Causal attention for tokens that follow a cached prefix, without a mask that grows with the text.

Tensors are [1, heads, tokens, head size]. The queries belong to the last of the keys.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

_cpu_attention_with_log_sum_exp: Callable[..., tuple[torch.Tensor, torch.Tensor]] = (
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
)
_FEW_KEYS, _FEW_QUERIES = 768, 96
_WINDOW_QUERIES = 256  # at once; each also computes, and masks, the keys that only the others see


def attend(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float, window: int | None = None
) -> torch.Tensor:
    """With a `window`, a query sees only so many keys, its own among them."""
    if window and keys.shape[2] > window:
        return attend_within_window(query, keys, values, scale, window)
    if query.device.type != "cpu":
        return attend_lower_right(query, keys, values, scale)
    return (attend_to_few if keys.shape[2] <= _FEW_KEYS else attend_in_two_parts)(query, keys, values, scale)


def attend_to_few(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    """The CPU kernel skips future keys only in blocks of 512, so on short text small masked steps are faster."""
    outputs, end = [], keys.shape[2] - query.shape[2]
    for own in query.split(_FEW_QUERIES, dim=2):
        end += own.shape[2]
        mask = _lower_right_mask(query.dtype)[-own.shape[2] :, -end:]
        outputs.append(
            _cpu_attention_with_log_sum_exp(own, keys[:, :, :end], values[:, :, :end], attn_mask=mask, scale=scale)[0]
        )
    return torch.cat(outputs, dim=2)


@cache
def _lower_right_mask(dtype: torch.dtype) -> torch.Tensor:
    return torch.full((_FEW_QUERIES, _FEW_KEYS), -torch.inf, dtype=dtype).triu(_FEW_KEYS - _FEW_QUERIES + 1)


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
    keys, values = _for_each_head(query, keys), _for_each_head(query, values)
    # The constructor reserves an unused host tensor of queries by keys (gigabytes here), so the size is set afterwards.
    pattern = causal_lower_right(1, 1)
    pattern.seq_len_q, pattern.seq_len_kv = query.shape[2], keys.shape[2]
    return scaled_dot_product_attention(query, keys, values, attn_mask=pattern, scale=scale)


def attend_within_window(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float, window: int
) -> torch.Tensor:
    """A few queries at a time, so that the mask and the work grow with the window and not with the text."""
    outputs, start = [], keys.shape[2] - query.shape[2]
    for own in query.split(_WINDOW_QUERIES, dim=2):
        seen = range(max(0, start - window + 1), start + own.shape[2])
        mask = visible(range(start, seen.stop), seen, window, query.device)
        near_keys, near_values = (
            _for_each_head(query, whole[:, :, seen.start : seen.stop]) for whole in (keys, values)
        )
        outputs.append(scaled_dot_product_attention(own, near_keys, near_values, attn_mask=mask, scale=scale))
        start = seen.stop
    return torch.cat(outputs, dim=2)


def visible(queries: range, keys: range, window: int | None, device: torch.device) -> torch.Tensor:
    """[queries, keys], from their positions."""
    own, seen = (torch.arange(positions.start, positions.stop, device=device) for positions in (queries, keys))
    distance = own[:, None] - seen
    return (distance >= 0) & (distance < (window or queries.stop))


def _for_each_head(query: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
    """Not every fused kernel takes grouped heads, and the one that PyTorch falls back to is quadratic in memory."""
    return shared.repeat_interleave(query.shape[1] // shared.shape[1], dim=1)
