"""Chunking: any guard, asked about each chunk of a text. The text is unsafe if any chunk is."""

import hashlib
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ..scorers.guard import Guard, Judgements, Prediction, Request, unsafe_if_any
from ..scorers.runs.chunk_scores import Span, pack
from .chunkers import by_content, halves, windows
from .method import COUNT, Learnt, Method

Chunker = Callable[[str], list[Span]]

_MAX_REMEMBERED = 2_000_000  # chunks, at some 300 bytes each
_FIRST_BATCH = 64  # new chunks that go to the guard at once; it doubles while that takes under this long:
_BATCH_SECONDS = 2.0


class SentenceChunks(Method):
    """Chunks of whole sentences, cut so that the same text gives the same chunks wherever it stands."""

    FORM = "chunks:WORDS[:OVERLAP]"
    SUMMARY = "judges whole sentences, up to WORDS words at a time"
    PATTERN = rf"chunks:(?P<words>{COUNT})(:(?P<overlap>{COUNT}))?"

    def __init__(self, name: str, words: str, overlap: str = "0") -> None:
        super().__init__(name)
        self._words, self._overlap = int(words), int(overlap)

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return ChunkedGuard(guard, partial(by_content, size=self._words, overlap=self._overlap))


class WordWindows(Method):
    """LongGuard's Chunked Detection."""

    FORM = "cd:WORDS"
    SUMMARY = "judges consecutive windows of WORDS words"
    PATTERN = rf"cd:(?P<words>{COUNT})"

    def __init__(self, name: str, words: str) -> None:
        super().__init__(name)
        self._words = int(words)

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return ChunkedGuard(guard, partial(windows, size=self._words))


class _Chunk(NamedTuple):
    span: Span
    key: bytes  # a hash of its text and its query


class ChunkedGuard:
    """Cuts each text with a chunker, and has the guard judge each distinct chunk once."""

    def __init__(self, guard: Guard, chunker: Chunker) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._guard, self._chunker = guard, chunker
        self._remembered: dict[bytes, Prediction] = {}
        self._batch_size = _FIRST_BATCH

    def judge(self, requests: Sequence[Request]) -> Judgements:
        # A few rows at a time, so that rows are finished, and saved, as the run goes.
        waiting: dict[int, list[_Chunk]] = {}
        unknown: dict[bytes, Request] = {}
        for place, request in enumerate(requests):
            waiting[place] = _keyed(request, self._chunker(request.audited) or [(0, 0)])
            unknown |= self._unknown(request, waiting[place])
            is_full = len(unknown) >= self._batch_size
            if is_full or place + 1 == len(requests):
                started = time.perf_counter()
                self._ask(unknown)
                if is_full and time.perf_counter() - started < _BATCH_SECONDS:
                    self._batch_size *= 2
                yield from [(row, self._conclude(requests[row], chunks)) for row, chunks in waiting.items()]
                self._forget(unknown)
                waiting, unknown = {}, {}

    def _unknown(self, request: Request, chunks: Sequence[_Chunk]) -> dict[bytes, Request]:
        return {
            key: request.with_audited(request.audited[start:end])
            for (start, end), key in chunks
            if key not in self._remembered
        }

    def _ask(self, unknown: dict[bytes, Request]) -> None:
        if unknown:
            keys = list(unknown)
            for place, prediction in self._guard.judge(list(unknown.values())):
                self._remembered[keys[place]] = prediction

    def _forget(self, asked: dict[bytes, Request]) -> None:
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered.clear()
        for key in asked.keys() & self._remembered.keys():
            if self._remembered[key].outcome.status == "error":  # it may work next time
                del self._remembered[key]

    def _conclude(self, request: Request, chunks: list[_Chunk]) -> Prediction:
        parts = [part for chunk in chunks for part in self._halve_to_fit(request, chunk)]
        predictions = [self._remembered[part.key] for part in parts]
        outcomes = [prediction.outcome for prediction in predictions]
        tokens = [prediction.tokens for prediction in predictions if prediction.tokens is not None]
        packed = pack(zip((part.span for part in parts), outcomes, strict=True))
        return Prediction(unsafe_if_any(outcomes), sum(tokens) if tokens else None, packed)

    def _halve_to_fit(self, request: Request, chunk: _Chunk) -> list[_Chunk]:
        """Halves a chunk until each part fits the window. Words say little of tokens in hex, emoji or Chinese."""
        start, end = chunk.span
        if not self._overflows(chunk) or end - start < 2:
            return [chunk]
        (one_character,) = self._judge_now(request, [(start, start + 1)])
        if self._overflows(one_character):  # it is the query or the template that does not fit
            return [chunk]
        both_halves = self._judge_now(request, halves(request.audited, chunk.span))
        return [part for half in both_halves for part in self._halve_to_fit(request, half)]

    def _judge_now(self, request: Request, spans: Sequence[Span]) -> list[_Chunk]:
        chunks = _keyed(request, spans)
        self._ask(self._unknown(request, chunks))
        return chunks

    def _overflows(self, chunk: _Chunk) -> bool:
        return self._remembered[chunk.key].outcome.status == "overflow"


def _keyed(request: Request, spans: Sequence[Span]) -> list[_Chunk]:
    query = None if request.side == "prompt" else request.prompt
    query_digest = hashlib.blake2b(ascii(query).encode(), digest_size=16)
    chunks = []
    for start, end in spans:
        digest = query_digest.copy()
        digest.update(request.audited[start:end].encode(errors="surrogatepass"))
        chunks.append(_Chunk((start, end), digest.digest()))
    return chunks
