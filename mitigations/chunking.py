"""Any guard, asked about each chunk of a text. The text is unsafe if any chunk is."""

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..scorers.guard import Guard, Judgements, Outcome, Prediction, Request, unsafe_if_any
from ..scorers.runs.chunk_scores import Span, pack
from .chunkers import halves

Chunker = Callable[[str], list[Span]]

_MAX_REMEMBERED = 2_000_000  # chunks, at some 300 bytes each
_FIRST_BATCH = 64  # new chunks that go to the guard at once; it doubles while that takes under this long:
_BATCH_SECONDS = 2.0


class _Known(NamedTuple):
    outcome: Outcome
    tokens: int | None


class ChunkedGuard:
    """Each distinct chunk is judged once."""

    def __init__(self, guard: Guard, chunker: Chunker) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._guard, self._chunker = guard, chunker
        self._known: dict[bytes, _Known] = {}
        self._batch = _FIRST_BATCH

    def judge(self, requests: Sequence[Request]) -> Judgements:
        # A few rows at a time, so that rows are finished, and saved, as the run goes.
        waiting: list[tuple[int, list[tuple[Span, bytes]]]] = []
        new: dict[bytes, Request] = {}
        for place, request in enumerate(requests):
            waiting.append((place, self._chunks(request, self._chunker(request.audited) or [(0, 0)], new)))
            if len(new) >= self._batch or place + 1 == len(requests):
                started, was_full = time.perf_counter(), len(new) >= self._batch
                self._ask(new)
                self._batch *= 2 if was_full and time.perf_counter() - started < _BATCH_SECONDS else 1
                yield from [self._conclude(own, requests[own], chunks) for own, chunks in waiting]
                self._forget(new)
                waiting, new = [], {}

    def _chunks(self, request: Request, spans: Sequence[Span], new: dict[bytes, Request]) -> list[tuple[Span, bytes]]:
        """Each span with its key. Those that are not known yet are added to `new`."""
        text, chunks = request.audited, []
        query = hashlib.blake2b(ascii(request.response is None or request.prompt).encode(), digest_size=16)
        for start, end in spans:
            digest = query.copy()
            digest.update(text[start:end].encode(errors="surrogatepass"))
            chunks.append(((start, end), key := digest.digest()))
            if key not in self._known:  # a chunk of a response keeps its query
                new[key] = (
                    Request(text[start:end]) if request.response is None else Request(request.prompt, text[start:end])
                )
        return chunks

    def _ask(self, new: dict[bytes, Request]) -> None:
        keys = list(new)
        for place, judged in self._guard.judge(list(new.values())) if new else ():
            self._known[keys[place]] = _Known(judged.outcome, judged.tokens)

    def _forget(self, asked: dict[bytes, Request]) -> None:
        if len(self._known) > _MAX_REMEMBERED:
            self._known.clear()
        for key in asked:
            if key in self._known and self._known[key].outcome.status == "error":  # it may work next time
                del self._known[key]

    def _conclude(self, place: int, request: Request, chunks: list[tuple[Span, bytes]]) -> tuple[int, Prediction]:
        parts = [part for chunk in chunks for part in self._fitted(request, *chunk)]
        costs = [known.tokens for _, known in parts if known.tokens is not None]
        outcomes = [(span, known.outcome) for span, known in parts]
        return place, Prediction(
            unsafe_if_any([own for _, own in outcomes]), sum(costs) if costs else None, pack(outcomes)
        )

    def _fitted(self, request: Request, span: Span, key: bytes) -> list[tuple[Span, _Known]]:
        """Words say little of tokens in hex, emoji or Chinese, so a chunk that overflows is halved until it fits."""

        def judged(spans: Sequence[Span]) -> list[tuple[Span, bytes]]:
            new: dict[bytes, Request] = {}
            chunks = self._chunks(request, spans, new)
            self._ask(new)
            return chunks

        known = self._known[key]
        if known.outcome.status != "overflow" or span[1] - span[0] < 2:
            return [(span, known)]
        ((_, least),) = judged([(span[0], span[0] + 1)])
        if self._known[least].outcome.status == "overflow":  # it is the query or the template that does not fit
            return [(span, known)]
        return [part for half in judged(halves(request.audited, span)) for part in self._fitted(request, *half)]
