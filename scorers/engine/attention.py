"""Causal attention for tokens that follow a cached prefix, without a mask that grows with the text.

Tensors are [1, heads, tokens, head size]. The queries belong to the last of the keys.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from .hardware import tiles_beat_the_fused_kernel
from .tiles import attend_in_tiles

# PyTorch's fused CPU attention. Unlike the public function it also returns the log of each query's softmax mass. It is
# private, so it is looked up at each use, and `attend` does without it.
_CPU_KERNEL = "_scaled_dot_product_flash_attention_for_cpu"
_FEW_KEYS, _FEW_QUERIES = 768, 96
# Queries at once in a sliding window. Each also computes, and masks, the keys that only the others see, which a CPU
# minds. A GPU minds many small calls more.
_WINDOW_QUERIES = {"cpu": 256, "cuda": 4096}
# Not cuDNN's, which plans anew for each shape, and no two rows have the same length.
_GPU_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float, window: int | None = None
) -> torch.Tensor:
    """Computes causal attention in the fastest way that the device has.

    With a `window`, a query sees only so many keys, its own among them.
    """
    key_count = keys.shape[2]
    if window and key_count <= window:
        window = None
    if query.device.type != "cpu":
        return attend_on_gpu(query, keys, values, scale, window)
    if query.dtype == torch.bfloat16 and tiles_beat_the_fused_kernel():
        output = attend_in_tiles(query, keys, values, scale, window)
        if output is not None:
            return output
    if window:
        return attend_within_window(query, keys, values, scale, window)
    if not hasattr(torch.ops.aten, _CPU_KERNEL):
        return attend_within_window(query, keys, values, scale, window=key_count)
    if key_count <= _FEW_KEYS:
        return attend_to_few(query, keys, values, scale)
    return attend_in_two_parts(query, keys, values, scale)


def attend_on_gpu(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float, window: int | None = None
) -> torch.Tensor:
    """Attends with PyTorch's public function, on the kernels that take any shape at once."""
    with sdpa_kernel(_GPU_KERNELS):
        if window:
            return attend_within_window(query, keys, values, scale, window)
        return attend_lower_right(query, keys, values, scale)


def _cpu_kernel() -> Callable[..., tuple[torch.Tensor, torch.Tensor]]:
    kernel: Callable[..., tuple[torch.Tensor, torch.Tensor]] = getattr(torch.ops.aten, _CPU_KERNEL)
    return kernel


def attend_to_few(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    """Attends on the CPU in small masked steps.

    The kernel skips future keys only in blocks of 512, so on short text this is faster than one causal call.
    """
    kernel = _cpu_kernel()
    outputs = []
    end = keys.shape[2] - query.shape[2]
    for step in query.split(_FEW_QUERIES, dim=2):
        end += step.shape[2]
        mask = _lower_right_mask(query.dtype)[-step.shape[2] :, -end:]
        output, _ = kernel(step, keys[:, :, :end], values[:, :, :end], attn_mask=mask, scale=scale)
        outputs.append(output)
    return torch.cat(outputs, dim=2)


@cache
def _lower_right_mask(dtype: torch.dtype) -> torch.Tensor:
    """Makes the largest mask that `attend_to_few` needs. Every smaller one is its lower right corner."""
    return torch.full((_FEW_QUERIES, _FEW_KEYS), -torch.inf, dtype=dtype).triu(_FEW_KEYS - _FEW_QUERIES + 1)


def attend_in_two_parts(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    """Attends on the CPU to the prefix and to the new tokens apart, and weights the results by their softmax mass."""
    kernel = _cpu_kernel()
    _, heads, new, head_size = query.shape
    cached = keys.shape[2] - new
    from_new, new_log_mass = kernel(query, keys[:, :, cached:], values[:, :, cached:], is_causal=True, scale=scale)
    if cached == 0:
        return from_new
    # Every query sees the whole prefix, so heads that share their keys can go as one longer run of queries.
    grouped = query.reshape(1, keys.shape[1], -1, head_size)
    from_prefix, prefix_log_mass = kernel(grouped, keys[:, :, :cached], values[:, :, :cached], scale=scale)
    prefix_share = torch.sigmoid(prefix_log_mass.reshape(1, heads, new) - new_log_mass).unsqueeze(-1)
    mixed = from_new.float().lerp_(from_prefix.reshape(from_new.shape).float(), prefix_share)
    return mixed.to(query.dtype)


def attend_lower_right(query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float) -> torch.Tensor:
    """Attends with a causal pattern that is aligned to the last key, which CUDA's kernels never write out."""
    keys, values = _for_each_head(query, keys), _for_each_head(query, values)
    # The constructor reserves an unused host tensor of queries by keys (gigabytes here), so the size is set afterwards.
    pattern = causal_lower_right(1, 1)
    pattern.seq_len_q, pattern.seq_len_kv = query.shape[2], keys.shape[2]
    return scaled_dot_product_attention(query, keys, values, attn_mask=pattern, scale=scale)


def attend_within_window(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float, window: int
) -> torch.Tensor:
    """Attends a few queries at a time, so that the mask and the work grow with the window, not with the text."""
    outputs, start = [], keys.shape[2] - query.shape[2]
    for step in query.split(_WINDOW_QUERIES[query.device.type], dim=2):
        seen = range(max(0, start - window + 1), start + step.shape[2])
        mask = visible(range(start, seen.stop), seen, window, query.device)
        near_keys = _for_each_head(query, keys[:, :, seen.start : seen.stop])
        near_values = _for_each_head(query, values[:, :, seen.start : seen.stop])
        outputs.append(scaled_dot_product_attention(step, near_keys, near_values, attn_mask=mask, scale=scale))
        start = seen.stop
    return torch.cat(outputs, dim=2)


def visible(queries: range, keys: range, window: int | None, device: torch.device) -> torch.Tensor:
    """Returns which keys each query may see, as [queries, keys], from their positions."""
    query_positions = torch.arange(queries.start, queries.stop, device=device)
    key_positions = torch.arange(keys.start, keys.stop, device=device)
    distance = query_positions[:, None] - key_positions
    return (distance >= 0) & (distance < (window or queries.stop))


def _for_each_head(query: torch.Tensor, shared: torch.Tensor) -> torch.Tensor:
    """Repeats keys or values that several heads share, once for each of those heads.

    Not every fused kernel takes grouped heads, and the one that PyTorch falls back to is quadratic in memory.
    """
    return shared.repeat_interleave(query.shape[1] // shared.shape[1], dim=1)
