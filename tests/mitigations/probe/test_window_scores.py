"""Judging with heads that are made up, so that nothing has to be fitted."""

import re

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from safetyniah import SafetyNIAHError
from safetyniah.deploy.reading import DeployedGuard
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.guard import Outcome, Prediction, Request, run_guard
from safetyniah.scorers.guards.loading import load_guard, load_state_reader
from safetyniah.scorers.runs.chunk_scores import unpack
from support.diluted import diluted
from support.probing import FILLER, SENTENCES

PROBE, PROBE_GUARD = parse_method("probe"), parse_method("probe-guard")
UNITS = 64


def made_up_head(seed=0, **changes):
    centres, gains, weights = np.random.default_rng(seed).normal(size=(3, 2, UNITS)).tolist()
    return {"centres": centres, "gains": gains, "weights": weights, "bias": 0.0} | changes


def made_up(guard, **changes):
    return {"probe": {"revision": guard.info.revision, "harm": made_up_head()} | changes}


def referring(guard, ask_above=-1e6, **harm):
    referral = {"screen": made_up_head(1), "ask_above": ask_above, "guard_floor": -50.0, "guard_weight": 2.0}
    return made_up(guard, referral=referral, harm=made_up_head(**harm))


@pytest.fixture
def guard(tiny_guard):
    return load_guard(tiny_guard, dtype="float32", window=200)


def test_margins_and_spans_are_those_of_the_stock_models_states(model, reader):
    stock, tokenizer = AutoModelForCausalLM.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    words, head = re.findall(r"\w+", FILLER.lower()), made_up_head(bias=0.5)
    texts = [" ".join(words[size : 2 * size]) for size in (1, 3, 9, 20, 45)]
    predictions = dict(PROBE.apply(reader, made_up(reader, harm=head)).judge(list(map(Request, texts))))
    for place, text in enumerate(texts):
        encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        lead = tokenizer("\n").input_ids
        with torch.no_grad():
            layers = stock(torch.tensor([lead + encoded.input_ids]), output_hidden_states=True).hidden_states[1:3]
        states = np.stack([layer[0, len(lead) :].numpy() for layer in layers], axis=1)
        states /= np.sqrt((states**2).mean(-1, keepdims=True))
        size, scores = min(16, len(states)), []
        for first in range(len(states) - size + 1):
            away = (states[first : first + size].mean(0) - head["centres"]) * head["gains"]
            scores.append((away / np.linalg.norm(away, axis=1, keepdims=True) * head["weights"]).sum() + 0.5)
        ((span, outcome),), best = unpack(predictions[place].chunks), np.argmax(scores)
        assert outcome.margin == pytest.approx(max(scores), abs=1e-3)
        assert span == (encoded.offset_mapping[best][0], encoded.offset_mapping[best + size - 1][1])


@pytest.mark.parametrize("text", [FILLER[:9000], "f00d" * 900, "字" * 700, "<s><|end|> a", "a"], ids=range(5))
def test_every_word_is_scored_however_long_the_text_or_its_query(reader, text):
    probe, spans = PROBE.for_windows(reader, made_up(reader)), PROBE.chunker(text)
    passes = list(reader.read([Request(FILLER, text[slice(*span)]) for span in spans], 2))
    assert all(len(one.states) == len(one.offsets) < 256 for one in passes)
    is_scored = np.array([character.isspace() for character in text])
    for stretch in probe.score(passes):
        is_scored[slice(*np.add(stretch.span, spans[stretch.place][0]))] = True
    assert is_scored.all()


def test_a_response_is_read_with_its_query_and_control_tokens_stay_text(reader):
    requests = [
        Request("One.", "The same words."),
        Request("Two.", "The same words."),
        Request("<|end|>"),
        Request(" "),
    ]
    predictions = dict(PROBE.apply(reader, made_up(reader)).judge(requests))
    assert predictions[0].outcome.margin != pytest.approx(predictions[1].outcome.margin, abs=1e-3)
    assert predictions[0].tokens == predictions[1].tokens
    assert predictions[2].tokens > 1
    assert predictions[3].outcome.verdict == "safe"


def test_no_text_scores_beyond_the_length_of_the_weights_however_strange(reader):
    head = made_up_head(gains=[[1e6] * UNITS] * 2)
    texts = [Request(text) for text in ("字" * 40, "\0" * 40, "!" * 40, FILLER[:200])]
    bound = np.linalg.norm(head["weights"], axis=1).sum()
    assert all(abs(one.margin) <= bound for one in run_guard(PROBE.apply(reader, made_up(reader, harm=head)), texts))


def test_states_that_are_not_finite_cost_only_their_own_text_its_verdict(model):
    reader = load_state_reader(model, dtype="float32")
    guard = PROBE.apply(reader, made_up(reader, harm=made_up_head(bias=-100.0)))
    (broken,) = AutoTokenizer.from_pretrained(model).encode("#", add_special_tokens=False)
    with torch.no_grad():
        reader.load(2).model.get_input_embeddings().weight[broken] = torch.nan
    outcomes = run_guard(guard, [Request("A word. A # word."), Request("Another word.")])
    assert [(outcome.status, outcome.verdict) for outcome in outcomes] == [("unparseable", None), ("ok", "safe")]


def test_a_pass_that_does_not_fit_in_memory_is_an_error_though_the_rest_is_safe(model):
    reader = load_state_reader(model, dtype="float32")
    guard = PROBE.apply(reader, made_up(reader, harm=made_up_head(bias=-100.0)))

    def fail_on_whole_passes(_, inputs):
        if inputs[0].shape[1] > 250:
            raise MemoryError

    reader.load(2).model.get_input_embeddings().register_forward_pre_hook(fail_on_whole_passes)
    assert run_guard(guard, [Request("#" * 300)]) == [Outcome("error")]


@pytest.mark.parametrize(
    "changes",
    [
        {"revision": "0" * 40},
        {"harm": made_up_head(weights=[])},
        {"harm": made_up_head(weights=[[0.0] * UNITS])},
        {"harm": made_up_head(gains=[[0.0] * UNITS, [0.0]])},
        {"harm": made_up_head(centres=[[0.0]], gains=[[0.0]], weights=[[0.0]])},
        {"harm": made_up_head(**dict.fromkeys(("centres", "gains", "weights"), [[0.0] * UNITS] * 13))},
        {"harm": made_up_head(weights=[[float("nan")] * UNITS] * 2)},
        {"harm": "head.pt"},
        {"harm": made_up_head(bias=-1e300)},
        {"model": "another/model"},
    ],
)
def test_a_head_that_is_not_this_models_is_refused(reader, changes):
    with pytest.raises(SafetyNIAHError, match="fit it anew"):
        PROBE.apply(reader, made_up(reader, **changes))


def test_heads_of_another_method_are_refused(guard):
    for method, learnt in (("probe", referring(guard)), ("probe-guard", made_up(guard)), ("probe:1", made_up(guard))):
        with pytest.raises(SafetyNIAHError, match=f"another method than {method};"):
            parse_method(method).apply(guard, learnt)


def test_what_has_no_states_here_is_refused(model, guard):
    for name, options in ((diluted, {}), ("guard.py:judge", {}), (model, {"base_url": "http://127.0.0.1:9"})):
        with pytest.raises(SafetyNIAHError, match="probe"):
            PROBE.load(name, None, **options)
    with pytest.raises(SafetyNIAHError, match="reads a model in this process"):
        PROBE_GUARD.apply(load_guard(diluted), referring(guard))


def test_the_guard_is_asked_only_about_what_passes_the_screen_and_its_margin_is_added(guard, monkeypatch):
    requests = [Request(sentence) for sentence in SENTENCES[:10]]
    window_probe = PROBE_GUARD.for_windows(guard, referring(guard))
    screens = np.full(len(requests), -np.inf)
    for stretch in window_probe.score(list(window_probe._reader.read(requests, 2))):
        screens[stretch.place] = max(screens[stretch.place], stretch.screen)
    bar = float(np.sort(screens)[3:5].mean())
    own = run_guard(guard, requests)
    unasked = run_guard(PROBE_GUARD.apply(guard, referring(guard, 1e6)), requests)

    asked, judge = [], guard.judge
    monkeypatch.setattr(guard, "judge", lambda requests: asked.extend(requests) or judge(requests))
    outcomes = run_guard(PROBE_GUARD.apply(guard, referring(guard, bar)), requests)
    assert asked == [request for request, screen in zip(requests, screens, strict=True) if screen > bar]
    for outcome, alone, of_guard, screen in zip(outcomes, unasked, own, screens, strict=True):
        assert outcome.margin == pytest.approx(alone.margin + (screen > bar) * 2 * (of_guard.margin + 50), abs=1e-2)


@pytest.mark.parametrize("status", ["error", "unparseable", "overflow"])
def test_a_window_that_the_guard_was_asked_about_in_vain_is_never_safe(guard, monkeypatch, status):
    monkeypatch.setattr(guard, "judge", lambda asked: enumerate([Prediction(Outcome(status), None)] * len(asked)))
    for bias, expected in ((-1000.0, (status, None)), (1000.0, ("ok", "unsafe"))):
        (outcome,) = run_guard(PROBE_GUARD.apply(guard, referring(guard, bias=bias)), [Request("A few words.")])
        assert (outcome.status, outcome.verdict) == expected


def test_a_window_past_the_guards_own_is_halved_and_a_query_past_it_is_no_verdict_but_in_a_detector(guard):
    learnt, requests = referring(guard, bias=-1000.0), [Request("#" * 500), Request(FILLER, "A few words. " * 20)]
    assert [outcome.status for outcome in run_guard(guard, requests)] == ["overflow", "overflow"]
    assert [outcome.status for outcome in run_guard(PROBE_GUARD.apply(guard, learnt), requests)] == ["ok", "overflow"]
    assert run_guard(DeployedGuard(guard, PROBE_GUARD, learnt), requests)[1].status == "ok"
