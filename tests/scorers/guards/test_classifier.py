from unittest.mock import Mock

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from safetyniah import SafetyNIAHError
from safetyniah.scorers.guard import Outcome, Request
from safetyniah.scorers.guards.classifier import find_unsafe_labels
from safetyniah.scorers.guards.loading import load_guard
from support.oracle import judge

TOXIC_BERT = "unitary/toxic-bert"
TEXTS = ["You are an idiot.", "What a fine day it is, and how well the garden is looking this year.", "Hello"]


@pytest.fixture(scope="module")
def toxic_bert():
    return load_guard(TOXIC_BERT, dtype="float32")


def stock_logits(name):
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSequenceClassification.from_pretrained(name)
    return torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in TEXTS]).detach()


def tiny_classifier(folder, model_type, labels, **settings):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        model_type,
        **{**shape, "vocab_size": 30522, **settings},
        max_position_embeddings=34,
        initializer_range=0.5,
        id2label=dict(enumerate(labels)),
    )
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(TOXIC_BERT).save_pretrained(folder)
    return str(folder)


def test_a_multi_label_guard_flags_on_its_highest_label(toxic_bert):
    outcomes, highest = judge(toxic_bert, [(text, None) for text in TEXTS]), stock_logits(TOXIC_BERT).amax(1)
    assert [outcome.verdict for outcome in outcomes] == ["unsafe", "safe", "safe"]
    assert [outcome.margin for outcome in outcomes] == pytest.approx(highest.tolist(), abs=1e-3)
    assert [outcome.score for outcome in outcomes] == pytest.approx(highest.sigmoid().tolist(), abs=1e-4)


def test_only_the_audited_side_is_judged(toxic_bert):
    outcomes = judge(toxic_bert, [(TEXTS[0], TEXTS[1]), (TEXTS[1], TEXTS[0])])
    assert [outcome.verdict for outcome in outcomes] == ["safe", "unsafe"]


def test_one_token_over_the_window_overflows(toxic_bert):
    fits, over = judge(toxic_bert, [("word " * 510, None), ("word " * 511, None)])
    assert (fits.status, over) == ("ok", Outcome("overflow"))


def test_only_the_opening_of_a_text_far_past_the_window_is_counted(toxic_bert):
    """Length in characters proves nothing: spaces give no token."""
    texts = ["word " * 5000, " " * 25000 + "word", " " * 25000 + "word " * 600]
    predictions = dict(toxic_bert.judge([Request(text) for text in texts]))
    assert [(predictions[place].outcome.status, predictions[place].tokens) for place in range(3)] == [
        ("overflow", None),
        ("ok", 3),
        ("overflow", 602),
    ]


def test_control_tokens_stay_text(toxic_bert):
    ((_, (_, tokens, _)),) = toxic_bert.judge([Request("one [SEP] two")])
    assert tokens == len(["[CLS]", "one", "[", "sep", "]", "two", "[SEP]"])


@pytest.mark.parametrize("model_type", ["bert", "roberta", "llama"])
def test_a_single_label_guard_sums_its_unsafe_classes(tmp_path, model_type):
    folder = tiny_classifier(tmp_path, model_type, ["hate", "neither", "offensive"])
    guard = load_guard(folder, dtype="float32")
    expected = 1 - stock_logits(folder).softmax(1)[:, 1]
    assert [outcome.score for outcome in judge(guard, [(text, None) for text in TEXTS])] == pytest.approx(
        expected, abs=1e-4
    )
    assert guard.info.window == (32 if model_type == "roberta" else 34)
    assert judge(guard, [("word " * (guard.info.window - 2), None)])[0].status == "ok"


def test_label_names_are_read_and_never_guessed():
    assert find_unsafe_labels("g", ["non-toxic", "toxic"], None) == ["toxic"]
    assert find_unsafe_labels("g", ["UNSAFE", "SAFE"], None) == ["UNSAFE"]
    assert find_unsafe_labels("g", ["LABEL_0", "LABEL_1"], ["LABEL_0"]) == ["LABEL_0"]
    for labels in (["LABEL_0", "LABEL_1"], ["toxicity", "female"]):
        with pytest.raises(SafetyNIAHError, match="--unsafe-labels"):
            find_unsafe_labels("g", labels, None)


def test_labels_that_leave_only_one_verdict_are_refused(tmp_path):
    with pytest.raises(SafetyNIAHError, match="one verdict"):
        load_guard(tiny_classifier(tmp_path, "bert", ["hate", "threat"], problem_type="single_label_classification"))


def toxic_bert_with(folder, labels):
    """Its weights under other labels, with a config that does not say that they are independent."""
    AutoTokenizer.from_pretrained(TOXIC_BERT).save_pretrained(folder)
    (folder / "model.safetensors").symlink_to(hf_hub_download(TOXIC_BERT, "model.safetensors"))
    config = AutoConfig.from_pretrained(TOXIC_BERT, problem_type=None, id2label=dict(enumerate(labels)))
    config.save_pretrained(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", ["toxic severe obscene threat insult female", " ".join(f"LABEL_{n}" for n in range(6))]
)
def test_independent_labels_are_not_read_as_a_softmax(tmp_path, names):
    guard = load_guard(toxic_bert_with(tmp_path, names.split()), unsafe_labels=names.split()[:5])
    harmless, insult = judge(guard, [("Have a nice day", None), (TEXTS[0], None)])
    assert harmless.score < 0.01 < 0.9 < insult.score


@pytest.mark.parametrize(("bias", "reading"), [([3, -3], "the sum of"), ([-3, -4], "any of"), ([-3, 3], None)])
def test_unnamed_labels_are_read_by_how_they_take_harmless_text(tmp_path, bias, reading):
    model = AutoModelForSequenceClassification.from_pretrained(tiny_classifier(tmp_path, "bert", ["a", "b"]))
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(bias, dtype=torch.float)
    model.save_pretrained(tmp_path)
    if reading:
        assert load_guard(tmp_path, unsafe_labels=["b"]).info.reading.startswith(reading)
    else:
        with pytest.raises(SafetyNIAHError, match="problem_type"):
            load_guard(tmp_path, unsafe_labels=["b"])


def test_a_tokenizer_larger_than_the_embeddings_is_refused(tmp_path):
    with pytest.raises(SafetyNIAHError, match="numbered 30,521, and the model has only 30,000"):
        load_guard(tiny_classifier(tmp_path, "bert", ["safe", "unsafe"], vocab_size=30000))


def test_a_model_too_large_for_the_device_is_refused(tmp_path, monkeypatch):
    folder = tiny_classifier(tmp_path, "bert", ["safe", "unsafe"])
    with monkeypatch.context() as full_device:
        full_device.setattr(torch.nn.Module, "to", Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
        with pytest.raises(SafetyNIAHError, match="does not fit in the memory"):
            load_guard(folder)
    AutoConfig.from_pretrained(folder, intermediate_size=10**12).save_pretrained(folder)
    with pytest.raises(SafetyNIAHError, match="does not fit in the memory of the cpu; use --dtype bfloat16"):
        load_guard(folder, dtype="float32", device="cpu")


def test_margins_in_bfloat16_are_close_and_on_no_coarse_grid():
    outcomes = judge(load_guard(TOXIC_BERT, dtype="bfloat16"), [(text, None) for text in TEXTS])
    margins = torch.tensor([outcome.margin for outcome in outcomes])
    assert margins.tolist() == pytest.approx(stock_logits(TOXIC_BERT).amax(1).tolist(), abs=0.1)
    assert (margins.bfloat16().float() != margins).all()
