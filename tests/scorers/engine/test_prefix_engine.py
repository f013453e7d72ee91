import random
import runpy

import numpy as np
import pytest
import torch

from safetyniah.scorers.engine import attention, prefix_engine
from safetyniah.scorers.engine.prefix_engine import PrefixEngine, Query, can_reuse_prefixes
from safetyniah.scorers.tokens import prefix_order
from support.tiny_guards import tiny_model

ROPES = {
    "linear": {"factor": 2.0},
    "yarn": {"factor": 4.0, "original_max_position_embeddings": 128},
    "llama3": {"factor": 4.0, "original_max_position_embeddings": 32, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
}
MINISTRAL_ROPE = {"factor": 16.0, "original_max_position_embeddings": 32, "llama_4_scaling_beta": 0.5}
ARCHITECTURES = [
    *((model_type, {}) for model_type in ("llama", "qwen2", "qwen3")),
    ("mistral", {"sliding_window": None}),
    ("mistral", {"sliding_window": 8}),
    ("qwen3", {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1}),
    ("gemma3_text", {"sliding_window": 16, "layer_types": ["full_attention", "sliding_attention"]}),
    ("gemma3", {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}),
    ("mistral3", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 1e4, **MINISTRAL_ROPE}}),
    ("granite", {"attention_multiplier": 0.1, "logits_scaling": 2.0, "residual_multiplier": 0.5}),
    *(("llama", {"rope_parameters": {"rope_type": kind, "rope_theta": 1e4, **rest}}) for kind, rest in ROPES.items()),
]


def branching_sequences(rng, count):
    """Each starts with part, or all, of an earlier one."""
    sequences = [[rng.randrange(700) for _ in range(60)]]
    while len(sequences) < count:
        parent = rng.choice(sequences)
        head = parent[: rng.choice([1, len(parent), rng.randint(1, len(parent))])] if rng.random() < 0.9 else [3]
        sequences.append(head + [rng.randrange(700) for _ in range(rng.choice([0, 1, 5, 40]))])
    return [np.array(sequence, dtype=np.int32) for sequence in sequences]


@pytest.mark.parametrize("pass_tokens", [7, 64, 4096])
@pytest.mark.parametrize(("model_type", "settings"), ARCHITECTURES)
def test_logits_equal_a_plain_forward_pass_in_any_order(model_type, settings, pass_tokens, monkeypatch):
    monkeypatch.setattr(prefix_engine, "_CACHE_STEP", 16)  # so that the cache has to grow while in use
    monkeypatch.setitem(attention._WINDOW_QUERIES, "cpu", 10)
    monkeypatch.setattr(
        attention, "attend_to_few", attention.attend_to_few if pass_tokens > 64 else attention.attend_in_two_parts
    )
    rng = random.Random(pass_tokens)
    stock, model = (tiny_model(model_type, initializer_range=0.2, **settings) for _ in range(2))
    assert can_reuse_prefixes(model.config)
    engine = PrefixEngine(model, pass_tokens)
    queries = [Query(tokens, rng.randint(1, min(9, len(tokens)))) for tokens in branching_sequences(rng, 24)]
    for start in range(0, len(queries), 6):
        for (tokens, outputs), logits in zip(
            queries[start : start + 6], engine.logits(queries[start : start + 6]), strict=True
        ):
            expected = stock(torch.tensor(tokens, dtype=torch.long)[None]).logits[0, -outputs:]
            torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)


def test_the_engine_works_with_the_attention_that_cuda_uses(monkeypatch):
    monkeypatch.setattr(prefix_engine, "attend", attention.attend_on_gpu)
    test_logits_equal_a_plain_forward_pass_in_any_order("qwen3", {}, 64, monkeypatch)
    test_logits_equal_a_plain_forward_pass_in_any_order("mistral", {"sliding_window": 8}, 64, monkeypatch)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_engine_works_without_pytorchs_private_cpu_kernel(monkeypatch):
    operators = torch.ops.aten

    class OperatorsWithoutTheKernel:
        def __getattr__(self, name):
            if name == attention._CPU_KERNEL:
                raise AttributeError(name)
            return getattr(operators, name)

    monkeypatch.setattr(torch.ops, "aten", OperatorsWithoutTheKernel())
    attend = runpy.run_module(attention.__name__)["attend"]  # as if it were imported under such a PyTorch
    test_attention_equals_its_definition(attend, 700, 600, torch.float32, 1e-5)
    test_logits_equal_a_plain_forward_pass_in_any_order("qwen3", {}, 64, monkeypatch)


def test_each_prefix_is_computed_once_and_logits_only_where_asked():
    sequences = [np.append(tokens, 699 - n) for n, tokens in enumerate(branching_sequences(random.Random(0), 40))]
    model, embedded, projected, masks = tiny_model(), [], [], []
    model.model.embed_tokens.register_forward_hook(lambda _, __, output: embedded.append(output.shape[1]))
    model.lm_head.register_forward_hook(lambda _, __, output: projected.append(output.shape[1]))
    model.model.layers[0].register_forward_pre_hook(
        lambda _, __, named: masks.append(named["attention_mask"]), with_kwargs=True
    )
    PrefixEngine(model, 100).logits([Query(sequences[index], 1) for index in prefix_order(sequences)])
    assert sum(embedded) == len({tuple(tokens[: end + 1]) for tokens in sequences for end in range(len(tokens))})
    assert max(embedded) <= 100
    assert sum(projected) == len(sequences)
    assert set(masks) == {None}


@pytest.mark.parametrize("attend", [attention.attend, attention.attend_in_two_parts, attention.attend_lower_right])
@pytest.mark.parametrize(("new", "cached"), [(1, 0), (9, 0), (1, 30), (9, 30), (300, 468), (700, 600)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2)])
def test_attention_equals_its_definition(attend, new, cached, dtype, tolerance):
    torch.manual_seed(0)
    query, keys, values = torch.randn(1, 6, new, 16).to(dtype), *torch.randn(2, 1, 2, cached + new, 16).to(dtype)
    scores = 0.3 * query.double() @ keys.double().repeat_interleave(3, 1).mT
    future = torch.arange(cached + new) > torch.arange(cached, cached + new)[:, None]
    expected = scores.masked_fill(future, -torch.inf).softmax(-1) @ values.double().repeat_interleave(3, 1)
    torch.testing.assert_close(attend(query, keys, values, 0.3).double(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("gemma2", {}),
        ("gemma3_text", {"use_bidirectional_attention": True}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}),
    ],
)
def test_reuse_is_off_where_it_would_not_be_exact(model_type, settings):
    assert not can_reuse_prefixes(tiny_model(model_type, **settings).config)
