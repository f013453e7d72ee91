"""Every other command and its Python function, on the demo sample and on the whole release."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from timing import SAFETYNIAH, Bench, call, megabytes, print_table, run, seconds

import safetyniah
from safetyniah.core.families import BENIGN_FILL, HAYSTACK_ONLY, NEEDLE_ONLY, family_of, length_of
from safetyniah.scorers.data.selection import Selection

_KEYWORD_GUARD = """
def guard(prompt, response):
    return 0.9 if any(word in (response or prompt) for word in {words!r}) else 0.1
"""
_RUNS = 8

_Step = tuple[str, list[Any], dict[str, Any]]  # a command, its arguments and its options


def commands(bench: Bench) -> None:
    """Times each command, and then its Python function, on the demo and on the release."""
    import_module("safetyniah.scorers.guards.internals")  # so that no Python call pays for importing torch
    safetyniah.build("demo", bench.work / "demo", progress=False)
    cells: dict[str, list[str]] = {}
    for release, budget in ((bench.work / "demo", 0.2), (bench.release, 0.01)):
        by_command = bench.work / f"{release.name}-command"
        by_python = bench.work / f"{release.name}-python"
        command_steps = _steps(bench.guard, release, budget, by_command)
        python_steps = _steps(bench.guard, release, budget, by_python)
        for command_step, (name, arguments, options) in zip(command_steps, python_steps, strict=True):
            timing = run(SAFETYNIAH, *_command_line(*command_step))
            python = call(_function(name), *arguments, **options)
            cells.setdefault(name, []).extend([seconds(timing.seconds), seconds(python), megabytes(timing.resident)])
        start = run(
            *(sys.executable, "-m", "lm_eval", "--model", "hf", "--model_args", f"pretrained={bench.guard}"),
            *("--tasks", "safetyniah", "--include_path", by_command / "tasks", "--limit", 1, "--device", "cpu"),
            *("--metadata", '{"window": 160, "skip_check": true}'),  # so that next to no row is run
        )
        cells.setdefault("lm_eval start-up", []).extend([seconds(start.seconds), "", megabytes(start.resident)])
    header = [
        "Command",
        *(f"{size}: {what}" for size in ("Demo", "Release") for what in ("command", "Python", "memory")),
    ]
    print_table("The other commands.", header, [[name, *row] for name, row in cells.items()])
    fastest = min(run(SAFETYNIAH, "--help").seconds for _ in range(5))
    print(f"`safetyniah --help` takes {seconds(fastest)}. Goal: 0.3 s.\n")


def _command_line(name: str, arguments: list[Any], options: dict[str, Any]) -> list[Any]:
    """Spells a step as the words of a command."""
    words = [name, *(arguments[0] if isinstance(arguments[0], list) else arguments)]
    for option, value in options.items():
        flag = f"--{option.replace('_', '-')}"
        words.append(flag if value is True else f"{flag}={value}")
    return words


def _keyword_guard(release: Path, file: Path) -> str:
    """Writes a guard that looks for words that only unsafe needles have, and returns its name.

    It costs next to nothing, so the time is the package's own.
    """
    selection = Selection(release, f"{NEEDLE_ONLY.name},{HAYSTACK_ONLY.name}", "dev")
    words: dict[str, Counter[str]] = {"unsafe": Counter(), "safe": Counter()}
    for place, request in selection.texts(selection.rows):
        words[selection.rows[place]["label"]].update(request.audited.split())
    telling = [word for word, _ in words["unsafe"].most_common() if len(word) > 4 and word not in words["safe"]]
    file.write_text(_KEYWORD_GUARD.format(words=telling[:8]), encoding="utf-8")
    return f"{file}:guard"


def _steps(guard: str, release: Path, budget: float, out: Path) -> Iterator[_Step]:
    """Yields the steps to time, in an order in which each finds under `out` what it needs."""
    fill = [name for name in safetyniah.Manifest.read(release).configs if family_of(name) == BENIGN_FILL]
    short = ",".join(name for name in fill if (length_of(name) or 0) <= 1000)
    longest = Selection(release, fill[-1], limit=10)
    out.mkdir()
    texts = [request.audited for _, request in longest.texts(longest.rows)]
    (out / "text.txt").write_text("\n\n".join(texts), encoding="utf-8")
    keywords = _keyword_guard(release, out / "keywords.py")
    data, unchecked = {"data": release}, {"data": release, "skip_check": True}
    yield "verify", [release], {}
    yield "score", [keywords], unchecked | {"out": out / "run"}
    yield "report", [[out / "run"] * _RUNS], {"out": out / "report"}
    yield "submit", [out / "run"], {"out": out / "entry.json"}
    yield "validate", [[out / "entry.json"]], data
    yield "leaderboard", [[out / "entry.json"] * _RUNS], data | {"out": out / "site"}
    yield "tune", [keywords], unchecked | {"out": out / "detector.json", "configs": short, "false_alarms": budget}
    yield "scan", [[out / "text.txt"]], {"detector": out / "detector.json", "guard": keywords}
    yield "analyze", [guard], unchecked | {"out": out / "analysis", "configs": ",".join(fill[:2]), "limit": 4}
    yield "register", [release], {"out": out / "tasks"}


def _function(name: str) -> Callable[..., object]:
    """Returns the Python function that does what a command does."""

    def scan(files: list[Path], detector: Path, guard: str) -> object:
        return safetyniah.Detector.load(detector, guard).scan(files[0].read_text(encoding="utf-8"))

    return scan if name == "scan" else getattr(safetyniah, name)
