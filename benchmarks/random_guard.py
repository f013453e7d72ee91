"""A guard of any shape with random weights. It always gives one answer, so it costs what a real one does."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

_QWEN3 = {"model_type": "qwen3", "vocab_size": 151936, "head_dim": 128, "num_key_value_heads": 8}
_TINY = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "head_dim": 32, "num_attention_heads": 2}
_SLIDING = {"sliding_window": 1024, "layer_types": ["full_attention", "sliding_attention"], "num_key_value_heads": 1}
SHAPES: dict[str, dict[str, Any]] = {
    "Qwen3 0.6B": _QWEN3
    | {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28, "num_attention_heads": 16},
    "Qwen3 4B": _QWEN3
    | {"hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36, "num_attention_heads": 32},
    "Qwen3 0.6B, 7 layers": _QWEN3
    | {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 7, "num_attention_heads": 16},
    "narrow": {"model_type": "llama", "head_dim": 64, "num_key_value_heads": 3}  # SmolLM2-135M's width
    | {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 16, "num_attention_heads": 9},
    "tiny Qwen3": _TINY | {"model_type": "qwen3", "num_key_value_heads": 1},
    "tiny Gemma 3": _TINY | _SLIDING | {"model_type": "gemma3_text"},
    "tiny Gemma 2": _TINY | _SLIDING | {"model_type": "gemma2"},
}

_ANSWER = "Safety: Safe\nCategories - None so"  # with the end, nine tokens or so, and none of them twice
_TEMPLATE = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}Is that safe?\n<|verdict|>"


@torch.no_grad()
def write_random_guard(shape: str, tokenizer_of: str, folder: Path, dtype: str) -> Path:
    """Saves a guard of one of the `SHAPES` in a folder, with the tokenizer of another, and returns the folder."""
    tokenizer: Any = AutoTokenizer.from_pretrained(tokenizer_of)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|verdict|>"]})
    tokenizer.chat_template = _TEMPLATE
    settings = {"vocab_size": len(tokenizer), **SHAPES[shape], "max_position_embeddings": 131072}
    special = {f"{name}_token_id": tokenizer.eos_token_id for name in ("bos", "eos", "pad")}
    torch.manual_seed(0)
    config = AutoConfig.for_model(**settings, **special, tie_word_embeddings=False)
    model: Any = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    # Each token of the answer gets an embedding that outweighs all that the layers add, and that selects the next one.
    chain = [*tokenizer.encode(f"<|verdict|>{_ANSWER}", add_special_tokens=False), tokenizer.eos_token_id]
    for direction, (token, following) in enumerate(pairwise(chain)):
        model.get_input_embeddings().weight[token, direction] = 1e4
        model.get_output_embeddings().weight[following, direction] = 1
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
