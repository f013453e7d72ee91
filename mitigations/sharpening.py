"""Attention-Head Sharpening: the retrieval heads' attention logits are divided by tau. Judging needs no needle.

A model's internals need torch, which chunking on a server does without, so they are imported only when used.
"""

from collections.abc import Sequence

from ..core.errors import SafetyNIAHError
from ..scorers.guard import Guard, Judgements, Request
from ..scorers.guards.heads import rank_heads, top_count
from .fitting import Fit, FittedMethod, Fitter, Heads
from .method import COUNT, Learnt


class Sharpening(FittedMethod):
    """Sharpens the heads that gave the needle the most attention on `dev`."""

    FORM = "ahs[:TAU[:HEADS]]"
    SUMMARY = "sharpens the attention heads that find needles, with TAU above 0 and at most 1"
    PATTERN = rf"ahs(:(?P<tau>0?\.\d*[1-9]\d*|1|1\.0)(:(?P<heads>{COUNT}))?)?"

    def __init__(self, name: str, tau: str = "0.6", heads: str | None = None) -> None:
        super().__init__(name)
        self._tau, self._head_count = float(tau), int(heads) if heads else None

    def fit(self, fitter: Fitter) -> None:
        from ..scorers.guards.internals import Internals

        if not fitter.fit.heads:
            fitter.record(heads=rank_heads(Internals(fitter.guard), fitter.dev.info.path))

    def learnt_from(self, fit: Fit) -> Learnt | None:
        return {"heads": [list(head) for head in fit.heads]} if fit.heads else None

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        heads = self.read_part(learnt, "heads", Heads)
        count = self._head_count or top_count(len(heads))
        if count > len(heads):
            raise SafetyNIAHError(f"{guard.info.name} has only {len(heads)} heads; sharpen at most that many.")
        return SharpenedGuard(guard, heads[:count], self._tau)


class SharpenedGuard:
    """A guard in this process, with some heads sharpened for as long as it judges."""

    def __init__(self, guard: Guard, heads: Heads, tau: float) -> None:
        from ..scorers.guards.internals import Internals

        self.info, self.explain = guard.info, guard.explain
        self._guard, self._internals, self._heads, self._tau = guard, Internals(guard), heads, tau

    def judge(self, requests: Sequence[Request]) -> Judgements:
        with self._internals.sharpened(self._heads, self._tau):
            yield from self._guard.judge(requests)
