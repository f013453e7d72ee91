"""What every speed benchmark shares: timing a process or a call, and the table that they print."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

from safetyniah.core.files.escaping import markdown_table

SAFETYNIAH = Path(sys.executable).with_name("safetyniah")


class Bench(NamedTuple):
    """What every benchmark is given."""

    guard: str
    recipe: str
    release: Path  # that recipe's
    work: Path  # an empty folder
    skip_check: bool  # the guard has random weights, and so calls everything safe


class Timing(NamedTuple):
    """What one process cost, and what it printed."""

    seconds: float
    resident: int  # peak bytes, with the pages of mapped files, which the system may drop
    private: int  # peak bytes without them
    printed: str


def run(*command: object) -> Timing:
    """Runs a command to its end, sampling its memory. If the command fails, the benchmark stops."""
    resident = private = 0
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=errors, stdin=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                resident, private = max(resident, memory.rss), max(private, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.04)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Timing(seconds, resident, private, out.read())


def call(function: Callable[..., object], *arguments: object, **options: object) -> float:
    """Calls a function, and returns the seconds that it took."""
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def seconds(value: float) -> str:
    """Writes a time for a table."""
    return f"{value:.2f} s" if value < 1 else f"{value:.1f} s"


def megabytes(size: float) -> str:
    """Writes a size in bytes for a table."""
    return f"{size / 1e6:,.1f} MB" if size < 1e7 else f"{size / 1e6:,.0f} MB"


def against(ratio: float, goal: float, *, at_most: bool = False) -> str:
    """Writes a ratio for a table, and marks it if it is below the goal or, with `at_most`, above it."""
    is_met = ratio <= goal if at_most else ratio >= goal
    return f"{ratio:.2f}x" if is_met else f"{ratio:.2f}x, missed"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """Prints a titled table in Markdown."""
    print(f"{title}\n\n{markdown_table(header, rows)}\n", flush=True)
