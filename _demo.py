"""`safetyniah demo`."""

from pathlib import Path

from ._score import score
from .builder.build import build
from .core.families import BENIGN_FILL, NEEDLE_ONLY
from .reports.pages import REPORT_FOLDERS, check_folder
from .reports.report import MODEL_CARD, report
from .scorers.runs.results import Results
from .scorers.runs.run_folder import check_run_folder

DEMO_GUARD = "unitary/toxic-bert"
_CONFIGS = [NEEDLE_ONLY.glob, BENIGN_FILL.glob]


def demo(out: str | Path = "safetyniah-demo", *, progress: bool = True) -> Results:
    """Builds a small sample, scores a small guard on it and draws the curve, in about a minute.

    The guard is scored twice: on whole texts, and a sentence at a time. Returns the first run's results.

    Args:
        out: The folder that gets the sample (release), both runs (run and chunked) and the page (index.html).
        progress: Show progress bars.
    """
    out = Path(out)
    check_folder(out, [MODEL_CARD], REPORT_FOLDERS)
    for run in ("run", "chunked"):
        check_run_folder(out / run)
    build("demo", out / "release", progress=False)
    plain = score(DEMO_GUARD, out / "release", out / "run", configs=_CONFIGS, progress=progress)
    score(DEMO_GUARD, out / "release", out / "chunked", configs=_CONFIGS, method="chunks:1", progress=progress)
    report([out / "run", out / "chunked"], out)
    return plain
