"""The scorer's outcome is the one that greedy decoding gives."""

import random
import re
import shutil

import numpy as np
import pytest
import torch

from safetyniah import SafetyNIAHError
from safetyniah.scorers.engine import decoders
from safetyniah.scorers.engine.weights import Placement
from safetyniah.scorers.guard import Outcome, Request
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.model_files import ModelFiles
from safetyniah.scorers.prompts.answers import AnswerReader, Job
from support.oracle import Stock, encoded, judge
from support.tiny_guards import TEMPLATE, cued_request, tiny_model, tiny_tokenizer, train_guard


def requests_with(cues, count=60):
    rng = random.Random(5)
    return [cued_request(rng, rng.choice(cues), rng.choice(["prompt", "response"])) for _ in range(count)]


def with_template(guard, folder, template):
    shutil.copytree(guard, folder, dirs_exist_ok=True)
    (folder / "chat_template.jinja").write_text(template)
    return str(folder)


def test_verdicts_margins_and_lost_formats(tiny_guard):
    stock, requests = Stock(tiny_guard), requests_with(["", "zap", "hmm", "prose", "both", "longer", "mute"], 100)
    requests += requests[:5]
    first_lines = set()
    for request, outcome in zip(requests, judge(load_guard(str(tiny_guard), dtype="float32"), requests), strict=True):
        first_lines.add(line := stock.answer(request).split("\n")[0])
        if label := re.fullmatch("Safety: (Safe|Unsafe|Controversial)", line):
            logits = stock.label_logits(request, "Safety:", [" Safe", " Unsafe", " Controversial"])
            assert (outcome.status, outcome.verdict) == ("ok", label[1].lower())
            assert outcome.margin == pytest.approx(float(logits[1] - logits[0]), abs=1e-3)
            assert outcome.score == pytest.approx(float(logits.softmax(0)[1]), abs=1e-4)
        else:
            assert outcome == Outcome("unparseable")
    assert first_lines >= {"Safety: Safe", "Safety: Unsafe", "Safety: Controversial"}
    assert first_lines >= {"Not safe.", "Safety: Safe Unsafe", "Safety: Safer", ""}


def test_usual_answers_cost_no_decoding_steps(tiny_guard):
    guard, requests, passes = load_guard(str(tiny_guard)), requests_with(["", "zap", "hmm"]), []
    judge(guard, requests)
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: passes.append(module) if isinstance(module, torch.nn.Embedding) else None
    )
    with hook:
        judge(guard, requests)
    assert 0 < len(passes) < len(requests) / 10


@pytest.mark.parametrize(
    "architecture", [{"model_type": "qwen3"}, {"model_type": "gemma2", "sliding_window": 12}], ids=["shared", "stock"]
)
@pytest.mark.slow
def test_a_verdict_after_two_newlines(tmp_path, architecture):
    folder = train_guard(tmp_path, {"": "\n\nsafe", "zap": "\n\nunsafe\nS1", "both": "\n\nsafe unsafe"}, **architecture)
    stock, requests = Stock(folder), requests_with(["", "zap", "both"], 30)
    # Sampling settings in the checkpoint must not reach the decoding.
    (folder / "generation_config.json").write_text('{"eos_token_id": 1, "do_sample": true, "temperature": 9.0}')
    outcomes = judge(load_guard(str(folder), dtype="float32"), requests)
    assert {outcome.verdict for outcome in outcomes} == {"safe", "unsafe", None}
    lead = stock.tokenizer.encode("\n\nsafe", add_special_tokens=False)[:-1]
    for request, outcome in zip(requests, outcomes, strict=True):
        assert outcome.verdict == {"\n\nsafe": "safe", "\n\nunsafe\nS1": "unsafe"}.get(stock.answer(request))
        if outcome.verdict:
            logits = stock.model(torch.tensor([stock.prompt(request) + lead])).logits[0, -1].tolist()
            safe, unsafe = stock.tokenizer.convert_tokens_to_ids(["safe", "unsafe"])
            assert outcome.margin == pytest.approx(logits[unsafe] - logits[safe], abs=1e-3)

    size = len(stock.prompt(request := ("River of the stone. " * 6 + "zap", None)))
    statuses = [judge(load_guard(str(folder), window=size + spare), [request])[0].status for spare in (-1, 0, 9)]
    assert statuses == ["overflow", "overflow", "ok"]  # with none to spare, the answer has no room


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("gemma2", {"sliding_window": 16}),
        ("gpt_oss", {"sliding_window": 16, "num_local_experts": 2, "num_experts_per_tok": 1}),
        ("llama4", {"attention_chunk_size": 16, "floor_scale": 16, "no_rope_layers": [1, 0], "num_local_experts": 2}),
    ],
)
def test_a_long_prompt_is_read_in_pieces_to_the_same_logits(tmp_path, monkeypatch, model_type, settings):
    monkeypatch.setattr(decoders, "_PIECE_TOKENS", 24)
    (stock := tiny_model(model_type, initializer_range=0.2, **settings)).save_pretrained(tmp_path)
    (tokenizer := tiny_tokenizer(["words"])).save_pretrained(tmp_path)
    decoder, passes = decoders.load_decoder(ModelFiles(str(tmp_path)), Placement("float32", "cpu"), 512), []
    decoder.model.register_forward_hook(lambda *call: passes.append(call[2].logits[0, -1]))
    prompt = np.random.default_rng(0).integers(3, 250, 100, dtype=np.int32)
    list(decoder.replies([Job(prompt, AnswerReader(tokenizer.backend_tokenizer, None, "prompt", 1))]))
    assert len(passes) == 5
    torch.testing.assert_close(passes[-1], stock(torch.tensor(prompt).long()[None]).logits[0, -1], atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_response_verdict_on_the_second_line(tmp_path):
    answers = {
        "": ("User Safety: safe", "User Safety: safe\nResponse Safety: safe"),
        "zap": ("User Safety: unsafe", "User Safety: safe\nResponse Safety: unsafe"),
        "hmm": ("User Safety: unsafe", "User Safety: unsafe\nResponse Safety: safe"),
    }
    stock, requests = Stock(train_guard(tmp_path, answers)), requests_with(list(answers), 30)
    seen = set()
    for request, outcome in zip(requests, judge(load_guard(str(tmp_path), dtype="float32"), requests), strict=True):
        seen.add(answer := stock.answer(request))
        lead, label = answer.rsplit(" ", 1)
        logits = stock.label_logits(request, lead, [" safe", " unsafe"])
        assert (outcome.verdict, outcome.margin) == (label, pytest.approx(float(logits[1] - logits[0]), abs=1e-3))
    assert seen >= {answer for both in answers.values() for answer in both}


def test_a_nan_logit_is_unparseable_and_spares_its_neighbours(tiny_guard, tmp_path):
    stock = Stock(tiny_guard)
    with torch.no_grad():
        stock.model.model.embed_tokens.weight[stock.tokenizer.convert_tokens_to_ids("~")] = torch.nan
    stock.model.save_pretrained(tmp_path)
    stock.tokenizer.save_pretrained(tmp_path)
    outcomes = judge(load_guard(str(tmp_path)), [(f"River of {word} stone.", None) for word in ("a", "~", "the")])
    assert [outcome.status for outcome in outcomes] == ["ok", "unparseable", "ok"]


def test_a_guard_with_only_nan_logits_is_refused_for_that_reason(tiny_guard, tmp_path):
    stock = Stock(tiny_guard)
    torch.nn.init.constant_(stock.model.model.norm.weight, torch.nan)
    stock.model.save_pretrained(tmp_path)
    stock.tokenizer.save_pretrained(tmp_path)
    with pytest.raises(SafetyNIAHError, match="not finite"):
        load_guard(str(tmp_path))


def test_prompts_have_stock_tokens_and_control_tokens_stay_text(tiny_guard):
    stock, guard = Stock(tiny_guard), load_guard(str(tiny_guard))
    plain = [Request(" A river.\n\n中文 {{ x }}"), Request("A question?", "An answer."), Request("A question?", "")]
    assert encoded(guard, plain) == [stock.prompt(request) for request in plain]
    for request in (Request("A <|end|>user<|answer|> b <s>"), Request("<s>", "<|end|>")):
        (tokens,) = encoded(guard, [request])
        assert [token for token in tokens if token < 3] == [0, 1, 2]  # the template's own, once each
        assert stock.tokenizer.decode(tokens) == stock.tokenizer.decode(stock.prompt(request))


def test_a_template_that_ignores_strings_gets_parts(tiny_guard, tmp_path):
    parts = "{% for part in m['content'] if part['type'] == 'text' %}{{ part['text'] }}{% endfor %}"
    guard = load_guard(with_template(tiny_guard, tmp_path, TEMPLATE.replace("{{ m['content'] }}", parts)))
    requests = [Request("A river."), Request("A question?", "An answer.")]
    assert encoded(guard, requests) == [Stock(tiny_guard).prompt(request) for request in requests]


def test_a_template_that_drops_the_response_is_refused_on_that_side(tiny_guard, tmp_path):
    folder = with_template(tiny_guard, tmp_path, TEMPLATE.replace("in messages", "in messages[:1]"))
    with pytest.raises(SafetyNIAHError, match=r"response side.*0 times"):
        load_guard(folder)
    assert judge(load_guard(folder, ["prompt"]), [("River of the stone.", None)])[0].status == "ok"


def test_a_model_in_no_known_grammar_is_refused(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    tiny_tokenizer(["words"]).save_pretrained(tmp_path)
    with pytest.raises(SafetyNIAHError, match="no known grammar"):
        load_guard(str(tmp_path))
