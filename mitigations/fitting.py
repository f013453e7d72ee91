"""Fitting the methods that learn something on a release's `dev` split before they can judge."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import TypeAdapter, ValidationError

from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, family_of
from ..core.files.ours import require_ours
from ..core.files.stored import StoredFile
from ..core.schema import SPLITS, Side
from ..scorers.data.data import open_data
from ..scorers.data.selection import Selection
from ..scorers.guard import Guard, GuardInfo, Prediction
from ..scorers.runs.recheck import (
    Answer,
    judge_rows,
    require_agreement,
    require_same_answers,
    sample_of,
    steady_answers,
)
from ..scorers.runs.results import Results, identify, read_predictions
from ..scorers.runs.run_folder import RunFolder, check_run_folder
from ..scorers.runs.scoring import ScoredRun, describe_failures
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
    needles: list[str] | None = None  # the ids of all that it may have seen; None if that was not recorded
    heads: Heads | None = None  # all of them
    tables: dict[str, RoutingTable] = {}  # by router
    probes: dict[str, dict[str, Any]] = {}  # by method, each as `FittedProbe` has it
    answers: list[Answer] = []  # by which a function or a server is known again

    def require_guard(self, guard: GuardInfo, where: Path) -> None:
        """Refuses another guard. What was learnt carries over to another precision or window."""
        if field := self.guard.difference(guard, ignoring=("dtype", "window")):
            raise SafetyNIAHError(f"{where} was fitted for {self.guard.name} with another {field}; fit it anew.")

    def require_unseen(self, selection: Selection, where: Path) -> None:
        """Refuses rows of another release whose needles the fit has seen, or may have."""
        if self.data == selection.info.content_hash:
            return
        if self.needles is None:
            raise SafetyNIAHError(
                f"{where} was fitted on another release, on needles that it does not list; fit it anew."
            )
        if seen := set(self.needles) & {row["needle_id"] for row in selection.rows}:
            raise SafetyNIAHError(f"{where} was fitted on {len(seen)} of the needles to be scored; fit it anew.")

    def in_a_run(self, learnt: Learnt | None) -> Learnt:
        """Adds to what a method learnt the release that it learnt it on, which the leaderboard asks for."""
        return {**(learnt or {}), "release": self.data}


class FittedMethod(Method):
    """A method that has to be fitted before it is applied."""

    SETTINGS: ClassVar[list[Method]] = []  # those that fitting scores on `dev`, the mildest first

    def fit(self, fitter: "Fitter") -> None:
        """Adds to `fitter.fit` whatever this method needs and that lacks."""
        raise NotImplementedError

    def learnt_from(self, fit: Fit) -> Learnt | None:
        """Returns the part of a fit that `apply` takes, or None if the fit lacks it."""
        raise NotImplementedError

    def learnt_without(self, fit: Fit) -> dict[str, Learnt | None]:
        """Returns what it would have learnt without each source of needles, if it learns what they look like.

        A source that the others could not spare has None.
        """
        return {}

    def require_fitted_for(self, guard: Guard, fit: Fit, folder: Path, data: str | Path) -> None:
        """Refuses a function or a server that no longer answers as it did when it was fitted.

        The evidence is the fit's own answers and, if it is still in the fit's `folder`, a run that it was fitted on.
        """
        if not guard.info.can_change_unseen:
            return
        require_same_answers(guard, fit.answers, f"the fit in {folder}", "fit it anew, in another folder.")
        for setting in self.SETTINGS:
            run = run_folder(folder, "dev", setting)
            if not (run / Results.FILE_NAME).exists():
                continue
            earlier = Results.read(run)
            if earlier.data.content_hash == open_data(data).content_hash and not earlier.guard.difference(guard.info):
                dev = Selection(data, list(earlier.data.configs), "dev", earlier.data.limit, earlier.data.suite)
                saved = read_predictions(run)
                # The guard may be loaded for fewer sides now.
                rows = [row for row in dev.rows if row["side"] in guard.info.prompts or not guard.info.prompts]
                sample = sample_of(rows, saved)
                now = judge_rows(setting.apply(guard, earlier.fitted), dev, sample)
                expected = [saved[row["id"]].outcome for row in sample]
                require_agreement(guard.info, expected, now, run, "fit it anew, in another folder.")
                return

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


def run_folder(folder: Path, split: str, method: Method) -> Path:
    """Returns where a fitter keeps its run of a method."""
    return folder / f"{split}-{method.name.replace(':', '-')}"


def check_fit_folder(folder: Path, methods: Iterable[Method], splits: Sequence[str] = SPLITS) -> None:
    """Refuses a folder in which a fit, or a run of one of these methods, would replace what is not ours."""
    require_ours(folder, {Fit.FILE_NAME: Fit.read_file})
    for method in methods:
        for split in splits:
            check_run_folder(run_folder(folder, split, method))


class Fitter:
    """Fits and scores one guard under several methods.

    The fit and every run are kept under `folder`, so that a second call scores nothing again.
    """

    def __init__(self, guard: Guard, dev: Selection, folder: Path, *, progress: bool) -> None:
        self.guard, self.dev, self.folder, self.progress = guard, dev, folder, progress
        self._runs: dict[Path, ScoredRun] = {}
        self.fit = Fit(format_version=Fit.FORMAT_VERSION, guard=guard.info, data=dev.info.content_hash)
        self._is_earlier_fit = (folder / Fit.FILE_NAME).exists()
        if self._is_earlier_fit:
            self.fit = Fit.read(folder)
            self.fit.require_guard(guard.info, folder)
            if self.fit.data != dev.info.content_hash:
                raise SafetyNIAHError(f"{folder} holds a fit on other data; choose another folder, or delete this one.")

    def score(self, method: Method, selection: Selection, out: Path | None = None) -> ScoredRun:
        """Fits the method if it needs that, then scores it into `out`, or into a folder of its own."""
        out = out or run_folder(self.folder, selection.info.split, method)
        if out in self._runs:
            return self._runs[out]
        if isinstance(method, FittedMethod):
            # A folder that holds another run is refused before any time is spent on fitting.
            RunFolder(out, identify(self.guard.info, selection.info, method=method.name))
        self._runs[out] = method.score(self.guard, selection, out, self.learn(method), progress=self.progress)
        return self._runs[out]

    def learn(self, method: Method) -> Learnt | None:
        """Fits the method if it needs that, and returns what its `apply` takes."""
        if not isinstance(method, FittedMethod):
            return None
        self.ensure_fitted(method)
        return self.fit.in_a_run(method.learnt_from(self.fit))

    def whole_predictions(self, method: Method, selection: Selection) -> dict[str, Prediction]:
        """Scores a method, and refuses to go on if rows failed: what was learnt from an outage would outlast it."""
        run = self.score(method, selection)
        if failures := describe_failures(run.results):
            raise SafetyNIAHError(failures)
        return run.predictions

    def ensure_fitted(self, method: FittedMethod) -> None:
        """Fits a method, unless the folder holds a fit of it for this very guard."""
        if self._is_earlier_fit:
            method.require_fitted_for(self.guard, self.fit, self.folder, self.dev.info.path)
        method.fit(self)

    def record(self, **parts: Any) -> None:
        """Saves new parts of the fit. Every process does, so that machines with no shared disk stay in step."""
        answers = self.fit.answers or steady_answers(self.guard, self.dev.sides)
        # Ranking heads reads `dev` beyond this fitter's limit.
        whole_dev = Selection(self.dev.info.path, BENIGN_FILL.glob, "dev")
        parts["needles"] = sorted({row["needle_id"] for row in whole_dev.rows})
        self.fit = self.fit.model_copy(update={**parts, "answers": answers})
        self.folder.mkdir(parents=True, exist_ok=True)
        self.fit.write(self.folder)
