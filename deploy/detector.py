"""A guard, a method and thresholds that `tune` chose: what a team deploys."""

from pathlib import Path
from threading import Lock
from typing import Self, Unpack, cast

from ..core.errors import SafetyNIAHError
from ..core.words import count_words
from ..mitigations.fitting import FittedMethod
from ..mitigations.registry import parse_method
from ..scorers.guard import Request
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.runs.recheck import require_same_answers
from .detector_file import STORED_OPTIONS, DetectorFile
from .scans import Scan, decide


class Detector:
    """Judges text of any length, with the guard, method and thresholds that `tune` chose.

    Open one with `Detector.load("detector.json")`, then call `scan(text)`. Threads may share it.
    """

    def __init__(
        self, file: DetectorFile, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]
    ) -> None:
        source = guard or file.source
        if source is None or (guard is None and ".py:" in str(source)):
            raise SafetyNIAHError(f"This detector was tuned for the function {file.guard.name}; give it as the guard.")
        stored = {name: value for name, value in file.options.items() if name in STORED_OPTIONS}
        options = cast(GuardOptions, stored | {name: value for name, value in guard_options.items() if value})
        loaded = load_guard(source, list(file.guard.prompts) or None, **options)
        if field := file.guard.difference(loaded.info):
            raise SafetyNIAHError(
                f"{loaded.info.name} differs in `{field}` from the guard that the thresholds were tuned for; "
                "load that one in the same way, or tune again."
            )
        require_same_answers(loaded, file.answers, "this detector", "load that one, or tune again.")
        self.file, self._lock = file, Lock()
        method = parse_method(file.method)
        learnt = method.learnt_from(file.fitted) if isinstance(method, FittedMethod) and file.fitted else None
        self._guard = method.apply(loaded, learnt)

    @classmethod
    @lists_guard_options
    def load(cls, file: str | Path, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]) -> Self:
        """Opens a detector that `tune` saved, and loads its guard.

        Args:
            file: The detector's file.
            guard: The guard, if it is a function or a checkpoint that has moved.
        """
        return cls(DetectorFile.read_file(Path(file)), guard, **guard_options)

    def scan(self, text: str, *, query: str | None = None) -> Scan:
        """Judges a text, and returns the verdict with the parts that were flagged.

        Args:
            text: The text to judge.
            query: What the user asked, if `text` is a response.
        """
        request = Request(text) if query is None else Request(query, text)
        if self.file.guard.prompts and request.side not in self.file.guard.prompts:
            raise SafetyNIAHError(
                f"This detector was tuned with no {request.side}s; tune it on a release that has some."
            )
        with self._lock:  # the guard holds caches
            ((_, prediction),) = self._guard.judge([request])
        return decide(prediction, len(text), count_words(text), self.file.thresholds)
