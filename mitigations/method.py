"""What a method is: one object that parses its name, describes itself, and turns a guard into a better one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, Unpack

from ..core.schema import Side
from ..scorers.data.selection import Selection
from ..scorers.guard import Guard
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions
from ..scorers.runs.results import PLAIN, identify
from ..scorers.runs.scoring import ScoredRun, score_rows

Learnt = Mapping[str, Any]  # what a method took from its fit, as JSON; runs and submissions record it

COUNT = r"[1-9]\d{0,6}"  # the pattern of a whole number in a method's name


class Method:
    """A way to use a guard on long text. A subclass sets the three constants, and is listed in registry.py."""

    FORM: ClassVar[str]  # how users write it
    SUMMARY: ClassVar[str]  # what it does, in one line
    PATTERN: ClassVar[str]  # matches its names; each named group that matched is a keyword of the constructor
    ASKS_THE_GUARD: ClassVar[bool] = True  # if not, what `load` returns has no verdicts to check or to share

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """Returns the method with this name, or None if the name is not of this class's form."""
        match = re.fullmatch(cls.PATTERN, name)
        if match is None:
            return None
        return cls(name, **{setting: value for setting, value in match.groupdict().items() if value})

    def load(self, guard: GuardName, sides: Sequence[Side] | None, **options: Unpack[GuardOptions]) -> Guard:
        """Loads what `apply` takes, which for most methods is the whole guard."""
        return load_guard(guard, sides, **options)

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        """Returns a guard that judges with this method. Only a fitted method needs `learnt`."""
        raise NotImplementedError

    def score(
        self, guard: Guard, selection: Selection, out: Path, learnt: Learnt | None = None, *, progress: bool
    ) -> ScoredRun:
        """Scores the guard under this method into the run folder `out`, resuming what is there."""
        identity = identify(guard.info, selection.info, method=self.name)
        identity.fitted = dict(learnt or {})
        return score_rows(self.apply(guard, learnt), selection, identity, out, progress=progress)


class Plain(Method):
    """The guard as it is."""

    FORM = PATTERN = PLAIN
    SUMMARY = "the guard reads the whole text at once"

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return guard
