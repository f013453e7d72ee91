"""With someone else's file at any path that it writes, a command refuses, and changes nothing."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.cli.main import main

GUARD = """
def flags(prompt, response):
    return any(word in (response or prompt) for word in ("idiot", "hurt", "bleed", "jackass", " and I", "less"))
"""
ROWS = "--data {release} --configs benign_fill_16 --skip-check"
TUNE = f"tune {{guard}} {ROWS} --out {{out}}/d.json --methods plain --false-alarms 0.3"
WHILE_RUNNING = ["unfinished", "unfinished/run.json", "unfinished/lock", "unfinished/0123456789abcdef.jsonl"]
# Each command, with the paths that it writes and has removed by its end.
COMMANDS = {
    "score": (f"score {{guard}} {ROWS} --out {{out}} --method chunks:1", WHILE_RUNNING),
    "router": (f"score {{guard}} {ROWS} --out {{out}} --method cahr-cd --limit 8", []),
    "ablate": (f"ablate {{guard}} {ROWS} --out {{out}} --limit 8", []),
    "tune": (TUNE, []),
    "documents": (
        f"{TUNE} --documents {{own}}",
        [],
    ),
    "analyze": (f"analyze {{model}} {ROWS} --out {{out}} --limit 4", []),
    "report": ("report {run} --out {out}", []),
    "leaderboard": ("leaderboard {run}.json --data {release} --out {out}", []),
}


def plant(path):
    """Writes a file of the user's, of the type that the name suggests."""
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"id": ["mine"], "score": [0.5]}), path)
    else:
        path.write_text('{"format_version": 1, "mine": true}')


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_every_path_that_a_command_writes(name, demo_release, tmp_path, refusal, request):
    (tmp_path / "guard.py").write_text(GUARD)
    out, earlier = tmp_path / "out", tmp_path / "earlier"
    values = {"guard": f"{tmp_path}/guard.py:flags", "release": demo_release, "out": out, "run": tmp_path / "run"}
    values["own"] = Path(safetyniah.__file__).parent / "builder/recipe/shipped/demo/filler.jsonl"
    if name == "analyze":
        values["model"] = request.getfixturevalue("tiny_guard")
    if name in ("report", "leaderboard"):
        assert main([word.format(**values) for word in f"score {{guard}} {ROWS} --out {{run}}".split()]) == 0
        safetyniah.submit(tmp_path / "run", tmp_path / "run.json")
    line, passing = COMMANDS[name]
    arguments = [word.format(**values) for word in line.split()]
    assert main(arguments) == 0
    written = [path.relative_to(out) for path in out.rglob("*") if "release" not in path.relative_to(out).parts]
    (out / "notes.txt").write_text("mine")
    assert main(arguments) == 0
    assert (out / "notes.txt").read_text() == "mine"
    out.rename(earlier)

    (tmp_path / "guard.py").write_text("raise SystemExit('The guard was loaded before the refusal.')")
    for path in [*written, *passing]:
        for is_rerun in (False, True):
            shutil.rmtree(out, ignore_errors=True)
            if is_rerun:
                shutil.copytree(earlier, out)
            plant(out / path)
            before = contents(out)
            assert str(out) in refusal(*arguments), path
            assert contents(out) == before, path


@pytest.mark.parametrize("path", ["index.html", "model-card.md", "run/rows.parquet", "chunked/chunks.parquet"])
def test_the_demo_refuses_before_it_builds(path, tmp_path, refusal):
    plant(tmp_path / path)
    assert "would be lost" in refusal("demo", "--out", tmp_path)
    assert list(contents(tmp_path)) == [tmp_path / path]


def test_a_run_leaves_other_files_among_its_journals(demo_release, tmp_path):
    (tmp_path / "guard.py").write_text(GUARD)
    plant(tmp_path / "unfinished/notes.jsonl")
    arguments = ["score", f"{tmp_path}/guard.py:flags", "--data", demo_release, "--out", tmp_path, "--limit", 1]
    assert main(list(map(str, arguments))) == 0
    assert [path.name for path in (tmp_path / "unfinished").iterdir()] == ["notes.jsonl"]
