"""After a kill at a random moment, or a full disk, nothing finished is lost and the same command gives the same."""

import random
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import safetyniah
from support.hub import TOKEN

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks and caps a process")]

# Imports once, and then runs the command for each fault in a child: killed at its Nth file or network operation, or
# with no file allowed to pass N bytes, which fails a write partway as a full disk does. It prints each exit status.
INTERRUPTED = """
import os, resource, signal, sys
import safetyniah._score, safetyniah.builder.build, safetyniah.cli.terminal
from safetyniah.cli.main import main

for kind, number in map(str.split, sys.stdin):
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        left = int(number)
        def count(event, arguments):
            global left
            if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "socket.connect", "guard"):
                if (left := left - 1) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        if kind == "kill":
            sys.addaudithook(count)
        elif kind == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (left, left))
        os._exit(main())
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
GUARD = """
import sys

def flags(prompt, response):
    sys.audit("guard")
    return len(prompt) % 7 / 7
"""


def attempts(arguments, faults, environment=None):
    """Yields after each attempt. The last one meets no fault."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-B", "-c", INTERRUPTED, *arguments]
    with subprocess.Popen(command, **pipes, text=True, env=environment, pipesize=2**20) as process:
        statuses = []
        for kind, number in [*faults, ("none", 0)]:
            print(kind, number, file=process.stdin, flush=True)
            statuses.append((kind, int(process.stdout.readline())))
            yield
        printed = process.communicate()[1]
    assert "Traceback" not in printed
    assert statuses[-1] == ("none", 0)
    assert {(kind, -9 if kind == "kill" else 1) for kind, _ in faults} <= set(statuses)
    assert printed.count("limit on a file's size") == statuses.count(("full", 1))


def seeded_faults(operations, size):
    rng = random.Random(0)
    return [fault for _ in range(8) for fault in [("kill", rng.randint(1, operations)), ("full", rng.randint(1, size))]]


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_build(demo_release, tmp_path):
    out, fresh = shutil.copytree(demo_release, tmp_path / "release"), safetyniah.build("demo", tmp_path / "new", seed=1)
    either = safetyniah.Manifest.read(out).content_hash, fresh.content_hash
    for _ in attempts(["build", "demo", "--out", out, "--seed", "1"], seeded_faults(260, 20_000)):
        assert safetyniah.verify(out, progress=False).content_hash in either
    assert files_of(out) == files_of(tmp_path / "new")


def test_score(demo_release, tmp_path):
    (tmp_path / "guard.py").write_text(GUARD)
    guard, out, saved = f"{tmp_path}/guard.py:flags", tmp_path / "run", [0]
    options = {"configs": "needle_only,benign_fill_16,benign_fill_32", "skip_check": True}
    whole = safetyniah.score(guard, demo_release, tmp_path / "whole", **options)
    arguments = ["score", guard, "--data", demo_release, "--out", out, "--configs", options["configs"], "--skip-check"]
    for _ in attempts(arguments, seeded_faults(300, 25_000)):
        lines = sum(path.read_bytes().count(b"\n") for path in out.glob("unfinished/*.jsonl"))
        saved.append(pq.read_metadata(out / "rows.parquet").num_rows if (out / "results.json").exists() else lines)
    assert saved == sorted(saved)
    assert len(set(saved)) > 2
    assert safetyniah.Results.read(out).cells == whole.cells
    assert files_of(out).keys() == files_of(tmp_path / "whole").keys()
    assert (out / "predictions.parquet").read_bytes() == (tmp_path / "whole/predictions.parquet").read_bytes()


def test_publish(demo_release, hub):
    hub.command("publish", demo_release, "org/whole", "--public")
    whole, kills = (
        hub.repos["org/whole"].files,
        [("kill", n) for n in sorted(random.Random(0).sample(range(60, 400), 12))],
    )
    hub.blobs.clear()
    for _ in attempts(["publish", demo_release, "org/killed", "--public"], kills, hub.environment(TOKEN, None)):
        repo = hub.repos.get("org/killed")
        assert repo is None or repo.files.keys() == whole.keys() or (repo.private and len(repo.commits) == 1)
    assert (repo.private, len(repo.commits), repo.tags) == (False, 2, {"v1": repo.head})
    assert {**repo.files, "README.md": b""} == {**whole, "README.md": b""}
