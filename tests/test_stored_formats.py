"""Each folder under stored/ was written by a released version, and is never regenerated. format-1 is ca5233c's."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions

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
