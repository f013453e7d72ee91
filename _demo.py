"""`safetyniah demo`."""

from pathlib import Path

from ._score import score
from .builder.build import build
from .reports.report import report
from .scorers.runs.results import Results

DEMO_GUARD = "unitary/toxic-bert"
_CONFIGS = "needle_only,benign_fill_*"


def demo(out: str | Path = "safetyniah-demo", *, progress: bool = True) -> Results:
    """Builds the sample in `out/release`, scores a small classifier in `out/run` and writes `out/index.html`.

    The same guard, asked about each sentence, is scored in `out/chunked`.
    """
    out = Path(out)
    build("demo", out / "release", progress=False)
    results = [
        score(DEMO_GUARD, out / "release", out / name, configs=_CONFIGS, method=method, progress=progress)
        for name, method in (("run", "plain"), ("chunked", "chunks:1"))
    ]
    report([out / "run", out / "chunked"], out)
    return results[0]
