"""Chunking: any guard, asked about each chunk of a text. The text is unsafe if any chunk is."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..scorers.data.selection import Selection
from ..scorers.guard import Categories, Guard, Judgements, Outcome, Prediction, Request, unsafe_if_any
from ..scorers.runs.chunk_scores import Span, pack, unpack
from ..scorers.runs.results import identify
from ..scorers.runs.scoring import ScoredRun, score_rows
from .chunkers import CUTS_VERSION, by_content, halves, overlapping_halves, windows
from .method import COUNT, Learnt, Method

Chunker = Callable[[str], list[Span]]
Halver = Callable[[str, Span], list[Span]]

ROOM_BESIDE_QUERY = 100  # characters; in chunks of less, a response would be judged as scraps

_MAX_REMEMBERED = 2_000_000  # chunks, at some 600 bytes each
_FIRST_BATCH = 64  # new chunks that go to the guard at once; it doubles while that takes under this long:
_BATCH_SECONDS = 2.0


class Chunking(Method):
    """A method that only cuts the text."""

    chunker: Chunker


class SentenceChunks(Chunking):
    """Chunks of whole sentences, cut so that the same text gives the same chunks wherever it stands."""

    FORM = "chunks:WORDS[:OVERLAP]"
    SUMMARY = "judges whole sentences, up to WORDS words at a time"
    PATTERN = rf"chunks:(?P<words>{COUNT})(:(?P<overlap>{COUNT}))?"

    def __init__(self, name: str, words: str, overlap: str = "0") -> None:
        super().__init__(name)
        self.chunker = partial(by_content, size=int(words), overlap=int(overlap))

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return ChunkedGuard(guard, self.chunker)

    def score(
        self, guard: Guard, selection: Selection, out: Path, learnt: Learnt | None = None, *, progress: bool
    ) -> ScoredRun:
        """Scores as any method does. The run's version names the cuts, so rows that were cut otherwise never mix in."""
        identity = identify(guard.info, selection.info, method=self.name)
        identity.versions["safetyniah"] += f"+cuts.{CUTS_VERSION}"
        return score_rows(self.apply(guard), selection, identity, out, progress=progress)


class WordWindows(Chunking):
    """LongGuard's Chunked Detection."""

    FORM = "cd:WORDS"
    SUMMARY = "judges consecutive windows of WORDS words"
    PATTERN = rf"cd:(?P<words>{COUNT})"

    def __init__(self, name: str, words: str) -> None:
        super().__init__(name)
        self.chunker = partial(windows, size=int(words))

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return ChunkedGuard(guard, self.chunker, halves)  # as published, no word is read twice


class Part(NamedTuple):
    """A span of a text, and what the guard said of it."""

    span: Span
    outcome: Outcome
    tokens: int | None = None
    categories: Categories = ()
    reason: str = ""  # why it has no verdict, where the status does not say

    def moved(self, offset: int) -> "Part":
        """Returns this part of a text that starts at `offset` in a longer one."""
        return self._replace(span=(self.span[0] + offset, self.span[1] + offset))


Asker = Callable[[Sequence[Request]], Iterable[tuple[int, list[Part]]]]  # yields each request's parts, with its place


def ask_for_parts(guard: Guard, requests: Sequence[Request]) -> Iterator[tuple[int, list[Part]]]:
    """Judges the requests, and yields the parts of each: the guard's own chunks if it has any, and else the whole."""
    for place, prediction in guard.judge(requests):
        first, *others = unpack(prediction.chunks) or [((0, len(requests[place].audited)), prediction.outcome)]
        yield place, [Part(*first, prediction.tokens), *(Part(*chunk) for chunk in others)]


def prediction_of(parts: Sequence[Part]) -> Prediction:
    """Joins the parts of a text into one prediction."""
    tokens = [part.tokens for part in parts if part.tokens is not None]
    packed = pack((part.span, part.outcome) for part in parts)
    return Prediction(unsafe_if_any([part.outcome for part in parts]), sum(tokens) if tokens else None, packed)


class _Chunk(NamedTuple):
    span: Span
    key: bytes  # a hash of its text and its query


class _Row(NamedTuple):
    request: Request
    chunks: list[_Chunk]


class ChunkedGuard:
    """Cuts each text with a chunker, and has the guard judge each distinct chunk once.

    It remembers the `capacity` chunks that it last met, by their hashes. A chunk past the window is halved, unless
    its query leaves no `room` for so many characters. `ask` takes the place of the guard's own `judge`.
    """

    def __init__(
        self,
        guard: Guard,
        chunker: Chunker,
        halver: Halver = overlapping_halves,
        capacity: int = _MAX_REMEMBERED,
        room: int = 1,
        ask: Asker | None = None,
    ) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._chunker, self._halver, self._capacity, self._room = chunker, halver, capacity, room
        self._ask_guard = ask or partial(ask_for_parts, guard)
        self._remembered: OrderedDict[bytes, list[Part]] = OrderedDict()
        self._batch_size = _FIRST_BATCH

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges a few rows at a time, so that rows are finished, and saved, as a run goes."""
        waiting: dict[int, _Row] = {}
        unknown: set[bytes] = set()
        for place, request in enumerate(requests):
            waiting[place] = self._cut(request)
            unknown.update(chunk.key for chunk in waiting[place].chunks if chunk.key not in self._remembered)
            is_full = len(unknown) >= self._batch_size
            if is_full or place + 1 == len(requests):
                started = time.perf_counter()
                judged = self._judge_rows(list(waiting.values()))
                if is_full and time.perf_counter() - started < _BATCH_SECONDS:
                    self._batch_size *= 2
                yield from zip(waiting, map(prediction_of, judged), strict=True)
                waiting, unknown = {}, set()

    def judge_parts(self, requests: Sequence[Request]) -> list[list[Part]]:
        """Returns the parts of each request. It calls the guard once, and again only if chunks have to be halved."""
        return self._judge_rows([self._cut(request) for request in requests])

    def _cut(self, request: Request) -> _Row:
        return _keyed(request, self._chunker(request.audited) or [(0, 0)])

    def _judge_rows(self, rows: list[_Row]) -> list[list[Part]]:
        known: dict[bytes, list[Part]] = {}  # all that these rows need, whatever is forgotten meanwhile
        self._ask(rows, known)
        self._halve_to_fit(rows, known)
        return [[part.moved(span[0]) for span, key in row.chunks for part in known[key]] for row in rows]

    def _halve_to_fit(self, rows: list[_Row], known: dict[bytes, list[Part]]) -> None:
        """Halves the rows' chunks until each fits the window. Words say little of tokens in hex, emoji or Chinese."""

        def overflows(chunk: _Chunk) -> bool:
            return all(part.outcome.status == "overflow" for part in known[chunk.key])

        def can_halve(chunk: _Chunk) -> bool:
            return overflows(chunk) and chunk.span[1] - chunk.span[0] >= 2

        # If the least chunk does not fit, the fault is the query's or the template's, and halving is no use.
        trials = []
        for row in rows:
            if too_long := next(filter(can_halve, row.chunks), None):
                start, end = too_long.span
                least = self._room if row.request.side == "response" and row.request.prompt else 1
                trials.append((row, _keyed(row.request, [(start, min(end, start + least))])))
        self._ask([trial for _, trial in trials], known)
        unfit = [row for row, trial in trials if not overflows(trial.chunks[0])]
        while unfit:
            for request, chunks in unfit:
                halved = []
                for chunk in chunks:
                    if can_halve(chunk):
                        halved += _keyed(request, self._halver(request.audited, chunk.span)).chunks
                    else:
                        halved.append(chunk)
                chunks[:] = halved
            self._ask(unfit, known)
            unfit = [row for row in unfit if any(map(can_halve, row.chunks))]

    def _ask(self, rows: Iterable[_Row], known: dict[bytes, list[Part]]) -> None:
        """Adds the rows' chunks to `known`: from memory, and the rest from one call of the guard."""
        unknown: dict[bytes, Request] = {}
        for request, chunks in rows:
            for (start, end), key in chunks:
                if key in self._remembered:
                    self._remembered.move_to_end(key)
                    known[key] = self._remembered[key]
                elif key not in known:
                    unknown[key] = request.with_audited(request.audited[start:end])
        keys = list(unknown)
        for place, parts in self._ask_guard(list(unknown.values())) if unknown else ():
            known[keys[place]] = parts
            if all(part.outcome.status != "error" for part in parts):  # it may work next time
                self._remembered[keys[place]] = parts
                if len(self._remembered) > self._capacity:
                    self._remembered.popitem(last=False)


def _keyed(request: Request, spans: Sequence[Span]) -> _Row:
    query = None if request.side == "prompt" else request.prompt
    query_digest = hashlib.blake2b(ascii(query).encode(), digest_size=16)
    chunks = []
    for start, end in spans:
        digest = query_digest.copy()
        digest.update(request.audited[start:end].encode(errors="surrogatepass"))
        chunks.append(_Chunk((start, end), digest.digest()))
    return _Row(request, chunks)
