"""Fitting the methods that learn something on a release's `dev` split before they can judge."""

from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import TypeAdapter, ValidationError

from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, family_of
from ..core.files.stored import StoredFile
from ..core.schema import Side
from ..scorers.data.selection import Selection
from ..scorers.guard import Guard, GuardInfo
from ..scorers.runs.results import identify
from ..scorers.runs.run_folder import RunFolder
from ..scorers.runs.scoring import ScoredRun
from .method import Learnt, Method

Value = TypeVar("Value")

Heads = list[tuple[int, int]]  # each one's layer and number, the best first
RoutingTable = dict[Side, dict[int, str]]  # a method's name for each side and length


class Fit(StoredFile):
    """fitted.json: what methods learnt about one guard. Each part, once written, never changes."""

    FILE_NAME: ClassVar[str] = "fitted.json"
    KIND: ClassVar[str] = "fitted method"
    MADE_BY: ClassVar[str] = "score"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: GuardInfo
    data: str  # the content hash of the release
    heads: Heads | None = None  # all of them
    tables: dict[str, RoutingTable] = {}  # by router

    def require_guard(self, guard: GuardInfo, where: Path) -> None:
        """Refuses another guard. What was learnt carries over to another precision or window."""
        if field := self.guard.difference(guard, ignoring=("dtype", "window")):
            raise SafetyNIAHError(f"{where} was fitted for {self.guard.name} with another {field}; fit it anew.")


class FittedMethod(Method):
    """A method that has to be fitted before it is applied."""

    def fit(self, fitter: "Fitter") -> None:
        """Adds to `fitter.fit` whatever this method needs and that lacks."""
        raise NotImplementedError

    def learnt_from(self, fit: Fit) -> Learnt | None:
        """Returns the part of a fit that `apply` takes, or None if the fit lacks it."""
        raise NotImplementedError

    def read_part(self, learnt: Learnt | None, part: str, shape: type[Value]) -> Value:
        """Returns one part of what was learnt, checked, since it may come from a stranger's submission."""
        try:
            return TypeAdapter(shape).validate_python((learnt or {}).get(part))
        except ValidationError as error:
            raise SafetyNIAHError(f"The fit of {self.name} has no usable `{part}`; fit it anew.") from error


def dev_rows(data: str | Path, like: Selection) -> Selection:
    """Chooses Benign-Fill's `dev` rows with the suite, limit and lengths of `like`, or all lengths if it has none."""
    configs = [config for config in like.info.configs if family_of(config) == BENIGN_FILL]
    return Selection(data, configs or BENIGN_FILL.glob, "dev", like.info.limit, like.info.suite)


class Fitter:
    """Fits and scores one guard under several methods.

    The fit and every run are kept under `folder`, so that a second call scores nothing again.
    """

    def __init__(self, guard: Guard, dev: Selection, folder: Path, *, progress: bool) -> None:
        self.guard, self.dev, self._folder, self._progress = guard, dev, folder, progress
        self.fit = Fit(format_version=Fit.FORMAT_VERSION, guard=guard.info, data=dev.info.content_hash)
        if (folder / Fit.FILE_NAME).exists():
            self.fit = Fit.read(folder)
            self.fit.require_guard(guard.info, folder)
            if self.fit.data != dev.info.content_hash:
                raise SafetyNIAHError(f"{folder} holds a fit on other data; choose another folder, or delete this one.")

    def score(self, method: Method, selection: Selection, out: Path | None = None) -> ScoredRun:
        """Fits the method if it needs that, then scores it into `out`, or into a folder of its own."""
        out = out or self._folder / f"{selection.info.split}-{method.name.replace(':', '-')}"
        learnt = None
        if isinstance(method, FittedMethod):
            # A folder that holds another run is refused before any time is spent on fitting.
            RunFolder(out, identify(self.guard.info, selection.info, method=method.name))
            method.fit(self)
            learnt = method.learnt_from(self.fit)
        return method.score(self.guard, selection, out, learnt, progress=self._progress)

    def record(self, **parts: Any) -> None:
        """Saves new parts of the fit. Every process does, so that machines with no shared disk stay in step."""
        self.fit = self.fit.model_copy(update=parts)
        self._folder.mkdir(parents=True, exist_ok=True)
        self.fit.write(self._folder)
