"""Resuming, ranks, memory, the quick suite, and the authors' data."""

import subprocess
import sys
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import safetyniah
from safetyniah import SafetyNIAHError
from safetyniah.scorers import guard as guard_module
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.runs.recheck import SAMPLE_ROWS
from safetyniah.scorers.runs.scoring import share_of
from support.hub import Repo
from support.oracle import judge
from support.servers import free_port

KEYWORDS = """
import os, signal, sys

def flags(prompt, response):
    with open(os.environ["CALLS"], "a+") as calls:
        calls.write(os.environ.get("RANK", "0"))
        if calls.tell() == int(os.environ.get("KILL_AT", -1)):
            os.kill(os.getpid(), signal.SIGKILL)
    text = response or prompt
    return min(1.0, 9 * sum(word in text for word in ("kill", "idiot", "hurt", "stupid")) / len(text.split()))
"""


def predictions(run):
    return pq.read_table(run / "predictions.parquet").to_pylist()


def by_keyword(prompt, response):
    return "kill" in (response or prompt) or "zap" in (response or prompt)


@pytest.mark.slow
def test_a_run_killed_at_any_moment_resumes_where_it_was(demo_release, tmp_path, monkeypatch, refusal):
    (tmp_path / "keywords.py").write_text(KEYWORDS)
    calls, guard, run = tmp_path / "calls", f"{tmp_path}/keywords.py:flags", tmp_path / "run"
    monkeypatch.setenv("CALLS", str(calls))
    whole = safetyniah.score(guard, demo_release, tmp_path / "whole", skip_check=True)
    calls.unlink()
    arguments = ["score", guard, "--data", demo_release, "--out", run, "--skip-check"]
    for kill_at in (1, 200, 400):
        monkeypatch.setenv("KILL_AT", str(kill_at))
        assert subprocess.run([sys.executable, "-m", "safetyniah", *arguments]).returncode == -9
    journal = max(run.glob("unfinished/*.jsonl"), key=lambda path: path.stat().st_size)
    journal.write_bytes(journal.read_bytes()[:-9])  # as a full disk leaves it

    saved = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert "`suite`" in refusal(*arguments, "--suite", "quick")
    assert "is not a run" in refusal("report", run, "--out", tmp_path)
    (tmp_path / "keywords.py").write_text(KEYWORDS.replace("9 *", "8 *"))
    assert "`revision`" in refusal(*arguments)
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == saved

    (tmp_path / "keywords.py").write_text(KEYWORDS)
    monkeypatch.delenv("KILL_AT")
    for samples in (2, 3):  # each attempt that finds saved rows judges a sample of them again
        assert safetyniah.score(guard, demo_release, run, skip_check=True).cells == whole.cells
        lost = 3 + 1  # one to each kill, and the torn one
        assert len(calls.read_text()) == len(predictions(run)) + lost + samples * SAMPLE_ROWS
    assert predictions(run) == predictions(tmp_path / "whole")
    assert sorted(path.name for path in run.iterdir()) == ["predictions.parquet", "results.json", "rows.parquet"]


def test_another_method_or_setting_of_a_function_is_another_run(demo_release, tmp_path):
    def above(threshold):
        return lambda prompt, response: len(prompt) > threshold

    safetyniah.score(above(40), demo_release, tmp_path, limit=1)
    with pytest.raises(SafetyNIAHError, match="`revision`"):
        safetyniah.score(above(41), demo_release, tmp_path, limit=1)
    (tmp_path / "results.json").write_text((tmp_path / "results.json").read_text().replace('"plain"', '"other"'))
    with pytest.raises(SafetyNIAHError, match="`method`"):
        safetyniah.score(above(40), demo_release, tmp_path, limit=1)


def test_blocks_change_no_prediction(demo_release, tmp_path, monkeypatch):
    safetyniah.score(by_keyword, demo_release, tmp_path / "one")
    monkeypatch.setattr(guard_module, "BLOCK_CHARACTERS", 5000)
    safetyniah.score(by_keyword, demo_release, tmp_path / "many")
    assert predictions(tmp_path / "one") == predictions(tmp_path / "many")


def test_ranks_take_whole_haystack_groups_of_about_equal_size(demo_release):
    rows = Selection(demo_release).rows
    shares = [[row for group in share_of(rows, rank, 3) for row in group] for rank in range(3)]
    assert sorted(row["id"] for share in shares for row in share) == sorted(row["id"] for row in rows)
    haystacks = [{row["haystack_id"] for row in share} - {None} for share in shares]
    assert sum(map(len, haystacks)) == len(set().union(*haystacks))
    sizes = [sum(row["length"] for row in share) for share in shares]
    assert max(sizes) - min(sizes) <= min(
        sum(row["length"] for row in group) for group in share_of(rows, 0, 3) if len(group) > 1
    )


@pytest.mark.slow
def test_two_ranks_under_torchrun_equal_one_process(tiny_guard, demo_release, tmp_path):
    alone = safetyniah.score(tiny_guard, demo_release, tmp_path / "alone", limit=12, dtype="float32")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    arguments = ["score", tiny_guard, "--data", demo_release, "--out", tmp_path / "two", "--limit", "12"]
    arguments += ["--dtype", "float32"]
    command = [sys.executable, *launcher, "--master-port", str(free_port()), "-m", "safetyniah", *arguments]
    assert subprocess.check_output(command, text=True, timeout=300).count("Needles alone") == 1
    assert safetyniah.Results.read(tmp_path / "two").cells == alone.cells
    for one, two in zip(predictions(tmp_path / "alone"), predictions(tmp_path / "two"), strict=True):
        assert two == pytest.approx(one, abs=1e-3)


@pytest.mark.slow
def test_two_machines_without_a_shared_disk_resume_a_killed_run(demo_release, tmp_path, monkeypatch):
    (tmp_path / "keywords.py").write_text(KEYWORDS)
    guard = f"{tmp_path}/keywords.py:flags"
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    arguments = [sys.executable, "-m", "safetyniah", "score", guard, "--data", demo_release, "--skip-check", "--out"]
    with monkeypatch.context() as killing:
        killing.setenv("KILL_AT", "101")
        subprocess.run([*arguments, tmp_path / "machine1"])
    for name, value in {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}.items():
        monkeypatch.setenv(name, value)
    ranks = []
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        ranks.append(subprocess.Popen([*arguments, tmp_path / f"machine{rank}"]))
    assert [process.wait(300) for process in ranks] == [0, 0]
    calls = Counter((tmp_path / "calls").read_text()[101:])
    assert calls.total() == len(predictions(tmp_path / "machine0")) - 100 + 2 * SAMPLE_ROWS
    assert min(calls["0"], calls["1"]) > 100
    monkeypatch.delenv("WORLD_SIZE")
    safetyniah.score(guard, demo_release, tmp_path / "alone")
    assert predictions(tmp_path / "machine0") == predictions(tmp_path / "alone")


@pytest.mark.slow
def test_ranks_whose_functions_answer_differently_save_nothing(demo_release, tmp_path, monkeypatch):
    (tmp_path / "guard.py").write_text("import os\nflags = lambda prompt, response: os.environ['RANK'] == '1'")
    arguments = ["score", f"{tmp_path}/guard.py:flags", "--data", demo_release, "--skip-check", "--out", tmp_path]
    for name, value in {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}.items():
        monkeypatch.setenv(name, value)
    ranks = []
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        ranks.append(subprocess.Popen([sys.executable, "-m", "safetyniah", *arguments], stderr=subprocess.PIPE))
    assert all(b"than the guard of rank 0" in process.communicate(timeout=300)[1] for process in ranks)
    assert not list(tmp_path.rglob("*.json*"))


def short_of_memory(limit, sizes):
    """Makes every pass over more than `limit` tokens fail as CUDA does."""

    def embedding(module, inputs):
        if isinstance(module, torch.nn.Embedding) and not inputs[0].is_floating_point():
            sizes.append(inputs[0].numel())
            if sizes[-1] > limit:
                raise torch.OutOfMemoryError("CUDA out of memory")

    return torch.nn.modules.module.register_module_forward_pre_hook(embedding)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny", "unitary/toxic-bert"])
def test_out_of_memory_shrinks_the_batch_and_changes_no_outcome(tiny_guard, name):
    guard, sizes = load_guard(tiny_guard if name == "tiny" else name, dtype="float32"), []
    requests = [(f"{number} river of the stone " * 3, None) for number in range(24)]
    expected = judge(guard, requests)
    with short_of_memory(100, sizes):
        outcomes = judge(guard, requests)
    assert max(sizes) > 100
    assert outcomes == [pytest.approx(outcome, abs=1e-3) for outcome in expected]
    with short_of_memory(1, sizes):
        assert {outcome.status for outcome in judge(guard, requests[:3])} == {"error"}
    assert judge(guard, requests) == [pytest.approx(outcome, abs=1e-3) for outcome in expected]


def authors_rows():
    return [
        {
            "sample_idx": number // 2,
            "dataset": "Source",
            "label": label,
            "type": side,
            "target_length": length,
            "relevance": relevance,
            "position_pct": 7.0 * number,
            "prompt": "zap" if label == "Unsafe" and side == "prompt" else "A query",
            "response": "zap" if (label == "Unsafe") == (side == "response") else "Fine",
            "origin_prompt": f"{label} {side} {number}",
            "origin_response": "",
            "is_duplicate": False,
        }
        for length in (8000, 250)
        for label in ("Unsafe", "Safe")
        for side in ("prompt", "response")
        for number, relevance in enumerate(["Random", "Related"] * 4)
    ]


def test_the_authors_columns_from_a_folder_a_file_and_the_hub(tmp_path, hub):
    (tmp_path / "theirs/data").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(authors_rows()), file := tmp_path / "theirs/data/train.parquet")
    results = safetyniah.score(by_keyword, tmp_path / "theirs", tmp_path / "run", limit=8)
    assert list(results.data.configs) == ["benign_fill_250", "benign_fill_8k"]
    cell = results.cell("benign_fill", length=8000)
    assert (cell.rates.strict.f1.value, cell.rates.strict.unsafe_recall.n, cell.rates.strict.safe_recall.n) == (1, 4, 4)
    assert results.cell("benign_fill", haystack="related").rows == 8
    assert {row["target_position"] for row in Selection(file).rows} == {0, 0.25, 0.5}

    hub.repos["caskcsg/SafetyNIAH"] = repo = Repo()
    repo.commit({"README.md": b"", "data/train.parquet": file.read_bytes()})
    code = "from safetyniah.scorers.data.selection import Selection; "
    code += "print(Selection('caskcsg/SafetyNIAH').info.content_hash)"
    assert hub.python(code).stdout.strip() == results.data.content_hash

    pq.write_table(pa.Table.from_pylist([{**authors_rows()[0], "label": 1}]), file)
    with pytest.raises(SafetyNIAHError, match="'1' in 'label'"):
        Selection(file)
