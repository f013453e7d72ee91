"""Each folder under stored/ was written by a released version, and is never regenerated."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.builder.recipe.screening import Screening
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions

each_format = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name
)


@each_format
def test_a_stored_release_still_scores_and_a_stored_run_still_reports(stored, tmp_path):
    assert safetyniah.verify(stored / "release", progress=False).configs["needle_only"].licenses
    then = safetyniah.Results.read(stored / "run")
    now = safetyniah.score(then.guard.name, stored / "release", tmp_path, limit=then.data.limit, dtype="float32")
    assert now.data.content_hash == then.data.content_hash
    assert now.cell("needle_only").rates.strict.f1.value == then.cell("needle_only").rates.strict.f1.value
    old, new = (pq.read_table(run / "predictions.parquet").to_pydict() for run in (stored / "run", tmp_path))
    assert (old["id"], old["margin"]) == (new["id"], pytest.approx(new["margin"], abs=1e-3))
    assert then.guard.name in safetyniah.report(stored / "run", tmp_path).read_text()


@each_format
def test_a_stored_detector_fit_submission_and_screening_still_open(stored, tmp_path):
    scan = safetyniah.Detector.load(stored / "detector.json").scan("You are a stupid, worthless idiot.")
    assert (scan.verdict, scan.threshold) == ("unsafe", pytest.approx(0.91, abs=0.01))
    options = {"limit": 2, "method": "cahr-ahs", "fitted": stored / "fitted.json"}
    assert len(safetyniah.score("unitary/toxic-bert", stored / "release", tmp_path, **options).fitted["heads"]) == 144
    (entry,) = safetyniah.validate(stored / "submission.json", stored / "release")
    chunked = read_predictions(stored / "chunked-run")
    assert [row[2] for row in entry.submission.rows] == [own.outcome.verdict for own in chunked.values()]
    assert all(unpack(own.chunks) for own in chunked.values())
    assert Screening.read_file(stored / "screening.json").pools["haystack/sample"].texts == 30
