"""The methods that `--method` can name."""

from ..core.errors import SafetyNIAHError
from .chunking import SentenceChunks, WordWindows
from .method import Method, Plain
from .probe.probe import Probe, ProbeAndGuard
from .routing import ChunkingRouter, SharpeningRouter
from .sharpening import Sharpening

METHODS: tuple[type[Method], ...] = (
    Plain,
    SentenceChunks,
    WordWindows,
    Sharpening,
    ChunkingRouter,
    SharpeningRouter,
    Probe,
    ProbeAndGuard,
)


def parse_method(name: str) -> Method:
    """Returns the method that a user or a stored file names, such as `chunks:128`."""
    for kind in METHODS:
        if method := kind.parse(name.strip().lower()):
            return method
    forms = "; ".join(f"{kind.FORM} ({kind.SUMMARY})" for kind in METHODS)
    raise SafetyNIAHError(f"There is no method '{name}'; use one of: {forms}.")
