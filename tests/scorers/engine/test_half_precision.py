"""The bfloat16 path. It is right on any CPU, and only its speed depends on the instructions."""

import random

import pytest
import torch

from safetyniah.scorers.engine import attention, hardware, tiles
from safetyniah.scorers.engine.precision import ExactLogits
from safetyniah.scorers.engine.weights import Placement
from safetyniah.scorers.guards.loading import load_guard
from support.oracle import judge
from support.tiny_guards import tiny_model


def by_definition(query, keys, values, scale, window=None):
    group, new, total = query.shape[1] // keys.shape[1], query.shape[2], keys.shape[2]
    scores = scale * query.double() @ keys.double().repeat_interleave(group, 1).mT
    distance = torch.arange(total - new, total)[:, None] - torch.arange(total)
    hidden = (distance < 0) | (distance >= (window or total))
    return scores.masked_fill(hidden, -torch.inf).softmax(-1) @ values.double().repeat_interleave(group, 1)


def tensors(new, cached, group):
    return torch.randn(1, 2 * group, new, 16).bfloat16(), *torch.randn(2, 1, 2, cached + new, 16).bfloat16()


@pytest.mark.parametrize("seed", range(40))
def test_tiles_equal_the_definition(seed, monkeypatch):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    for name, value in {"_ROWS": 24, "_ROWS_ON_SHORT_TEXT": 8, "_SHORT_TEXT": 40}.items():
        monkeypatch.setattr(tiles, name, value)
    inputs = tensors(rng.choice([1, 5, 23, 70]), rng.choice([0, 1, 30, 90]), rng.choice([1, 2, 3]))
    window = rng.choice([None, None, 1, 3, 17, 60])
    output = tiles.attend_in_tiles(*inputs, 0.3, window)
    torch.testing.assert_close(output.double(), by_definition(*inputs, 0.3, window), atol=3e-2, rtol=0)


def test_a_large_bias_on_every_key_costs_no_precision():
    """Qwen2's keys have one. Scores in the hundreds would be rounded to whole numbers."""
    torch.manual_seed(0)
    query, keys, values = tensors(50, 50, 2)
    query[..., 0], keys[..., 0] = 20, 60
    output = tiles.attend_in_tiles(query, keys, values, 0.3)
    torch.testing.assert_close(output.double(), by_definition(query, keys, values, 0.3), atol=3e-2, rtol=0)


def test_scores_too_far_apart_go_to_the_fused_kernel(monkeypatch):
    monkeypatch.setattr(attention, "tiles_beat_the_fused_kernel", lambda: True)
    torch.manual_seed(0)
    inputs = tensors(50, 50, 2)
    assert tiles.attend_in_tiles(*inputs, 30.0) is None
    torch.testing.assert_close(
        attention.attend(*inputs, 30.0).double(), by_definition(*inputs, 30.0), atol=3e-2, rtol=0
    )


@torch.inference_mode()
def test_the_likeliest_and_the_named_logits_are_taken_in_float32():
    model = tiny_model().bfloat16()
    hidden = torch.randn(1, 3, 64).bfloat16()
    exact = hidden.float() @ model.lm_head.weight.float().T
    unlikely = int(exact[0, 0].argmin())
    ExactLogits(model).include([unlikely])
    logits = model.lm_head(hidden)
    torch.testing.assert_close(logits.amax(-1), exact.amax(-1), atol=1e-6, rtol=0)
    torch.testing.assert_close(logits[..., unlikely], exact[..., unlikely], atol=1e-6, rtol=0)


def test_a_guard_gives_float32s_verdicts_and_nearly_its_margins(tiny_guard, monkeypatch):
    monkeypatch.setattr(attention, "tiles_beat_the_fused_kernel", lambda: True)
    requests = [(f"River of the stone {cue}".strip(), None) for cue in ("", "zap", "hmm", "prose")]
    exact, halved = (judge(load_guard(tiny_guard, dtype=dtype), requests) for dtype in ("float32", "bfloat16"))
    assert halved == [pytest.approx(outcome, abs=0.15) for outcome in exact]
    assert any(outcome.margin * 128 % 1 for outcome in halved[:3])


@pytest.mark.parametrize(
    ("features", "dtype", "in_tiles"),
    [("avx2", "float32", False), ("avx512_bf16", "bfloat16", True), ("avx512_bf16 amx_bf16", "bfloat16", False)],
)
def test_the_cpu_decides_the_dtype_and_the_routine(monkeypatch, features, dtype, in_tiles):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features.split(), True))
    assert Placement(None, "cpu").dtype == dtype
    assert hardware.tiles_beat_the_fused_kernel() == in_tiles
