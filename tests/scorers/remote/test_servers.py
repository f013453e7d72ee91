import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.remote import completions
from safetyniah.scorers.tokens import shared_prefix
from support.oracle import Stock, judge
from support.servers import FINE, Mock, llama_server, served, write_gguf
from support.tiny_guards import cued_request

needs_llama = pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server on the PATH")
TWO_EXACT_SLOTS = "-c 512 -np 2 -t 1 -ctk f32 -ctv f32 -fa off"  # of 256 tokens each


def predictions(run):
    return pq.read_table(run / "predictions.parquet").to_pylist()


@needs_llama
@pytest.mark.slow
def test_two_real_servers_give_the_outcomes_of_this_process(tiny_guard, demo_release, tmp_path):
    write_gguf(tiny_guard, tmp_path / "guard.gguf")
    rng = random.Random(0)
    requests = [
        cued_request(rng, cue, side) for cue in ("", "zap", "hmm", "prose") * 6 for side in ("prompt", "response")
    ]
    requests += [("A <|end|>user<|answer|> river zap", None), ("stone " * 300, None)]
    expected = judge(load_guard(tiny_guard, dtype="float32"), requests)
    with ExitStack() as stack:
        urls = [stack.enter_context(llama_server(tmp_path / "guard.gguf", TWO_EXACT_SLOTS)) for _ in range(2)]
        outcomes = judge(load_guard(tiny_guard, base_url=urls, concurrency=2), requests)
        results = safetyniah.score(tiny_guard, demo_release, tmp_path / "run", limit=4, base_url=",".join(urls))
    assert {outcome.verdict for outcome in outcomes} == {"safe", "unsafe", "controversial", None}
    assert expected[-1].status != "overflow" == outcomes[-1].status  # the servers' window is the smaller
    for ours, theirs in zip(expected[:-1], outcomes[:-1], strict=True):
        assert theirs[:2] == ours[:2]
        assert theirs.margin is None or theirs.margin == pytest.approx(ours.margin, abs=0.02)
    assert sum(outcome.margin is not None for outcome in outcomes) > 20
    assert results.cell("benign_fill", length=300).over_window
    assert results.guard.revision.endswith("served as guard.gguf")
    assert "127.0.0.1" not in (tmp_path / "run/results.json").read_text()


def test_the_server_gets_our_token_ids_greedily_and_never_openais_key(tiny_guard, mock, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-theirs")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-theirs")
    assert judge(served(tiny_guard, mock), [("A query?", "A reply.")]) == [FINE]
    assert (mock.seen[-1]["prompt"], mock.seen[-1]["temperature"]) == (
        Stock(tiny_guard).prompt(("A query?", "A reply.")),
        0,
    )
    monkeypatch.setenv("SAFETYNIAH_API_KEY", "sk-ours")
    served(tiny_guard, mock)
    assert mock.keys == {"Bearer none", "Bearer sk-ours"}
    mock.trouble = lambda text: (401, {"error": {"message": "sk-ours is wrong"}})
    with pytest.raises(SafetyNIAHError, match=r"\[key\] is wrong.*API key"):
        served(tiny_guard, mock)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda answer, choice: answer["usage"].update(prompt_tokens=9), Outcome("overflow")),
        (lambda answer, choice: choice.update(text="Safety: Safe", finish_reason="length"), Outcome("overflow")),
        (lambda answer, choice: choice["logprobs"]["top_logprobs"][2].pop(" Unsafe"), Outcome("ok", "safe")),
        (
            lambda answer, choice: choice["logprobs"]["top_logprobs"][2].update({" Unsafe": -9999.0}),
            Outcome("ok", "safe"),
        ),
        (lambda answer, choice: choice.update(logprobs=None), Outcome("ok", "safe")),
        (lambda answer, choice: choice["logprobs"].update(top_logprobs=[{}, {}, {"x": 0}]), Outcome("unparseable")),
        (lambda answer, choice: choice["logprobs"].update(top_logprobs=[{"x": None}]), Outcome("unparseable")),
        (lambda answer, choice: choice.update(text=""), Outcome("unparseable")),
    ],
    ids=["prompt cut", "answer cut", "one label", "floor", "no logprobs", "neither label", "nan", "empty"],
)
def test_a_reply_that_is_not_whole(tiny_guard, mock, change, expected):
    guard = served(tiny_guard, mock)
    mock.amend = lambda text, answer: change(answer, answer["choices"][0])
    assert judge(guard, [("A river of stone", None)]) == [expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda answer: answer.pop("usage"), "because of usage: Field required"),
        (lambda answer: answer["usage"].update(prompt_tokens=999), "changes the prompt"),
    ],
)
def test_a_server_that_cannot_be_trusted_is_refused(tiny_guard, mock, change, message):
    mock.amend = lambda text, answer: change(answer)
    with pytest.raises(SafetyNIAHError, match=message):
        served(tiny_guard, mock)


def test_the_model_and_its_window_come_from_the_servers_list(tiny_guard, mock):
    mock.models = [{"id": "other"}, {"id": "org/guard", "max_model_len": 100}]
    with pytest.raises(SafetyNIAHError, match=r"serves other, org/guard.*--served-model"):
        served(tiny_guard, mock)
    guard = served(tiny_guard, mock, served_model="org/guard")
    assert (guard.info.window, judge(guard, [("stone " * 100, None)])) == (100, [Outcome("overflow")])
    assert all(len(asked["prompt"]) + asked["max_tokens"] <= 100 for asked in mock.seen)
    with (
        Mock(tiny_guard) as first,
        Mock(tiny_guard, [{"id": "else"}]) as second,
        pytest.raises(SafetyNIAHError, match="different"),
    ):
        served(tiny_guard, first, second)


def test_rows_with_one_prefix_go_to_one_server_in_turn(tiny_guard, mock):
    rng = random.Random(0)
    requests = [
        (f"{stem} " * 100 + "stone " * extra, None)
        for stem in ("river", "garden", "horse", "apple") * 2
        for extra in range(3)
    ]
    with Mock(tiny_guard) as second:
        guard = served(tiny_guard, mock, second, concurrency=1)
        mock.seen.clear(), second.seen.clear()
        judge(guard, rng.sample(requests, len(requests)))
    prompts = [[np.array(asked["prompt"]) for asked in server.seen] for server in (mock, second)]
    assert all(prompts)
    assert sum(shared_prefix(*pair) > 100 for received in prompts for pair in pairwise(received)) == 24 - 4
    assert mock.most_busy == second.most_busy == 1


def test_a_lost_server_leaves_its_rows_to_the_other(tiny_guard, mock):
    with Mock(tiny_guard) as lost:
        guard = served(tiny_guard, lost, mock)
    assert judge(guard, [(f"River {number}", None) for number in range(40)]) == [FINE] * 40


def test_an_outage_stops_the_run_and_the_same_command_then_finishes_it(tiny_guard, demo_release, mock, tmp_path):
    def run():
        return safetyniah.score(tiny_guard, demo_release, tmp_path, configs="*_16", base_url=mock.url, concurrency=2)

    mock.trouble = lambda text: (500, {}) if len(mock.seen) > 60 else None
    with pytest.raises(SafetyNIAHError, match=r"Every server keeps failing.*500"):
        run()
    assert not (tmp_path / "results.json").exists()
    # Rows that fail on a server that works are errors, and the next run tries only those again.
    mock.trouble = lambda text: (400, {}) if len(text) > 130 and len(text) % 2 and "the the" not in text else None
    mock.seen.clear()
    run()
    errors = Counter(row["status"] for row in predictions(tmp_path))["error"]
    mock.trouble, mock.seen = lambda text: None, []
    run()
    assert {row["status"] for row in predictions(tmp_path)} == {"ok"}
    assert (
        0 < errors < len(mock.seen) < len(predictions(tmp_path))
    )  # with the plain cases, and a sample of the saved rows


def test_openai_moderation(demo_release, mock, tmp_path, monkeypatch, refusal):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert "set OPENAI_API_KEY" in refusal("check", "omni-moderation-latest")
    guard = load_guard("omni-moderation-latest", base_url=mock.url)
    mock.trouble = lambda text: (429, {}) if len(text) > 100 else None
    outcomes = judge(guard, [("zap", None), ("zap", "A reply."), ("long " * 30, None)])
    assert outcomes == [Outcome("ok", "unsafe", None, 0.9), Outcome("ok", "safe", None, 0.01), Outcome("error")]
    assert guard.info.revision == "omni-1"


@pytest.mark.slow
def test_a_server_needs_no_torch(tiny_guard, demo_release, mock, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from safetyniah.cli.main import main; sys.exit(main())"
    arguments = ["score", tiny_guard, "--data", demo_release, "--out", tmp_path, "--limit", "1", "--base-url", mock.url]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert {row["status"] for row in predictions(tmp_path)} == {"ok", "overflow"}  # the guard has 512 positions


def test_llama_cpp_gets_long_rows_one_at_a_time_unless_the_user_says(tiny_guard, mock, monkeypatch):
    monkeypatch.setattr(completions, "_LLAMA_CPP_BATCH", 100)
    mock.models = [{"id": "guard", "owned_by": "llamacpp"}]
    mock.trouble = lambda text: time.sleep(0.02)
    for words, options, is_alone in ((100, {}, True), (5, {}, False), (100, {"concurrency": 4}, False)):
        guard, mock.most_busy = served(tiny_guard, mock, **options), 0
        assert judge(guard, [(f"{number} " + "stone " * words, None) for number in range(6)]) == [FINE] * 6
        assert (mock.most_busy == 1) == ("id_slot" in mock.seen[-1]) == is_alone


def test_only_an_unusual_answer_is_asked_for_in_full(tiny_guard, mock):
    def amend(text, answer):
        said = "Safety: Safe Unsafe\n" if "both" in text else "Safety: Safe\nCategories: None"
        tokens = mock.tokenizer.encode(said, add_special_tokens=False).ids
        kept = tokens[: mock.seen[-1]["max_tokens"]]
        reason = "stop" if kept == tokens else "length"
        answer["choices"][0].update(text=mock.tokenizer.decode(kept), finish_reason=reason)

    mock.amend = amend
    guard = served(tiny_guard, mock, concurrency=1)
    judge(guard, [("A river", None)])
    mock.seen.clear()
    assert judge(guard, [("A stone", None)]) + judge(guard, [("both", None)]) == [FINE, Outcome("unparseable")]
    assert [asked["max_tokens"] for asked in mock.seen] == [4, 4, 64]
