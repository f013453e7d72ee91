"""Attention as plain matrix products, for CPUs whose bfloat16 instructions PyTorch's fused kernel does not use.

A tile is a run of queries, for all the heads that share one key head. It takes one product with the keys up to its end,
an exponential in place, and one product with the values.

A softmax subtracts each query's highest score, which takes a pass to find. Any other number gives the same weights, so
an estimate is subtracted instead, by an extra column within the first product. The scores that matter are then near
zero before they are rounded to bfloat16, which is where it is most precise.
"""

import math
from collections.abc import Callable
from functools import cache

import torch

_ROWS = 512  # queries times heads in a tile: enough to keep the products at their peak
_ROWS_ON_SHORT_TEXT, _SHORT_TEXT = 128, 1024  # a tile's own triangle is half wasted, which tells on short text
_EXTRA_COLUMNS = 2  # the instructions take pairs
_LARGEST_MASS = 2.0**40  # past it the estimate was so low that the highest scores were rounded coarsely


def attend_in_tiles(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float, window: int | None = None
) -> torch.Tensor | None:
    """Attends as `attention.attend` does. Returns None if the scores are too far apart, or not finite, for this way."""
    _, heads, new, head_size = query.shape
    first_key = max(0, keys.shape[2] - new - window + 1) if window else 0
    keys, values = keys[0, :, first_key:], values[0, :, first_key:]
    key_heads, key_count, _ = keys.shape
    group, cached = heads // key_heads, key_count - new
    queries = query[0].unflatten(0, (key_heads, group)).transpose(1, 2)  # [key heads, queries, group, head size]

    estimate = _estimate_highest(queries, keys, sees_first_key=not window or key_count <= window)
    wide_queries = torch.nn.functional.pad(queries, (0, _EXTRA_COLUMNS)).contiguous()
    wide_queries[..., head_size] = -estimate
    wide_queries = wide_queries.flatten(1, 2)
    wide_keys = torch.nn.functional.pad(keys, (0, _EXTRA_COLUMNS), value=1.0)
    mixed = query.new_empty(key_heads, new * group, values.shape[2])
    masses = query.new_empty(key_heads, new * group, 1)

    is_short = key_count <= _SHORT_TEXT
    tile = max(1, (_ROWS_ON_SHORT_TEXT if is_short else _ROWS) // group)
    # Short text goes with all heads in one call. On long text, one head's scores are what fits the CPU's cache.
    head_choices: list[slice | int] = [slice(None)] if is_short else list(range(key_heads))
    batch = [key_heads] if is_short else []
    multiply: Callable[..., torch.Tensor] = torch.Tensor.baddbmm_ if is_short else torch.Tensor.addmm_
    scratch = query.new_empty(math.prod(batch) * min(tile, new) * group * key_count)
    for start in range(0, new, tile):
        stop = min(start + tile, new)
        rows = slice(start * group, stop * group)
        seen = slice(max(0, cached + start - window + 1) if window else 0, cached + stop)
        shape = [*batch, rows.stop - rows.start, seen.stop - seen.start]
        scores = scratch[: math.prod(shape)].view(shape)
        future = _future(tile, group)[: shape[-2], : stop - start]
        too_old = _too_old(stop - start, group, shape[-1], window) if window and shape[-1] > window else None
        for head in head_choices:
            tile_queries, tile_keys = wide_queries[head, rows].contiguous(), wide_keys[head, seen].contiguous()
            # Base 2 is the quicker exponential. The factor is applied before the scores are rounded.
            multiply(scores, tile_queries, tile_keys.mT, beta=0, alpha=scale / math.log(2))
            scores[..., start - stop :].add_(future)
            if too_old is not None:
                scores[..., : too_old.shape[1]].add_(too_old)
            weights = scores.exp2_()
            mixed[head, rows] = weights @ values[head, seen].contiguous()
            masses[head, rows] = weights.sum(-1, keepdim=True)
    lowest, highest = masses.aminmax()
    if not 1 / _LARGEST_MASS < lowest <= highest < _LARGEST_MASS:
        return None
    by_query = mixed.div_(masses).view(key_heads, new, group, -1)
    return by_query.transpose(1, 2).reshape(1, heads, new, -1)


def _estimate_highest(queries: torch.Tensor, keys: torch.Tensor, *, sees_first_key: bool) -> torch.Tensor:
    """Estimates each query's highest score from the two keys that draw the most: its own, and the text's first."""
    on_itself = (queries * keys[:, -queries.shape[1] :, None]).sum(-1)
    if not sees_first_key:
        return on_itself
    return torch.maximum(on_itself, (queries * keys[:, :1, None]).sum(-1))


@cache
def _future(queries: int, group: int) -> torch.Tensor:
    """Makes the mask that hides a tile's later keys from each of its queries."""
    return torch.full((queries, queries), -torch.inf, dtype=torch.bfloat16).triu(1).repeat_interleave(group, 0)


def _too_old(queries: int, group: int, columns: int, window: int) -> torch.Tensor:
    """Makes the mask that hides a tile's first keys from the queries whose window has passed them."""
    hidden = torch.full((queries, columns - window), -torch.inf, dtype=torch.bfloat16)
    return hidden.tril(columns - window - queries).repeat_interleave(group, 0)
