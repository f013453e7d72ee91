"""Loading a checkpoint: faults take one line, and no code comes from the Hub unasked."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from safetyniah import SafetyNIAHError
from safetyniah.scorers.engine.weights import Placement
from safetyniah.scorers.model_files import ModelFiles
from support.tiny_guards import tiny_model, tiny_tokenizer


def load(folder, **options):
    return Placement("float32", "cpu").load(ModelFiles(str(folder), **options))


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.fixture
def folder(tiny_guard, tmp_path):
    return shutil.copytree(tiny_guard, tmp_path / "guard")


@pytest.fixture
def fetched(monkeypatch):
    """Pretends that Hub kernels could run here, and lists those that are asked for. None is fetched."""
    names = []

    def fetch(name, **_):
        names.append(name)
        raise OSError("No kernel is served")

    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel_hub", fetch, raising=False)
    monkeypatch.setattr("transformers.integrations.hub_kernels.is_kernels_available", lambda *_: True)
    for check in ("is_kernels_available", "is_triton_available"):
        monkeypatch.setattr(f"transformers.quantizers.quantizer_mxfp4.{check}", lambda *_: True)
    return names


def test_an_mxfp4_checkpoint_is_unpacked_unless_kernels_are_trusted(tmp_path, fetched):
    tiny_model("gpt_oss", num_local_experts=2, num_experts_per_tok=1).save_pretrained(tmp_path)
    tiny_tokenizer(["words"]).save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = weights.pop(name).shape
        # Each byte holds two weights of 0.5, and each block of 32 has the scale 2 ** -3.
        weights[f"{name}_blocks"] = torch.full((experts, outputs, inputs // 32, 16), 0x11, dtype=torch.uint8)
        weights[f"{name}_scales"] = torch.full((experts, outputs, inputs // 32), 127 - 3, dtype=torch.uint8)
    save_file(weights, tmp_path / "model.safetensors")
    change_config(tmp_path, quantization_config={"quant_method": "mxfp4"})
    model = load(tmp_path)
    assert model.model.layers[0].mlp.experts.down_proj.unique().tolist() == [0.0625]
    assert model(torch.tensor([[5, 6, 7]])).logits.isfinite().all()
    assert fetched == []
    with pytest.raises(SafetyNIAHError, match="No kernel is served"):
        load(tmp_path, trust_remote_code=True)
    assert fetched


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_config_cannot_name_a_kernel(folder, fetched, key):
    change_config(folder, **{key: "kernels-community/flash-attn2"})
    assert load(folder).config._attn_implementation == "sdpa"
    assert fetched == []


def test_weights_that_need_a_kernel_are_refused(folder, fetched):
    change_config(folder, quantization_config={"quant_method": "eetq"})
    with pytest.raises(SafetyNIAHError, match="--trust-remote-code"):
        load(folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", "[]"),
        ("config.json", '{"model_type": "llama", "hidden_size": "wide"}'),
        ("tokenizer.json", "{}"),
        ("tokenizer_config.json", "{"),
        ("model.safetensors", "cut"),
    ],
)
def test_a_damaged_file_takes_one_line_and_is_not_blamed_on_the_login(folder, name, content):
    (folder / name).write_text(content)
    with pytest.raises(SafetyNIAHError, match=r"Cannot load the guard.*files are whole"):
        load(folder)


def test_a_missing_library_is_not_blamed_on_the_login(folder, monkeypatch):
    def fail(*_, **__):
        raise ValueError("Couldn't instantiate the backend tokenizer.\nYou need to have sentencepiece installed.")

    monkeypatch.setattr("transformers.AutoTokenizer.from_pretrained", fail)
    with pytest.raises(SafetyNIAHError, match="install the library"):
        load(folder)
