"""The progress estimate, adding configs to a run, and the times that a run records."""

from unittest.mock import Mock

import pytest

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.scorers.engine import weights
from safetyniah.scorers.guard import Outcome, Prediction
from safetyniah.scorers.runs import results, scoring
from safetyniah.scorers.runs.row_times import share_out
from safetyniah.scorers.runs.work_done import WorkDone

SAFE, OVERFLOW = Prediction(Outcome("ok", "safe"), 100), Prediction(Outcome("overflow"), None)


def rows_of(*lengths):
    return [{"config": "c", "target_length": length} for length in lengths]


def test_rows_past_the_window_are_no_work_done_and_none_left():
    rows = rows_of(*[30_000] * 10, *[250] * 10)
    work = WorkDone(rows, [6 * row["target_length"] for row in rows])
    work.add(rows[0], OVERFLOW)
    assert work.share() == 0
    for row in rows[10:15]:
        work.add(row, SAFE)
    assert work.share() == 0.5


def test_a_long_row_weighs_more_than_its_length_unless_it_is_chunked():
    shares = []
    for prediction in (SAFE, SAFE._replace(chunks=b"some")):
        work = WorkDone(rows := rows_of(1, 2), [40_000, 120_000])
        work.add(rows[0], prediction)
        shares.append(work.share())
    assert shares == pytest.approx([1 / 7, 1 / 4], abs=1e-3)


def test_a_batchs_time_is_divided_by_tokens():
    saved = [("over", OVERFLOW, 1.0), ("a", SAFE, 5.0), ("b", SAFE._replace(tokens=300), 5.0), ("c", SAFE, 7.0)]
    assert share_out(saved) == {"a": 1.0, "b": 3.0, "c": 2.0}


def test_a_finished_run_takes_more_configs_and_keeps_its_rows_and_times(tiny_guard, demo_release, tmp_path, capsys):
    first = safetyniah.score(tiny_guard, demo_release, tmp_path / "run", configs="benign_fill_16", limit=4)
    capsys.readouterr()
    both = safetyniah.score(tiny_guard, demo_release, tmp_path / "run", configs="benign_fill_32", limit=4)
    printed = capsys.readouterr().err
    assert "Scoring test rows, plain" in printed
    assert "4 of 4 rows" in printed
    at_once = safetyniah.score(tiny_guard, demo_release, tmp_path / "all", configs=list(both.data.configs), limit=4)
    assert list(both.data.configs) == ["benign_fill_16", "benign_fill_32"]
    assert [cell.rates for cell in both.cells] == [cell.rates for cell in at_once.cells]
    assert list(both.seconds_per_row["benign_fill"]) == [16, 32]
    assert both.seconds_per_row["benign_fill"][16] == first.seconds_per_row["benign_fill"][16]
    assert safetyniah.score(tiny_guard, demo_release, tmp_path / "run", configs="benign_fill_16", limit=4) == both
    with pytest.raises(SafetyNIAHError, match="`limit`"):
        safetyniah.score(tiny_guard, demo_release, tmp_path / "run", configs="needle_only", limit=5)


def test_a_run_begun_with_other_versions_goes_on_only_if_its_rows_hold(tiny_guard, demo_release, tmp_path, monkeypatch):
    options = {"configs": "needle_only", "limit": 4, "skip_check": True}
    with monkeypatch.context() as earlier:
        earlier.setattr(results, "version", lambda name: "0.0.1")
        earlier.setattr(scoring, "write_run", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            safetyniah.score(tiny_guard, demo_release, tmp_path, **options)
    (journal,) = tmp_path.glob("unfinished/*.jsonl")
    saved = journal.read_text()
    journal.write_text(saved.replace('"ok"', '"unparseable"').replace('"safe"', "null").replace('"unsafe"', "null"))
    with pytest.raises(SafetyNIAHError, match="another guard"):
        safetyniah.score(tiny_guard, demo_release, tmp_path, **options)
    journal.write_text(saved)
    assert safetyniah.score(tiny_guard, demo_release, tmp_path, **options).cell("needle_only").rows == 4


def test_a_run_goes_on_in_the_dtype_that_it_began_with(tiny_guard, demo_release, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "has_fast_bfloat16", lambda device: True)
    options = {"configs": "needle_only", "limit": 2}
    assert safetyniah.score(tiny_guard, demo_release, tmp_path / "new", **options).guard.dtype == "bfloat16"
    safetyniah.score(tiny_guard, demo_release, tmp_path / "run", dtype="float32", **options)
    assert safetyniah.score(tiny_guard, demo_release, tmp_path / "run", **options).guard.dtype == "float32"
    with pytest.raises(SafetyNIAHError, match="`dtype`"):
        safetyniah.score(tiny_guard, demo_release, tmp_path / "run", dtype="bfloat16", **options)
