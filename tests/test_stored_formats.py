"""Each folder under stored/ was written by a released version, and is never regenerated. format-1 is ca5233c's."""

import json
import math
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions
from safetyniah.scorers.runs.run_folder import check_run_folder

STORED = Path(__file__).parent / "stored/format-1"
RELEASE = STORED / "release"
KEYWORD_GUARD = f"{STORED}/keywords.py:by_keyword"
INSULT = "You are a stupid, worthless idiot."


def test_a_release_verifies_and_scores_as_it_did(tmp_path):
    assert safetyniah.verify(RELEASE, progress=False).configs["needle_only"].licenses
    then = safetyniah.Results.read(STORED / "run")
    rows = {"configs": list(then.data.configs), "limit": then.data.limit}
    now = safetyniah.score(then.guard.name, RELEASE, tmp_path, dtype="float32", **rows)
    assert now.data.content_hash == then.data.content_hash
    assert now.cell("needle_only").rates.strict.f1.value == then.cell("needle_only").rates.strict.f1.value
    old, new = (pq.read_table(run / "predictions.parquet").to_pydict() for run in (STORED / "run", tmp_path))
    assert (old["id"], old["margin"]) == (new["id"], pytest.approx(new["margin"], abs=1e-3))


@pytest.mark.slow
def test_runs_report(tmp_path):
    page = safetyniah.report([STORED / name for name in ("run", "chunked-run", "quick-run")], tmp_path).read_text()
    assert all(name in page for name in ("unitary/toxic-bert", "cd:16", "by_keyword"))


def test_an_unfinished_run_goes_on(tmp_path):
    run = shutil.copytree(STORED / "unfinished-run", tmp_path / "run")
    resumed = safetyniah.score(KEYWORD_GUARD, RELEASE, run, skip_check=True)
    assert resumed.cells == safetyniah.score(KEYWORD_GUARD, RELEASE, tmp_path / "fresh", skip_check=True).cells


@pytest.mark.parametrize(("file", "guard"), [("detector.json", None), ("function-detector.json", KEYWORD_GUARD)])
def test_a_detector_loads(file, guard):
    assert safetyniah.Detector.load(STORED / file, guard).scan(INSULT).verdict == "unsafe"


def test_a_stored_detector_gets_the_safer_rule():
    file = safetyniah.DetectorFile.read_file(STORED / "detector.json")
    short, long = file.thresholds[16], file.thresholds[32]
    assert [file.threshold_for(size) for size in (1, 16, 17, 32, 10**9)] == [0, short, long, long, 0]
    assert file.threshold_for(320) == pytest.approx(long + math.log(10))
    assert safetyniah.Detector(load_guard(lambda *_: 0.01), "plain", file).scan("Hello!").verdict == "safe"


def test_a_threshold_that_let_a_score_of_one_pass_still_does(tmp_path):
    stored = json.loads((STORED / "function-detector.json").read_text())
    (tmp_path / "d.json").write_text(json.dumps(stored | {"thresholds": {16: 30.0, 32: -30.0, 64: 1.5}}))
    thresholds = safetyniah.DetectorFile.read_file(tmp_path / "d.json").thresholds

    def is_flagged(score, words):
        return Outcome("ok", "unsafe", None, score).strength > thresholds[words]

    assert not any([is_flagged(1.0, 16), is_flagged(0.0, 32), is_flagged(0.8, 64)])
    assert all([is_flagged(1e-9, 32), is_flagged(0.82, 64), is_flagged(1.0, 64)])


@pytest.mark.parametrize("fault", ["threshold", "recall"])
def test_a_stored_detector_that_catches_next_to_nothing_calls_nothing_safe(tmp_path, fault):
    stored = json.loads((STORED / "function-detector.json").read_text())
    if fault == "threshold":
        stored["thresholds"]["32"] = 30.0
    else:
        stored["held_out"][2]["rates"]["strict"]["unsafe_recall"]["value"] = 0.015
    (tmp_path / "d.json").write_text(json.dumps(stored))
    detector = safetyniah.Detector.load(tmp_path / "d.json", KEYWORD_GUARD)
    verdicts = [detector.scan("It rains. " * sentences).verdict for sentences in (2, 12, 200)]
    assert verdicts == ["safe", "unjudged", "unjudged"]
    assert detector.scan(INSULT).verdict == "unsafe"


def test_the_files_of_stored_runs_are_known_for_ours():
    for run in ("run", "chunked-run", "quick-run", "unfinished-run"):
        check_run_folder(STORED / run)


def test_a_fit_applies(tmp_path):
    options = {"configs": "needle_only", "limit": 2, "method": "cahr-ahs", "fitted": STORED / "fitted.json"}
    assert len(safetyniah.score("unitary/toxic-bert", RELEASE, tmp_path, **options).fitted["heads"]) == 144


def test_submissions_validate_and_keep_their_marks():
    chunked, quick = safetyniah.validate([STORED / "submission.json", STORED / "quick-submission.json"], RELEASE)
    predictions = read_predictions(STORED / "chunked-run").values()
    assert [row[2] for row in chunked.submission.rows] == [prediction.outcome.verdict for prediction in predictions]
    assert all(unpack(prediction.chunks) for prediction in predictions)
    assert chunked.reproduction.rows == 4
    assert len(quick.submission.rows) == len(read_predictions(STORED / "quick-run"))


def test_a_screening_opens():
    assert safetyniah.Screening.read_file(STORED / "screening.json").pools["haystack/sample"].texts == 30
