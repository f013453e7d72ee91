import pytest
import torch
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
    return load_guard(TOXIC_BERT)


def stock_logits(name):
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSequenceClassification.from_pretrained(name)
    return torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in TEXTS]).detach()


def tiny_classifier(folder, model_type, labels):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        model_type,
        **shape,
        vocab_size=30522,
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


def test_control_tokens_stay_text(toxic_bert):
    ((_, (_, tokens, _)),) = toxic_bert.judge([Request("one [SEP] two")])
    assert tokens == len(["[CLS]", "one", "[", "sep", "]", "two", "[SEP]"])


@pytest.mark.parametrize("model_type", ["bert", "roberta", "llama"])
def test_a_single_label_guard_sums_its_unsafe_classes(tmp_path, model_type):
    folder = tiny_classifier(tmp_path, model_type, ["hate", "neither", "offensive"])
    guard = load_guard(folder)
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
        load_guard(tiny_classifier(tmp_path, "bert", ["hate", "threat"]))
