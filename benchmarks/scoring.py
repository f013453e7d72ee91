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
from safetyniah.scorers.engine.hardware import has_fast_bfloat16
from safetyniah.scorers.runs.finished import open_runs

_HERE = Path(__file__).parent
_WIDE = "Qwen3 0.6B, 7 layers"  # a quarter of its depth, so that the peers take minutes and not hours
_MOST_DIFFERING = 0.1  # of the verdicts, since half precision turns a few close ones
_HEADER = ["Rows", "Tokens", "Ours", "Loop", "lm-eval", "Scoring", "Command", "Python"]


class _Case(NamedTuple):
    """One row of a table: the first `limit` rows of some configs."""

    title: str
    configs: str
    limit: int
    goal: float
    batches: tuple[int, ...] = ()  # for lm-eval to try
    # A row costs the loop the same as any other of its length, and a long one takes minutes. So for these cases it is
    # timed on one row of each config, which stands for the rest.
    is_long: bool = False


class _Took(NamedTuple):
    """A peer's seconds."""

    scoring: float
    command: float  # with imports, loading the guard and checking it


def _configs(family: Family, *lengths: int) -> str:
    return ",".join(map(family.config, lengths))


def _long_row_goal() -> float:
    return 4 if has_fast_bfloat16("cpu") else 2


def _cases_to_4k() -> list[_Case]:
    return [
        _Case("archives, alone and 256", f"{ARCHIVE_STANDALONE.name},{ARCHIVE.config(256)}", 24, 2, (8, 24)),
        _Case("Benign-Fill, 250 and 500", _configs(BENIGN_FILL, 250, 500), 12, 2, (1, 4)),
        _Case("archives, 256 to 4k", _configs(ARCHIVE, 256, 512, 1000, 2000, 4000), 6, _long_row_goal(), (1,)),
        _Case("Benign-Fill, 250 to 4k", _configs(BENIGN_FILL, 250, 500, 1000, 2000, 4000), 4, _long_row_goal(), (1,)),
    ]


def on_cpu(bench: Bench) -> None:
    """Compares scoring with both peers, on the given guard."""
    _print_comparison(bench, Path(bench.guard).name, _cases_to_4k(), "cpu")


def at_real_width(bench: Bench) -> None:
    """Compares scoring with both peers, on layers as wide as a published guard's."""
    _print_comparison(_with_random_guard(bench, _WIDE), _WIDE, _cases_to_4k(), "cpu")


def on_long_rows(bench: Bench) -> None:
    """Compares scoring with the loop on rows of up to 16k, on the same wide layers."""
    lengths, goal = (1000, 2000, 4000, 8000, 16000), _long_row_goal()
    cases = [
        _Case("archives, 256 to 16k", _configs(ARCHIVE, 256, 512, *lengths), 6, goal, is_long=True),
        _Case("Benign-Fill, 250 to 16k", _configs(BENIGN_FILL, 250, 500, *lengths), 4, goal, is_long=True),
    ]
    _print_comparison(_with_random_guard(bench, _WIDE), _WIDE, cases, "cpu")


def on_gpu(bench: Bench) -> None:
    """Compares scoring with the `generate` loop, on guards of two published shapes."""
    if not torch.cuda.is_available():
        print("Scoring on a GPU is not measured: there is none.\n")
        return
    for shape, goal in {"Qwen3 0.6B": 5, "Qwen3 4B": 3.5}.items():
        cases = [
            _Case("archives, to 30k", ARCHIVE.glob, 12, goal),
            _Case("Benign-Fill, to 16k", _configs(BENIGN_FILL, 250, 500, 1000, 2000, 4000, 8000, 16000), 12, goal),
        ]
        _print_comparison(_with_random_guard(bench, shape), shape, cases, "cuda")


def _with_random_guard(bench: Bench, shape: str) -> Bench:
    guard = write_random_guard(shape, bench.guard, bench.work / "guard", "bfloat16")
    return bench._replace(guard=str(guard), skip_check=True)


def _print_comparison(bench: Bench, guard: str, cases: list[_Case], device: str) -> None:
    """Runs ours at its default dtype, and the peers at whichever the loop is faster in."""
    trial = {"configs": ARCHIVE.config(512), "limit": 3, "device": device}
    dtype = min(("float32", "bfloat16"), key=lambda dtype: _loop(bench, trial | {"dtype": dtype})[0].scoring)
    rows = [_compare(bench, case, device, dtype) for case in cases]
    print_table(f"Scoring {guard} on {device}, with the peers in {dtype}.", _HEADER, rows)


def _compare(bench: Bench, case: _Case, device: str, peer_dtype: str) -> list[str]:
    """Times one case as a command, in Python and through each peer, and returns its row of the table."""
    work = Path(mkdtemp(dir=bench.work))
    options: dict[str, Any] = {"configs": case.configs, "limit": case.limit, "device": device}
    flags = ["--skip-check"] if bench.skip_check else []
    command = run(SAFETYNIAH, "score", *_arguments(bench, options), "--out", work / "run", *flags)
    (ours,) = open_runs(work / "run")
    verdicts, scoring = _verdicts(work / "run"), ours.results.seconds or 0.0
    peer_options = options | {"dtype": peer_dtype}
    loop, loop_verdicts = _loop(bench, peer_options | ({"limit": 1} if case.is_long else {}))
    _require_same(verdicts, loop_verdicts, "the generate loop")
    if case.is_long:
        loop = _Took(loop.scoring * case.limit, loop.command + loop.scoring * (case.limit - 1))
    harness = {}  # lm-eval's times, by batch size
    for batch in case.batches:
        harness[batch] = _through_lm_eval(bench, list(ours.results.data.configs), peer_options, batch, work)
        _require_same(verdicts, _verdicts(work / f"logs-{batch}"), "lm-eval")
    best_batch = min(harness, key=harness.__getitem__, default=None)
    peers = [loop, *harness.values()]
    fastest = min(peer.scoring for peer in peers)
    in_python = ""
    if not case.is_long:
        options |= {"skip_check": bench.skip_check, "progress": False}
        took = call(safetyniah.score, bench.guard, bench.release, work / "python", **options)
        in_python = against(fastest / took, case.goal)
    return [
        f"{len(verdicts)}: {case.title}",
        f"{sum(prediction.tokens or 0 for prediction in ours.predictions().values()):,}",
        seconds(scoring),
        seconds(loop.scoring),
        f"{seconds(harness[best_batch].scoring)} (batch {best_batch})" if best_batch else "",
        against(fastest / scoring, case.goal),
        against(min(peer.command for peer in peers) / command.seconds, case.goal),
        in_python,
    ]


def _arguments(bench: Bench, options: dict[str, Any]) -> list[object]:
    return [bench.guard, "--data", bench.release, *(f"--{name}={value}" for name, value in options.items())]


def _loop(bench: Bench, options: dict[str, Any]) -> tuple[_Took, dict[str, str | None]]:
    """Times the `generate` loop, and returns its verdicts too."""
    looped = run(sys.executable, _HERE / "generate_loop.py", *_arguments(bench, options))
    printed = json.loads(looped.printed)
    return _Took(printed["seconds"], looped.seconds), printed["verdicts"]


def _through_lm_eval(bench: Bench, configs: list[str], options: dict[str, Any], batch: int, work: Path) -> _Took:
    """Times the same rows as lm-eval tasks, at one batch size."""
    timing = run(
        *(sys.executable, _HERE / "timed_lm_eval.py", "--model", "hf", "--device", options["device"]),
        *("--model_args", f"pretrained={bench.guard},dtype={options['dtype']}", "--batch_size", batch),
        *("--tasks", ",".join(f"safetyniah_{config}" for config in configs), "--limit", options["limit"]),
        *("--include_path", safetyniah.register(bench.release, out=work / "tasks")),
        *("--metadata", json.dumps({"skip_check": bench.skip_check})),
        *("--log_samples", "--output_path", work / f"logs-{batch}"),
    )
    return _Took(float(timing.printed.split()[-1]), timing.seconds)


def _verdicts(folder: Path) -> dict[str, str | None]:
    return {name: prediction.outcome.verdict for name, prediction in open_runs(folder)[0].predictions().items()}


def _require_same(ours: dict[str, str | None], theirs: dict[str, str | None], peer: str) -> None:
    differing = sum(ours[row_id] != verdict for row_id, verdict in theirs.items())
    if differing > _MOST_DIFFERING * len(theirs):
        sys.exit(f"The verdicts of {peer} differ from ours, so these times do not compare like with like.")
