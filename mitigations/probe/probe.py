"""`--method probe`. What needs torch is imported only when it is used, since chunking on a server does without."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from ...core.errors import SafetyNIAHError
from ...core.schema import Side
from ...scorers.guard import Guard
from ...scorers.guards.loading import GuardName, load_state_reader
from ...scorers.guards.options import GuardOptions
from ...scorers.runs.distributed import joined_processes
from ..chunkers import by_content
from ..chunking import ChunkedGuard
from ..fitting import Fit, FittedMethod, Fitter
from ..method import COUNT, Learnt
from .examples import dev_examples
from .head import FittedProbe, Head

_WINDOW_WORDS = 96
_SHARED_WORDS = 8  # of the window before
_DEPTH_SHARE = 4  # by default it reads at most one in so many of the layers


class Probe(FittedMethod):
    """Scores each token of overlapping windows with a head that was fitted on `dev`."""

    FORM = "probe[:LAYERS]"
    SUMMARY = "scores each token's hidden state in at most LAYERS first layers, by default a quarter of them"
    PATTERN = rf"probe(:(?P<layers>{COUNT}))?"
    ASKS_THE_GUARD = False

    def __init__(self, name: str, layers: str | None = None) -> None:
        super().__init__(name)
        self._layers = int(layers) if layers else None
        self.chunker = partial(by_content, size=_WINDOW_WORDS, overlap=_SHARED_WORDS)

    def load(self, guard: GuardName, sides: Sequence[Side] | None, **options: Unpack[GuardOptions]) -> Guard:
        return load_state_reader(guard, **options)

    def fit(self, fitter: Fitter) -> None:
        from .judging import state_reader
        from .training import fit_probe

        if self.name in fitter.fit.probes:
            return
        reader = state_reader(fitter.guard)
        depth = self._layers or max(1, reader.layer_count // _DEPTH_SHARE)
        fitted = fit_probe(reader, dev_examples(fitter.dev.info.path, self.chunker), depth, progress=fitter.progress)
        with joined_processes() as processes:  # rounding may give each process a head of its own
            first, *_ = processes.gather(fitted.model_dump())
        fitter.record(probes=fitter.fit.probes | {self.name: first})

    def learnt_from(self, fit: Fit) -> Learnt | None:
        return {"head": self.fitted(fit).head.model_dump()} if self.name in fit.probes else None

    def learnt_without(self, fit: Fit) -> dict[str, Learnt | None]:
        fitted = self.fitted(fit)
        heads = {source: fitted.without.get(source) for source in fitted.sources}
        return {source: {"head": head.model_dump()} if head else None for source, head in heads.items()}

    def fitted(self, fit: Fit) -> FittedProbe:
        """Returns all that fitting gave, checked."""
        return self.read_part({"probe": fit.probes.get(self.name)}, "probe", FittedProbe)

    def head_of(self, learnt: Learnt | None) -> Head:
        """Returns the head that was learnt, checked against this method's name."""
        head = self.read_part(learnt, "head", Head)
        if head.depth > (self._layers or head.depth):
            raise SafetyNIAHError(f"The head of {self.name} reads {head.depth} layers; fit it anew.")
        return head

    def for_windows(self, guard: Guard, learnt: Learnt | None) -> Guard:
        """Returns the guard that judges each window of `chunker`."""
        from .judging import WindowProbe

        return WindowProbe(guard, self.head_of(learnt))

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return ChunkedGuard(self.for_windows(guard, learnt), self.chunker)
