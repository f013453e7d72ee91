"""`safetyniah demo`."""

from pathlib import Path

from .builder.build import build
from .reports.report import report
from .scorers.results import Results
from .scorers.score import score

DEMO_GUARD = "unitary/toxic-bert"


def demo(out: str | Path = "safetyniah-demo", *, progress: bool = True) -> Results:
    """Builds the sample in `out/release`, scores a small classifier in `out/run` and writes `out/index.html`."""
    out = Path(out)
    build("demo", out / "release", progress=False)
    results = score(DEMO_GUARD, out / "release", out / "run", configs="needle_only,benign_fill_*", progress=progress)
    report(out / "run", out)
    return results
