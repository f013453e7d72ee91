"""Judging the chunks of concurrent requests together.

Each request is scanned on a thread of its own, which cuts the text and looks the chunks up in the detector's cache.
Those that are new come here. One thread calls the guard, on batches that take a chunk from each request in turn. So
short requests share a batch, and none waits for the end of a long one.
"""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from threading import Condition, Event, Thread

from ...mitigations.chunking import Asker, Part
from ...scorers.guard import Request

CLIENT_LEFT: ContextVar[Event] = ContextVar("client_left")  # set when nobody waits for this thread's answer

_LEAST_CHARACTERS = 4000  # that a batch may hold; it doubles while a full one takes under this long:
_BATCH_SECONDS = 0.25
_CHARACTERS_AROUND_A_CHUNK = 10  # what its special tokens cost
# Clients that have just been answered are often back at once. The next batch waits for them, for no longer than:
_LINGER_SHARE = 0.25  # of the last batch's time
_LINGER_SECONDS = 0.05


class AbandonedError(Exception):
    """Ends a scan whose client has left."""


class _Job:
    """The new chunks of one request, and the guard's answers so far."""

    def __init__(self, chunks: Sequence[Request]) -> None:
        self.chunks = chunks
        # Chunks of about one length need little padding.
        self.waiting = sorted(range(len(chunks)), key=lambda place: len(chunks[place].audited))
        self.answers: dict[int, list[Part]] = {}
        self.error: BaseException | None = None
        self.client_left = CLIENT_LEFT.get(None)
        self.ended = Event()


_Batch = dict[_Job, list[int]]  # the places of the chunks that each job has in it


class Batcher:
    """Asks a guard on behalf of many threads. Enter it before calling `ask`.

    Attributes:
        batches: How often it has called the guard.
        chunks: How many chunks it has sent in those calls.
    """

    def __init__(self, ask_guard: Asker) -> None:
        self.batches = self.chunks = 0
        self._ask_guard = ask_guard
        self._jobs: deque[_Job] = deque()
        self._changed = Condition()
        self._characters = _LEAST_CHARACTERS
        self._expected = 1  # jobs that are worth waking up for
        self._is_closed = False
        self._thread = Thread(target=self._work, name="guard", daemon=True)

    def __enter__(self) -> "Batcher":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def ask(self, chunks: Sequence[Request]) -> Iterator[tuple[int, list[Part]]]:
        """Waits until the chunks are judged, and returns the parts of each, with its place.

        After a failure the answers so far come first, and then the error. So they are cached, and a retry goes on.
        """
        job = _Job(chunks)
        with self._changed:
            if self._is_closed:
                raise AbandonedError
            self._jobs.append(job)
            if len(self._jobs) >= self._expected:
                self._changed.notify()
        job.ended.wait()
        return _answers_of(job)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._expected = 1
                self._changed.wait_for(lambda: self._jobs or self._is_closed)
                batch, is_full = self._take()
                if self._is_closed and not batch:
                    return
            started = time.perf_counter()
            self._judge(batch)
            seconds = time.perf_counter() - started
            if is_full and seconds < _BATCH_SECONDS:
                self._characters *= 2
            elif seconds > 4 * _BATCH_SECONDS:
                self._characters = max(_LEAST_CHARACTERS, self._characters // 2)
            self._hand_back(batch, 0 if is_full else min(_LINGER_SECONDS, _LINGER_SHARE * seconds))

    def _take(self) -> tuple[_Batch, bool]:
        """Takes a chunk from each job in turn. Returns the batch, and whether any chunk had to stay behind."""
        batch: _Batch = {}
        room = self._characters
        while self._jobs and room > 0:
            job = self._jobs.popleft()
            if self._is_closed or (job.client_left and job.client_left.is_set()):
                job.error = job.error or AbandonedError()
            places = batch.setdefault(job, [])
            if job.waiting and job.error is None:
                places.append(job.waiting.pop())
                room -= len(job.chunks[places[-1]].audited) + _CHARACTERS_AROUND_A_CHUNK
                if job.waiting:
                    self._jobs.append(job)
        return batch, bool(self._jobs)

    def _judge(self, batch: _Batch) -> None:
        """Judges each distinct chunk of a batch. If the guard raises, each job is tried alone."""
        distinct = list(dict.fromkeys(job.chunks[place] for job, places in batch.items() for place in places))
        if not distinct:
            return
        self.batches += 1
        self.chunks += len(distinct)
        try:
            answers = {distinct[place]: parts for place, parts in self._ask_guard(distinct)}
            for job, places in batch.items():
                job.answers.update((place, answers[job.chunks[place]]) for place in places)
        except BaseException as error:  # even a guard function's `sys.exit` must not leave the others waiting for ever
            for job, places in batch.items():
                if len(batch) == 1:
                    job.error = error
                else:
                    self._judge({job: places})

    def _hand_back(self, batch: _Batch, linger: float) -> None:
        """Wakes the threads whose jobs have ended, and waits up to `linger` seconds for as many new ones."""
        ended = [job for job in batch if job.error is not None or not job.waiting]
        with self._changed:
            self._expected = len(self._jobs) + len(ended)
            for job in ended:
                job.ended.set()
            self._changed.wait_for(lambda: len(self._jobs) >= self._expected or self._is_closed, linger)


def _answers_of(job: _Job) -> Iterator[tuple[int, list[Part]]]:
    yield from job.answers.items()
    if job.error is not None:
        raise job.error
