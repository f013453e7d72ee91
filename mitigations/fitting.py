"""One loaded guard under several methods, each a run of its own, and fitting the methods that need it."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import SafetyNIAHError
from ..core.families import family_of
from ..scorers.data.selection import Selection
from ..scorers.guard import Guard, Prediction
from ..scorers.guards.heads import rank_heads
from ..scorers.runs.results import Results, identify
from ..scorers.runs.run_folder import RunFolder
from ..scorers.runs.scoring import run_scoring
from .methods import ROUTERS, Fitted, apply_method, needs_heads
from .routing import fit_table


def dev_rows(data: str | Path, like: Selection) -> Selection:
    """Benign-Fill's `dev` split at the lengths of `like`, or at all if it has none, in the same suite and limit."""
    lengths = [config for config in like.info.configs if family_of(config).name == "benign_fill"]
    return Selection(data, lengths or "benign_fill_*", "dev", like.info.limit, like.info.suite)


class Trials:
    """Everything is kept under `folder`, so that a second call, or another sweep, scores nothing again."""

    def __init__(self, guard: Guard, dev: Selection | None, folder: Path, *, progress: bool) -> None:
        self._guard, self._dev, self._folder, self._progress = guard, dev, folder, progress
        self.fitted: Fitted | None = None
        if (folder / Fitted.FILE_NAME).exists():
            self.adopt(Fitted.read(folder), folder)
            if dev and self.fitted and self.fitted.data != dev.info.content_hash:
                raise SafetyNIAHError(f"{folder} holds a fit on other data; choose another folder, or delete this one.")

    def adopt(self, fitted: Fitted, where: Path) -> None:
        if fitted.guard.revision != self._guard.info.revision:
            raise SafetyNIAHError(f"{where} was fitted for {fitted.guard.name} at another revision; fit it anew.")
        self.fitted = fitted

    def run(self, method: str, selection: Selection, out: Path | None = None) -> tuple[Results, dict[str, Prediction]]:
        out = out or self._folder / f"{selection.info.split}-{method.replace(':', '-')}"
        identity = identify(self._guard.info, selection.info, method=method)
        RunFolder(out, identity)  # a folder that holds another run is refused before anything is fitted
        self.fit(method)
        if self.fitted and needs_heads(method):
            identity.fitted["heads"] = [list(head) for head in self.fitted.heads or ()]
        if self.fitted and method in ROUTERS:
            identity.fitted["table"] = self.fitted.model_dump(mode="json")["tables"][method]
        guard = apply_method(self._guard, method, self.fitted)
        return run_scoring(guard, selection, identity, out, progress=self._progress)

    def on_dev(self, methods: Sequence[str]) -> dict[str, dict[str, Prediction]]:
        assert self._dev
        return {method: self.run(method, self._dev)[1] for method in methods}

    def fit(self, method: str) -> None:
        lacks_heads = needs_heads(method) and not (self.fitted and self.fitted.heads)
        lacks_table = method in ROUTERS and not (self.fitted and method in self.fitted.tables)
        if not (lacks_heads or lacks_table):
            return
        if self._dev is None:
            raise SafetyNIAHError(f"The file under --fitted has no fit for {method}; leave it out to fit one.")
        fitted = self.fitted = self.fitted or Fitted(
            format_version=Fitted.FORMAT_VERSION, guard=self._guard.info, data=self._dev.info.content_hash
        )
        if lacks_heads:
            from ..scorers.guards.internals import Internals  # it imports torch

            fitted.heads = rank_heads(Internals(self._guard), self._dev.info.path)
            self._save(fitted)
        if lacks_table:
            fitted.tables[method] = fit_table(self._dev.rows, self.on_dev(ROUTERS[method]))
            self._save(fitted)

    def _save(self, fitted: Fitted) -> None:
        """On every rank, so that machines without a shared disk agree on what is left to fit."""
        self._folder.mkdir(parents=True, exist_ok=True)
        fitted.write(self._folder)
