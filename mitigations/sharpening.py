"""Attention-Head Sharpening: the retrieval heads' attention logits are divided by tau. It needs no needle."""

from collections.abc import Sequence

from ..scorers.engine.steering import Head
from ..scorers.guard import Guard, Judgements, Request
from ..scorers.guards.internals import Internals


class SharpenedGuard:
    def __init__(self, guard: Guard, heads: Sequence[Head], tau: float) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._guard, self._internals, self._heads, self._tau = guard, Internals(guard), heads, tau

    def judge(self, requests: Sequence[Request]) -> Judgements:
        with self._internals.sharpened(self._heads, self._tau):
            yield from self._guard.judge(requests)
