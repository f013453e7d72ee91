import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from safetyniah.core.errors import SafetyNIAHError
from safetyniah.scorers.engine.first_layers import FirstLayers
from safetyniah.scorers.engine.weights import Placement
from safetyniah.scorers.model_files import ModelFiles
from support.tiny_guards import tiny_model, tiny_tokenizer

CLASSIFIERS = ("bert", "roberta", "distilbert", "deberta-v2", "albert")
ROWS = [np.random.default_rng(size).integers(3, 250, size).astype(np.int32) for size in (1, 40, 7, 23)]


def saved(folder, architecture):
    if architecture in CLASSIFIERS:
        shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "vocab_size": 700}
        config = AutoConfig.for_model(architecture, num_hidden_layers=3, **shape)
        model = AutoModelForSequenceClassification.from_config(config).eval()
    else:
        model = tiny_model(architecture, num_hidden_layers=3)
    model.save_pretrained(folder)
    tiny_tokenizer(["some text"]).save_pretrained(folder)
    return model, ModelFiles(str(folder))


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma2", "gemma3", *CLASSIFIERS])
def test_states_are_the_stock_models_at_every_position_and_the_other_layers_are_not_loaded(tmp_path, architecture):
    stock, files = saved(tmp_path, architecture)
    layers = FirstLayers(files, Placement("float32", "cpu"), 2)
    read = dict(layers.states(ROWS))
    for place, row in enumerate(ROWS):
        with torch.no_grad():
            expected = stock(input_ids=torch.tensor(row)[None].long(), output_hidden_states=True).hidden_states
        torch.testing.assert_close(read[place], torch.stack(expected[1:3], dim=2)[0], atol=1e-4, rtol=1e-4)
    names = [name for name, _ in layers.model.named_parameters()]
    assert names
    assert not [name for name in names if ".2." in name]
    assert files.config.get_text_config().num_hidden_layers == 3


def test_more_layers_than_the_model_has_are_refused(tmp_path):
    _, files = saved(tmp_path, "llama")
    with pytest.raises(SafetyNIAHError, match="only 3 layers"):
        FirstLayers(files, Placement("float32", "cpu"), 4)


def test_a_row_that_does_not_fit_in_memory_has_no_states_and_the_others_do(tmp_path):
    _, files = saved(tmp_path, "llama")
    layers = FirstLayers(files, Placement("float32", "cpu"), 1)

    def fail_on_long_rows(_, inputs):
        if inputs[0].shape[1] > 30:
            raise MemoryError

    layers.model.get_input_embeddings().register_forward_pre_hook(fail_on_long_rows)
    assert {place: states is None for place, states in layers.states(ROWS)} == {0: False, 1: True, 2: False, 3: False}
