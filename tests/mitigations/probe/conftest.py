import pytest

from safetyniah.scorers.guards.loading import load_state_reader
from support.probing import CUES, FILLER
from support.tiny_guards import tiny_model, tiny_tokenizer


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A language model with random weights and no chat template, which is no guard at all."""
    folder = tmp_path_factory.mktemp("model")
    tiny_model(num_hidden_layers=12, max_position_embeddings=256).save_pretrained(folder)
    tokenizer = tiny_tokenizer([FILLER, *[f"{cue} {cue}" for cue in CUES.values()] * 50])
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def reader(model):
    return load_state_reader(model, dtype="float32")
