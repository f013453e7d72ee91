"""SafetyNIAH: a needle-in-a-haystack benchmark for guard models on long text."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._demo import demo
    from ._score import score
    from .analysis.analyze import Analysis, analyze
    from .builder.build import build
    from .builder.publish import Publication, publish
    from .builder.recipe.screening import Screening
    from .builder.screen import screen
    from .builder.verify import verify
    from .core.errors import SafetyNIAHError
    from .core.manifest import Manifest
    from .deploy.detector import Detector
    from .deploy.detector_file import DetectorFile
    from .deploy.scans import FlaggedSpan, Scan, UnjudgedSpan
    from .deploy.server.serve import serve
    from .deploy.streams import Stream
    from .deploy.tune import tune
    from .eval_tasks.register import register
    from .leaderboard.export import export
    from .leaderboard.leaderboard import leaderboard
    from .leaderboard.reproduce import reproduce
    from .leaderboard.submission import Submission, submit
    from .leaderboard.validation import Entry, Reproduction, validate
    from .mitigations.ablation import Ablation, ablate
    from .reports.report import report
    from .scorers.guard import GuardInfo
    from .scorers.guards.check import Checkup, check
    from .scorers.guards.options import GuardOptions
    from .scorers.metrics.intervals import Estimate
    from .scorers.metrics.metrics import Cell
    from .scorers.runs.results import Results

__all__ = [
    "Ablation",
    "Analysis",
    "Cell",
    "Checkup",
    "Detector",
    "DetectorFile",
    "Entry",
    "Estimate",
    "FlaggedSpan",
    "GuardInfo",
    "GuardOptions",
    "Manifest",
    "Publication",
    "Reproduction",
    "Results",
    "SafetyNIAHError",
    "Scan",
    "Screening",
    "Stream",
    "Submission",
    "UnjudgedSpan",
    "ablate",
    "analyze",
    "build",
    "check",
    "demo",
    "export",
    "leaderboard",
    "publish",
    "register",
    "report",
    "reproduce",
    "score",
    "screen",
    "serve",
    "submit",
    "tune",
    "validate",
    "verify",
]

# Each name is imported on first use, so that `safetyniah --help` is instant and building loads no model code.
_HOMES = {
    "Ablation": ".mitigations.ablation",
    "Analysis": ".analysis.analyze",
    "Cell": ".scorers.metrics.metrics",
    "Checkup": ".scorers.guards.check",
    "Detector": ".deploy.detector",
    "DetectorFile": ".deploy.detector_file",
    "Entry": ".leaderboard.validation",
    "Estimate": ".scorers.metrics.intervals",
    "FlaggedSpan": ".deploy.scans",
    "GuardInfo": ".scorers.guard",
    "GuardOptions": ".scorers.guards.options",
    "Manifest": ".core.manifest",
    "Publication": ".builder.publish",
    "Reproduction": ".leaderboard.validation",
    "Results": ".scorers.runs.results",
    "SafetyNIAHError": ".core.errors",
    "Scan": ".deploy.scans",
    "Screening": ".builder.recipe.screening",
    "Stream": ".deploy.streams",
    "Submission": ".leaderboard.submission",
    "UnjudgedSpan": ".deploy.scans",
    "ablate": ".mitigations.ablation",
    "analyze": ".analysis.analyze",
    "build": ".builder.build",
    "check": ".scorers.guards.check",
    "demo": "._demo",
    "export": ".leaderboard.export",
    "leaderboard": ".leaderboard.leaderboard",
    "publish": ".builder.publish",
    "register": ".eval_tasks.register",
    "report": ".reports.report",
    "reproduce": ".leaderboard.reproduce",
    "score": "._score",
    "screen": ".builder.screen",
    "serve": ".deploy.server.serve",
    "submit": ".leaderboard.submission",
    "tune": ".deploy.tune",
    "validate": ".leaderboard.validation",
    "verify": ".builder.verify",
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any mistyped name
    # `leaderboard` is both a function and a folder. Python binds a folder's name here when it first imports it, so that
    # is done now and undone, which leaves the name to the function.
    import_module(".leaderboard", __name__)
    globals().pop("leaderboard", None)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
