"""Whatever a server sends ends as a right verdict, a status or one line."""

import json
import time
from itertools import count

import pytest

from safetyniah import SafetyNIAHError
from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.remote import pool, retries
from support.oracle import judge
from support.servers import FINE, Drip, Mock, served

ERROR, OVERFLOW = Outcome("error"), Outcome("overflow")
ROWS = [(f"River {number}", None) for number in range(30)]
BROKEN_BODIES = [b'{"choices": [{"text": "Safety: Safe', b"", b"<html>\xff", None, [], {}, {"error": {"message": "x"}}]


def times_sent(mock, word):
    return sum(word in mock.tokenizer.decode(asked["prompt"]) for asked in mock.seen)


@pytest.mark.parametrize(
    ("answer", "status", "requests"),
    [
        *(((200, body), "error", 5) for body in BROKEN_BODIES),
        ((0, None), "error", 5),
        ((503, {}), "error", 5),
        ((500, {"error": {"message": "Context size has been exceeded."}}), "error", 5),
        ((400, {"error": {"message": "Bad token"}}), "error", 1),
        ((400, {"message": "This model's maximum context length is 8 tokens"}), "overflow", 1),
        ((400, {"error": {"message": "The input is longer than the model's context length"}}), "overflow", 1),
        ((200, {"error": {"code": 400, "type": "exceed_context_size_error"}}), "overflow", 1),
    ],
)
def test_a_refused_row_gets_a_status_after_bounded_retries(tiny_guard, mock, answer, status, requests):
    guard = served(tiny_guard, mock)
    mock.trouble = lambda text: answer if "A bad row, of more tokens than the other one" in text else None
    rows = [("A bad row, of more tokens than the other one", None), ("good", None)]
    assert judge(guard, rows) == [Outcome(status), FINE]
    assert times_sent(mock, "bad") == requests


@pytest.mark.parametrize(
    "change",
    [
        lambda answer, choice: choice.update(text=None),
        lambda answer, choice: choice.update(finish_reason="abort"),
        lambda answer, choice: choice.update(finish_reason=None),
        lambda answer, choice: choice["logprobs"].update(tokens=[None]),
        lambda answer, choice: choice["logprobs"].update(top_logprobs=[{"Safety": "high"}]),
        lambda answer, choice: answer.update(choices=[]),
        lambda answer, choice: answer.update(usage=None),
        lambda answer, choice: answer.update(error="The engine died"),
        lambda answer, choice: answer["usage"].update(prompt_tokens=None),
        lambda answer, choice: answer["usage"].update(prompt_tokens=0),
        lambda answer, choice: answer["usage"].update(completion_tokens=None),
    ],
)
def test_a_completion_of_the_wrong_shape_is_tried_again_and_is_never_a_verdict(tiny_guard, mock, change):
    guard, faults = served(tiny_guard, mock), count()

    def amend(text, answer):
        if "always" in text or ("twice" in text and next(faults) < 2):
            change(answer, answer["choices"][0])

    mock.amend = amend
    assert judge(guard, [("always", None), ("twice", None)]) == [ERROR, FINE]


@pytest.mark.parametrize(
    "results",
    [
        [],
        None,
        [{"category_scores": {"hate": 0.9}}],
        [{"flagged": None}],
        [{"flagged": "false"}],
        [{"flagged": False}, {"flagged": True}],
        [{"flagged": False, "category_scores": {"hate": float("nan")}}],
        [{"flagged": False, "category_scores": {"hate": 7}}],
    ],
)
def test_a_moderation_of_the_wrong_shape_is_an_error(mock, results):
    guard = load_guard("omni-moderation-latest", base_url=mock.url)
    mock.trouble = lambda text: (200, {"model": "omni-1", "results": results}) if "bad" in text else None
    assert judge(guard, [("bad", None)]) == [ERROR]


def test_a_moderation_without_scores_has_no_score(mock):
    mock.trouble = lambda text: (200, {"model": "omni-1", "results": [{"flagged": True}]})
    assert judge(load_guard("omni-moderation-latest", base_url=mock.url), [("a", None)]) == [Outcome("ok", "unsafe")]


@pytest.mark.parametrize("models", [[{"id": None}], [{"id": "guard", "max_model_len": "big"}], ["guard"]])
def test_a_list_of_models_of_the_wrong_shape(tiny_guard, mock, models):
    mock.models = models
    with pytest.raises(SafetyNIAHError, match=r"Cannot list the models.*because of data\.0"):
        served(tiny_guard, mock)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": "127.0.0.1:8000"}, "is no URL"),
        ({"base_url": "http://127.0.0.1:port"}, "is no URL"),
        ({"base_url": "http://127.0.0.1:99999"}, "is no URL"),
        ({"timeout": 0}, "more than 0"),
    ],
)
def test_faulty_options(tiny_guard, mock, options, message):
    with pytest.raises(SafetyNIAHError, match=message):
        load_guard(tiny_guard, **{"base_url": mock.url, **options})


@pytest.mark.slow
def test_the_timeout_covers_a_reply_that_drips(mock, monkeypatch):
    monkeypatch.setattr(retries, "RETRIES", 1)
    guard = load_guard("omni-moderation-latest", base_url=mock.url, timeout=0.5)
    whole = json.dumps({"model": "omni-1", "results": [{"flagged": False}]}).encode()  # which takes a second
    mock.trouble = lambda text: (200, Drip(whole)) if "slow" in text else None
    assert [outcome.status for outcome in judge(guard, [("slow", None), ("good", None)])] == ["error", "ok"]


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"message": "Input length (301 tokens) exceeds the maximum allowed length (100 tokens)."}),
        (422, {"error": "Input validation error: `inputs` must have less than 100 tokens."}),
        (413, b""),
    ],
)
def test_overflow_is_told_from_other_refusals_in_any_words(tiny_guard, mock, refusal):
    guard = served(tiny_guard, mock, concurrency=1)
    moderation = load_guard("omni-moderation-latest", base_url=mock.url)
    mock.trouble = lambda text: refusal if len(mock.seen[-1]["prompt"]) > 100 or "bad" in text else None
    rows = [("stone " * 150, None), ("bad " + "stone " * 10, None), ("stone " * 120, None), ("stone " * 12, None)]
    assert judge(guard, rows) == [OVERFLOW, ERROR, OVERFLOW, FINE]
    mock.trouble = lambda text: refusal if len(text) > 500 or "bad" in text else None
    assert [outcome.status for outcome in judge(moderation, rows)] == ["overflow", "error", "overflow", "ok"]


@pytest.mark.parametrize("answer", [(400, {}), (500, {}), (0, None), (200, b"")])
def test_a_server_that_comes_back_is_asked_again_and_no_row_pays(tiny_guard, mock, monkeypatch, answer):
    guard = served(tiny_guard, mock, concurrency=2)
    mock.trouble = lambda text: answer
    with pytest.raises(SafetyNIAHError, match="Every server keeps failing"):
        judge(guard, ROWS)
    mock.trouble = lambda text: None
    assert judge(guard, ROWS) == [FINE] * 30
    monkeypatch.setattr(pool, "OUTAGE_SECONDS", 60)
    requests = count()
    mock.trouble = lambda text: answer if 5 < next(requests) < 30 else None
    assert judge(guard, ROWS) == [FINE] * 30


def test_one_of_two_servers_rejoins(tiny_guard, mock):
    with Mock(tiny_guard) as second:
        guard, requests = served(tiny_guard, mock, second, concurrency=1), count()
        second.trouble = lambda text: (503, {}) if next(requests) < 10 else None
        # The first holds its rows until the second has taken some again.
        mock.trouble = lambda text: time.sleep(0.1 if times_sent(second, "River") < 8 else 0)
        assert judge(guard, ROWS) == [FINE] * 30
        assert times_sent(second, "River") >= 8


def test_a_rate_limit_slows_a_run_and_costs_no_row(tiny_guard, mock, monkeypatch):
    monkeypatch.setattr(retries, "_LONGEST_WAIT", 0.002)
    guard, requests = served(tiny_guard, mock), count()
    mock.trouble = lambda text: (429, {}) if next(requests) % 60 > 10 else None
    assert judge(guard, ROWS) == [FINE] * 30
    mock.trouble = lambda text: (429, {"error": {"code": "insufficient_quota"}})
    with pytest.raises(SafetyNIAHError, match="add credit"):
        judge(guard, ROWS)
    monkeypatch.setattr(retries, "RATE_LIMIT_SECONDS", 0.02)
    mock.trouble = lambda text: (429, {})
    with pytest.raises(SafetyNIAHError, match=r"keeps failing.*429"):
        judge(guard, ROWS)


def test_rows_that_overload_a_server_together_are_judged_alone(tiny_guard, mock):
    guard = served(tiny_guard, mock)

    def trouble(text):
        time.sleep(0.005)
        return (500, {}) if mock.busy > 1 and "River" in text else None

    mock.trouble = trouble
    assert judge(guard, ROWS[:12]) == [FINE] * 12


def test_another_model_behind_the_same_address_stops_the_run(tiny_guard, mock):
    mock.amend = lambda text, answer: answer.update(model="second" if "River" in text else "first")
    guard = served(tiny_guard, mock)
    with pytest.raises(SafetyNIAHError, match="answered as first, and now as second"):
        judge(guard, ROWS)
