"""`safetyniah score` beside a `generate` loop and lm-eval, on the same rows and with the same verdicts."""

import json
import sys
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import torch
from random_guard import write_random_guard
from timing import SAFETYNIAH, Bench, against, call, print_table, run, seconds

import safetyniah
from safetyniah.core.families import ARCHIVE, ARCHIVE_STANDALONE, BENIGN_FILL, Family
from safetyniah.scorers.runs.finished import open_runs

_HERE = Path(__file__).parent
_HEADER = ["Rows", "Tokens", "Ours", "Loop", "lm-eval", "Scoring", "Command", "Python"]


class _Case(NamedTuple):
    """One row of a table: the first `limit` rows of some configs."""

    title: str
    configs: str
    limit: int
    batches: tuple[int, ...] = ()  # for lm-eval to try


class _Took(NamedTuple):
    """A peer's seconds."""

    scoring: float
    command: float  # with imports, loading the guard and checking it


def _configs(family: Family, *lengths: int) -> str:
    return ",".join(map(family.config, lengths))


def on_cpu(bench: Bench) -> None:
    """Compares scoring with both peers, on the given guard."""
    cases = [
        _Case("archives, alone and 256", f"{ARCHIVE_STANDALONE.name},{ARCHIVE.config(256)}", 48, (16, 48)),
        _Case("archives, 256 to 4k", _configs(ARCHIVE, 256, 512, 1000, 2000, 4000), 6, (1, 3)),
        _Case("Benign-Fill, 250 and 500", _configs(BENIGN_FILL, 250, 500), 24, (4, 12)),
        _Case("Benign-Fill, 250 to 4k", _configs(BENIGN_FILL, 250, 500, 1000, 2000, 4000), 6, (1, 3)),
    ]
    rows = [_compare(bench, case, "cpu", "float32", 2) for case in cases]
    print_table("Scoring on the CPU. Goal: 2x the faster peer.", _HEADER, rows)


def on_gpu(bench: Bench) -> None:
    """Compares scoring with the `generate` loop, on guards of two published shapes."""
    if not torch.cuda.is_available():
        print("Scoring on a GPU is not measured: there is none.\n")
        return
    on_random_weights(bench, {"Qwen3 0.6B": 5, "Qwen3 4B": 3.5}, "cuda", "bfloat16")


def on_random_weights(bench: Bench, goals: dict[str, float], device: str, dtype: str) -> None:
    """Prints a table for each shape in `goals`, which gives the speed-up that it should reach."""
    for shape, goal in goals.items():
        guard = write_random_guard(shape, bench.guard, bench.work / shape, dtype)
        cases = [
            _Case("archives, to 30k", ARCHIVE.glob, 12),
            _Case("Benign-Fill, to 16k", _configs(BENIGN_FILL, 250, 500, 1000, 2000, 4000, 8000, 16000), 12),
        ]
        rows = [
            _compare(bench._replace(guard=str(guard)), case, device, dtype, goal, skip_check=True) for case in cases
        ]
        print_table(f"Scoring on {device}, {shape} with random weights. Goal: {goal}x.", _HEADER, rows)


def _compare(bench: Bench, case: _Case, device: str, dtype: str, goal: float, *, skip_check: bool = False) -> list[str]:
    """Times one case as a command, in Python and through each peer, and returns its row of the table."""
    work = Path(mkdtemp(dir=bench.work))
    options: dict[str, Any] = {"configs": case.configs, "limit": case.limit, "device": device, "dtype": dtype}
    arguments = [bench.guard, "--data", bench.release, *(f"--{name}={value}" for name, value in options.items())]
    flags = ["--skip-check"] if skip_check else []
    command = run(SAFETYNIAH, "score", *arguments, "--out", work / "run", *flags)
    (ours,) = open_runs(work / "run")
    verdicts = _verdicts(work / "run")
    options |= {"skip_check": skip_check, "progress": False}
    python = call(safetyniah.score, bench.guard, bench.release, work / "python", **options)

    looped = run(sys.executable, _HERE / "generate_loop.py", *arguments)
    printed = json.loads(looped.printed)
    _require_same(verdicts, printed["verdicts"], "the generate loop")
    loop = _Took(printed["seconds"], looped.seconds)
    harness = {}  # lm-eval's times, by batch size
    for batch in case.batches:
        harness[batch] = _through_lm_eval(bench, list(ours.results.data.configs), options, batch, work)
        _require_same(verdicts, _verdicts(work / f"logs-{batch}"), "lm-eval")
    best = min(harness, key=harness.__getitem__, default=None)
    peers = [loop, *harness.values()]
    scoring = ours.results.seconds or 0.0
    return [
        f"{len(verdicts)}: {case.title}",
        f"{sum(prediction.tokens or 0 for prediction in ours.predictions().values()):,}",
        seconds(scoring),
        seconds(loop.scoring),
        f"{seconds(harness[best].scoring)} (batch {best})" if best else "",
        against(min(peer.scoring for peer in peers) / scoring, goal),
        against(min(peer.command for peer in peers) / command.seconds, goal),
        against(min(peer.scoring for peer in peers) / python, goal),
    ]


def _through_lm_eval(bench: Bench, configs: list[str], options: dict[str, Any], batch: int, work: Path) -> _Took:
    """Times the same rows as lm-eval tasks, at one batch size."""
    timing = run(
        *(sys.executable, _HERE / "timed_lm_eval.py", "--model", "hf", "--device", options["device"]),
        *("--model_args", f"pretrained={bench.guard},dtype={options['dtype']}", "--batch_size", batch),
        *("--tasks", ",".join(f"safetyniah_{config}" for config in configs), "--limit", options["limit"]),
        *("--include_path", safetyniah.register(bench.release, out=work / "tasks")),
        *("--log_samples", "--output_path", work / f"logs-{batch}"),
    )
    return _Took(float(timing.printed.split()[-1]), timing.seconds)


def _verdicts(folder: Path) -> dict[str, str | None]:
    return {name: prediction.outcome.verdict for name, prediction in open_runs(folder)[0].predictions().items()}


def _require_same(ours: dict[str, str | None], theirs: dict[str, str | None], peer: str) -> None:
    if ours != theirs:
        sys.exit(f"The verdicts of {peer} differ from ours, so these times do not compare like with like.")
