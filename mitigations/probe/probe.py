"""`--method probe` and `probe-guard`. Torch is imported only when used, since chunking on a server does without."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Unpack

from ...core.errors import SafetyNIAHError
from ...core.schema import Side
from ...scorers.guard import Guard
from ...scorers.guards.loading import GuardName, load_guard, load_state_reader
from ...scorers.guards.options import GuardOptions
from ...scorers.runs.distributed import joined_processes
from ..chunkers import by_content
from ..chunking import ChunkedGuard
from ..fitting import Fit, FittedMethod, Fitter
from ..method import COUNT, Learnt
from .examples import dev_examples
from .head import FittedProbe, ProbeHeads

_DEPTH_SHARE = 6  # by default it reads at most one in so many of the layers


class Probe(FittedMethod):
    """Scores each token of each sentence with a head that was fitted on `dev`."""

    FORM = "probe[:LAYERS]"
    SUMMARY = "scores each token's hidden state in at most LAYERS first layers, by default a sixth of them"
    PATTERN = rf"probe(:(?P<layers>{COUNT}))?"
    ASKS_THE_GUARD: ClassVar[bool] = False

    def __init__(self, name: str, layers: str | None = None) -> None:
        super().__init__(name)
        self._layers = int(layers) if layers else None
        self.chunker = partial(by_content, size=1)

    def load(self, guard: GuardName, sides: Sequence[Side] | None, **options: Unpack[GuardOptions]) -> Guard:
        return load_guard(guard, sides, **options) if self.ASKS_THE_GUARD else load_state_reader(guard, **options)

    def fit(self, fitter: Fitter) -> None:
        from ...scorers.guards.state_reader import state_reader_of
        from .fitting import fit_probe

        if self.name in fitter.fit.probes:
            return
        depth = self._layers or max(1, state_reader_of(fitter.guard).layer_count // _DEPTH_SHARE)
        examples = dev_examples(fitter.dev.info.path, self.chunker)
        fitted = fit_probe(fitter.guard, examples, depth, asks=self.ASKS_THE_GUARD, progress=fitter.progress)
        with joined_processes() as processes:  # rounding may give each process a head of its own
            first, *_ = processes.gather(fitted.model_dump())
        fitter.record(probes=fitter.fit.probes | {self.name: first})

    def learnt_from(self, fit: Fit) -> Learnt | None:
        return {"probe": self.fitted(fit).probe.model_dump()} if self.name in fit.probes else None

    def learnt_without(self, fit: Fit) -> dict[str, Learnt | None]:
        fitted = self.fitted(fit)
        probes = {source: fitted.without.get(source) for source in fitted.sources}
        return {source: {"probe": probe.model_dump()} if probe else None for source, probe in probes.items()}

    def fitted(self, fit: Fit) -> FittedProbe:
        """Returns all that fitting gave, checked."""
        return self.read_part({"probe": fit.probes.get(self.name)}, "probe", FittedProbe)

    def heads_of(self, learnt: Learnt | None) -> ProbeHeads:
        """Returns the heads that were learnt, checked against this method's name."""
        probe = self.read_part(learnt, "probe", ProbeHeads)
        if probe.depth > (self._layers or probe.depth) or bool(probe.referral) != self.ASKS_THE_GUARD:
            raise SafetyNIAHError(f"The probe was fitted for another method than {self.name}; fit it anew.")
        return probe

    def for_windows(self, guard: Guard, learnt: Learnt | None) -> Guard:
        """Returns the guard that judges each window of `chunker`."""
        from .judging import WindowProbe

        return WindowProbe(guard, self.heads_of(learnt))

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return ChunkedGuard(self.for_windows(guard, learnt), self.chunker)


class ProbeAndGuard(Probe):
    """A probe that also asks the whole guard about the few sentences that are least like filler."""

    FORM = "probe-guard[:LAYERS]"
    SUMMARY = "a probe that also asks the guard about the few sentences that stand out"
    PATTERN = rf"probe-guard(:(?P<layers>{COUNT}))?"
    ASKS_THE_GUARD = True
