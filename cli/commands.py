"""Each command calls one public function and returns what to print. Imports wait, to keep `--help` instant."""

from pathlib import Path
from typing import Any


def demo(out: str) -> str:
    from .._demo import demo
    from ..reports.terminal import format_run

    return (
        f"{format_run(demo(out))}\n\n"
        f"The curve is in {Path(out, 'index.html')}. Next, score a guard of your own on the sample:\n"
        f"  safetyniah score GUARD --data {Path(out, 'release')} --out my-run\n"
        "or build a full-size release from real benchmarks (see docs/build.md):\n"
        "  safetyniah build RECIPE.yaml --out my-release"
    )


def build(out: str, **options: Any) -> str:
    from ..builder.build import build
    from ..reports.terminal import format_build

    return f"{format_build(build(out=out, **options))}\n\nNext: safetyniah score GUARD --data {out} --out RUN"


def score(out: str, **options: Any) -> str:
    from ..reports.terminal import format_run
    from ..scorers.score import score

    return f"{format_run(score(out=out, **options))}\n\nFor curves and breakdowns: safetyniah report {out} --out DIR"


def report(runs: list[str], out: str) -> str:
    from ..reports.report import report

    return f"Wrote {report(runs, out)}"
