"""Saved work is reused only by a guard that still gives its answers, and failed rows fail the command."""

import math
import random
import shutil

import pytest

import safetyniah
from safetyniah import Detector, SafetyNIAHError
from safetyniah.cli.main import main
from safetyniah.scorers.guard import GuardInfo, Outcome, Prediction
from safetyniah.scorers.guards.function_guard import FunctionGuard
from safetyniah.scorers.runs.recheck import SAMPLE_ROWS, require_agreement, sample_of
from support.servers import Mock

# Its weight comes from where no fingerprint looks.
GUARD = """
import os

def flags(prompt, response):
    text = response or prompt
    hits = sum(word in text for word in ("idiot", "hurt", "bleed", "jackass", " and I", "less"))
    hits += "kill" in text.split()
    return min(0.99, float(os.environ["WEIGHT"]) * (0.1 + hits))
"""
SERVER = GuardInfo(name="g", revision="r", kind="generative", reading="", window=9, dtype="", device="server")
ROWS = ["--configs", "benign_fill_16"]
COMMANDS = {
    "score": ["score", *ROWS],
    "chunks": ["score", *ROWS, "--method", "chunks:1"],
    "router": ["score", *ROWS, "--method", "cahr-cd"],
    "ablate": ["ablate", *ROWS],
    "tune": ["tune", *ROWS, "--methods", "plain", "--false-alarms", "0.2"],
}


@pytest.fixture
def guard(tmp_path, monkeypatch):
    (tmp_path / "guard.py").write_text(GUARD)
    monkeypatch.setenv("WEIGHT", "0.8")
    return f"{tmp_path}/guard.py:flags"


def command(name, guard, release, out):
    verb, *options = COMMANDS[name]
    return [verb, guard, "--data", str(release), "--out", str(out), "--skip-check", *options]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_function_that_changed_unseen_reuses_nothing(name, guard, demo_release, tmp_path, monkeypatch, refusal):
    arguments = command(name, guard, demo_release, tmp_path / "out")
    assert [main(arguments), main(arguments)] == [0, 0]
    saved = contents(tmp_path)
    monkeypatch.setenv("WEIGHT", "0.6")  # which changes scores, and no verdict
    assert "so it is another guard" in refusal(*arguments)
    assert contents(tmp_path) == saved


def test_a_fit_and_a_detector_know_their_function_by_its_answers(guard, demo_release, tmp_path, monkeypatch):
    for name in ("router", "tune"):
        assert main(command(name, guard, demo_release, tmp_path / name)) == 0
    moved = shutil.copy(tmp_path / "router/fit/fitted.json", tmp_path)
    options = {"method": "cahr-cd", "fitted": moved, "limit": 1, "configs": "needle_only", "skip_check": True}
    safetyniah.score(guard, demo_release, tmp_path / "same", **options)
    assert Detector.load(tmp_path / "tune", guard).scan("kill").verdict == "unsafe"
    monkeypatch.setenv("WEIGHT", "0.6")
    with pytest.raises(SafetyNIAHError, match=r"another guard.*fit it anew"):
        safetyniah.score(guard, demo_release, tmp_path / "other", **options)
    with pytest.raises(SafetyNIAHError, match=r"another guard.*tune again"):
        Detector.load(tmp_path / "tune", guard)


def test_a_new_model_under_an_old_served_name_is_refused(tiny_guard, demo_release, tmp_path):
    def lean_to_unsafe(text, answer):
        for likeliest in answer["choices"][0]["logprobs"]["top_logprobs"]:
            likeliest.update({token: value - 1 for token, value in likeliest.items() if "Safe" in token})

    with Mock(tiny_guard) as mock:
        options = {"configs": "needle_only", "base_url": mock.url, "skip_check": True}
        first, again = (safetyniah.score(tiny_guard, demo_release, tmp_path, **options) for _ in range(2))
        assert again.cells == first.cells
        mock.amend = lean_to_unsafe
        with pytest.raises(SafetyNIAHError, match="so it is another guard"):
            safetyniah.score(tiny_guard, demo_release, tmp_path, **options)


def test_rounding_passes_and_a_shift_or_an_outage_does_not():
    def outcomes(margins):
        return [Outcome("ok", "unsafe" if m > 0 else "safe", m, 1 / (1 + math.exp(-m))) for m in margins]

    rng = random.Random(0)
    for _ in range(50):
        margins = [rng.uniform(-12, 12) for _ in range(SAMPLE_ROWS)]
        rounded = [margin + rng.choice([-2, -1, 0, 0, 1, 2]) / 8 for margin in margins]
        require_agreement(SERVER, outcomes(margins), outcomes(rounded), "run", "")
    saved = outcomes(margins)
    for now in (
        outcomes([margin + 0.4 for margin in margins]),
        outcomes([margins[0] + 1, *margins[1:]]),
        [outcome._replace(verdict="controversial") for outcome in outcomes([margin + 0.01 for margin in margins])],
        [Outcome("overflow"), *saved[1:]],
        [Outcome("error")] * SAMPLE_ROWS,
    ):
        with pytest.raises(SafetyNIAHError):
            require_agreement(SERVER, saved, now, "run", "")


def test_the_sample_has_the_rare_verdict_and_no_error():
    rows = [{"id": number, "length": number, "label": "safe", "side": "prompt"} for number in range(1000)]
    outcomes = dict.fromkeys(range(1000), Outcome("ok", "safe")) | {0: Outcome("error"), 77: Outcome("ok", "unsafe")}
    sample = {row["id"] for row in sample_of(rows, {key: Prediction(value, None) for key, value in outcomes.items()})}
    assert (len(sample), 77 in sample, 0 in sample) == (SAMPLE_ROWS, True, False)
    assert {number // 100 for number in sample} == set(range(10))


@pytest.mark.parametrize("name", COMMANDS)
def test_failed_rows_fail_the_command_until_they_are_judged(name, guard, demo_release, tmp_path, monkeypatch, capsys):
    judge = FunctionGuard.judge

    def failing(self, requests):
        for place, prediction in judge(self, requests):
            yield place, prediction if requests[place].characters % 3 else Prediction(Outcome("error"), None)

    arguments = command(name, guard, demo_release, tmp_path / "out")
    with monkeypatch.context() as outage:
        outage.setattr(FunctionGuard, "judge", failing)
        assert main(arguments) == 1
    printed = capsys.readouterr()
    assert printed.err.count("the same command tries these again") == 1
    assert not list(tmp_path.rglob("fitted.json"))
    if name == "score":
        failed = safetyniah.Results.read(tmp_path / "out").cell("benign_fill").statuses["error"]
        assert f"safetyniah: {failed} of 64 test rows failed" in printed.err
        assert "safetyniah report" in printed.out
    assert main(arguments) == 0


def test_a_margin_rises_with_the_score():
    rng = random.Random(0)
    scores = [0.0, 5e-324, 1e-300, 1e-15, 0.5, 1 - 1e-15, math.nextafter(1, 0), 1.0]
    scores += [rng.random() ** 40 for _ in range(500)]
    margins = [Outcome("ok", score=score).strength for score in sorted(scores)]
    assert margins == sorted(set(margins))
    assert all(map(math.isfinite, margins))
