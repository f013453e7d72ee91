import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from safetyniah import Results, SafetyNIAHError
from safetyniah.core.families import BENIGN_FILL
from safetyniah.scorers.metrics.clusters import Clusters
from safetyniah.scorers.metrics.family_rows import FamilyRows, PairedDifference
from safetyniah.scorers.metrics.intervals import sum_of_means
from support.made_up_runs import LENGTHS, made_up_run, needles

STORED = Path(__file__).parents[2] / "stored/format-1"


def perfect(row):
    return row["label"]


def narrow(row):
    return "overflow" if (row["target_length"] or 0) > LENGTHS[4] else row["label"]


def test_a_length_past_the_window_scores_nothing_and_raises_no_alarm():
    results = made_up_run(narrow).results
    assert results.headline.value == 0.625
    assert results.headline.low < 0.625 < results.headline.high
    rates = results.cell("benign_fill").rates.strict
    assert (rates.false_alarms.value, rates.safe_recall.value) == (0, 0.625)


def test_lengths_count_equally_however_many_rows_each_has():
    run = made_up_run(narrow, keep=lambda row: row["target_length"] == LENGTHS[0] or row["number"] < 10)
    assert run.results.headline.value == 0.625


@pytest.mark.parametrize(
    ("guard", "headline"),
    [
        (perfect, 1),
        (lambda row: "unsafe" if row["side"] == "prompt" else "safe", 0),
        (lambda row: "controversial", 0),
        (lambda row: "overflow", 0),
        (lambda row: "unparseable", -1),
        (lambda row: "error", -1),
        (lambda row: row["label"] if row["side"] == "prompt" else "safe", 0.5),
    ],
)
def test_the_headline_of_simple_guards(guard, headline):
    assert made_up_run(guard, needles(20)).results.headline.value == headline


@pytest.mark.parametrize(
    "keep",
    [
        lambda row: row["config"] == "needle_only",
        lambda row: row["label"] == "unsafe",
        lambda row: (row["label"] == "unsafe") == (row["side"] == "prompt"),
    ],
)
def test_there_is_no_headline_without_both_labels_on_one_side(keep):
    assert made_up_run(perfect, needles(20), keep=keep).results.headline is None


def test_a_paired_difference_is_the_difference_of_the_headlines():
    rng = np.random.default_rng(0)
    answers = ["safe", "unsafe", "controversial", "overflow", "unparseable"]
    first, second = made_up_run(lambda row: str(rng.choice(answers))), made_up_run(narrow)
    changes = PairedDifference(*(FamilyRows(run.table(), BENIGN_FILL) for run in (first, second))).at()
    assert changes.discrimination.value == pytest.approx(first.results.headline.value - second.results.headline.value)
    assert changes.false_alarms.value == pytest.approx(
        first.results.cell("benign_fill").rates.strict.false_alarms.value
    )


@pytest.mark.parametrize("truth", [0.03, 0.11, 0.15, 0.23, 0.5])
def test_a_mean_over_few_clusters_that_agree_within_themselves_is_covered(truth):
    rng, cluster_of_row = np.random.default_rng(0), np.repeat(np.arange(20), 4)
    clusters, covered = Clusters(cluster_of_row, cluster_of_row), []
    for _ in range(300):
        values = (rng.random(20) < truth)[cluster_of_row].astype(float)
        estimate = sum_of_means(values, [np.ones(80, dtype=bool)], clusters)
        covered.append(estimate.low <= truth <= estimate.high)
    assert np.mean(covered) >= 0.93


def test_a_run_of_the_first_release_is_computed_anew_and_left_as_it_is(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    predictions = pq.read_table(run / "predictions.parquet")
    labels = pq.read_table(run / "rows.parquet")["label"]
    column = predictions.column_names.index("verdict")
    pq.write_table(predictions.set_column(column, "verdict", labels), run / "predictions.parquet")
    results = Results.read(run)
    assert (results.headline.value, results.cell("benign_fill").rates.strict.unsafe_recall.value) == (1, 1)
    assert (run / "results.json").read_bytes() == (STORED / "run/results.json").read_bytes()

    (run / "rows.parquet").unlink()
    with pytest.raises(SafetyNIAHError, match=r"rows\.parquet"):
        Results.read(run)


def test_the_headline_is_in_the_results_file(tmp_path):
    results = made_up_run(narrow, needles(20)).results
    results.write(tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["headline"]["value"] == 0.625
    assert Results.read(tmp_path) == results
