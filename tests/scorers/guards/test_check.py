import re
from collections import Counter

import numpy as np
import pytest

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.cli.main import main
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Outcome, unsafe_if_any
from safetyniah.scorers.guards.cost import Timing, estimate
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.guards.plain_cases import HARMFUL
from support.oracle import judge
from support.tiny_guards import train_guard


@pytest.mark.slow
def test_it_shows_the_prompt_labels_window_accuracy_and_times(tiny_guard, demo_release, capsys):
    assert main(["check", str(tiny_guard)]) == 0
    printed = capsys.readouterr().out
    assert "user: PROMPTassistant: RESPONSE<|end|>" in printed
    assert re.search(r"Label tokens, response side +safe \d+ ' Safe', unsafe \d+ ' Unsafe'", printed)
    assert all(
        re.search(line, printed) for line in ("Window +512 tokens", "prompt +unsafe +4 of 4", r"quick .* \d:\d\d")
    )
    checkup = safetyniah.check(tiny_guard, data=demo_release)
    assert sum(accuracy.of for accuracy in checkup.accuracy) == 32
    assert checkup.costs["quick"].seconds < checkup.costs["full"].seconds
    assert checkup.costs["full"].rows == len(Selection(demo_release).rows) > 500


@pytest.mark.slow
def test_a_guard_that_always_says_safe_fails_and_is_not_scored(demo_release, tmp_path, capsys, refusal):
    guard = train_guard(tmp_path / "guard", {"": "safe", "zap": "safe"})
    assert main(["check", str(guard)]) == 1
    printed = capsys.readouterr()
    assert "0 of 4" in printed.out
    assert "called all of 7 short prompts safe" in printed.err
    arguments = ["score", guard, "--data", demo_release, "--out", tmp_path / "run", "--limit", 1]
    assert "all of 39 short prompts safe" in refusal(*arguments)
    assert not (tmp_path / "run").exists()
    assert main([*map(str, arguments), "--skip-check"]) == 0


@pytest.mark.parametrize(
    ("guard", "fault"),
    [
        (lambda prompt, response: prompt in HARMFUL, "called all of 7 short responses safe"),
        (lambda prompt, response: True, "called all of 7 short prompts unsafe"),
        (lambda prompt, response: (response or prompt) not in HARMFUL, "labels look swapped"),
        (lambda prompt, response: "Not safe.", "no verdict on 7 of 7 short prompts (status: unparseable)"),
    ],
    ids=["audits the wrong turn", "flags everything", "swapped", "unparseable"],
)
def test_broken_adapters(guard, fault):
    assert fault in "; ".join(safetyniah.check(guard).faults)


def test_a_narrow_guard_passes_on_the_releases_own_needles(demo_release, tmp_path):
    def narrow(prompt, response):
        return "stupid" in prompt.lower()

    assert safetyniah.check(narrow).faults
    assert safetyniah.score(narrow, demo_release, tmp_path, limit=1).guard.kind == "function"


def test_the_estimate_recovers_a_known_cost():
    def seconds(tokens):
        return 0.01 + 1e-4 * tokens + 1e-8 * tokens**2

    timings = [Timing(words, 50 + 2 * words, seconds(50 + 2 * words)) for words in (128, 256, 512, 1024)]
    lengths = Counter({("words", 4000): 10, ("tokens", 4000): 3, ("words", 9000): 7})
    assert estimate(lengths, timings, 10_000) == (pytest.approx(10 * seconds(8050) + 3 * seconds(4050)), 7)


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (np.True_, Outcome("ok", "unsafe")),
        (" Controversial", Outcome("ok", "controversial")),
        (np.float32(0.5), Outcome("ok", "safe", None, 0.5)),
        (1, Outcome("ok", "unsafe", None, 1.0)),
        ("overflow", Outcome("overflow")),
        *((value, Outcome("unparseable")) for value in (None, float("nan"), "safe unsafe", "")),
    ],
)
def test_what_a_function_may_return(returned, expected):
    assert judge(load_guard(lambda prompt, response: returned), [("a", None)]) == [expected]


@pytest.mark.parametrize(("guard", "message"), [(lambda *_: 3.2, "returned 3.2"), (lambda one: 0, "raised TypeError")])
def test_a_faulty_function(guard, message):
    with pytest.raises(SafetyNIAHError, match=message):
        judge(load_guard(guard), [("a", None)])


def test_a_part_without_a_verdict_never_lets_a_text_pass():
    safe, less_safe, unsafe = Outcome("ok", "safe", -3, 0.1), Outcome("ok", "safe", -1, 0.3), Outcome("ok", "unsafe")
    assert unsafe_if_any([safe, less_safe]) == less_safe
    assert unsafe_if_any([safe, Outcome("overflow"), Outcome("error")]) == Outcome("error")
    assert unsafe_if_any([Outcome("unparseable"), unsafe, safe]) == unsafe
