"""Spreading queries over the servers that run one guard, through outages."""

import asyncio
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from ...core.errors import SafetyNIAHError
from ...core.limits import MAX_CONCURRENCY
from . import retries
from .retries import Channel, Failure, OutageError, Query
from .servers import Server

Result = TypeVar("Result")

_DEFAULT_CONCURRENCY = 8
OUTAGE_SECONDS = 60  # for which every server may be down before a run stops
_OUTAGES_PER_ROW = 3  # after which the row is taken for their cause


class ServerPool:
    """Servers that run the same guard. Each has `concurrency` lanes, and a lane sends one request at a time."""

    def __init__(self, servers: Sequence[Server], concurrency: int | None) -> None:
        self.is_concurrency_given = concurrency is not None
        concurrency = _DEFAULT_CONCURRENCY if concurrency is None else concurrency
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise SafetyNIAHError(f"The concurrency is {concurrency}; give 1 or more, and at most {MAX_CONCURRENCY:,}.")
        self.servers, self.concurrency = servers, concurrency
        self._channels = [Channel(server, concurrency) for server in servers]

    @property
    def last_failures(self) -> str:
        """Each server's latest failure, in words."""
        return "; ".join(channel.last_failure for channel in self._channels if channel.last_failure)

    def map(
        self, runs: Sequence[Sequence[int]], queries: Sequence[Query[Result]], lanes: int | None = None
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Yields each query's place with its result or its failure, as the answers arrive.

        `runs` lists the places. Those of one run go to one server, each after the last is answered, so that the server
        finds that one cached. `lanes` is for using fewer than all of each server's.
        """
        answers: SimpleQueue[tuple[int, Result | Failure] | None] = SimpleQueue()
        answering = self._answer_all(runs, queries, lanes or self.concurrency, answers.put)
        work = asyncio.run_coroutine_threadsafe(answering, _event_loop(os.getpid()))
        work.add_done_callback(lambda _: answers.put(None))
        try:
            yield from iter(answers.get, None)
            work.result()
        finally:
            work.cancel()

    async def _answer_all(
        self,
        runs: Sequence[Sequence[int]],
        queries: Sequence[Query[Result]],
        lanes: int,
        deliver: Callable[[tuple[int, Result | Failure]], None],
    ) -> None:
        """Keeps every lane at work until all runs are answered, or one lane raises an error."""
        if not runs:
            return
        waiting: asyncio.Queue[deque[int]] = asyncio.Queue()
        for places in runs:
            waiting.put_nowait(deque(places))
        outages: Counter[int] = Counter()

        async def lane(channel: Channel, one_watcher: asyncio.Lock) -> None:
            while True:
                async with one_watcher:
                    await self._wait_until_working(channel, queries[0])
                run = await waiting.get()
                try:
                    while run and channel.down_since is None:
                        place = run[0]
                        is_hopeless = outages[place] >= _OUTAGES_PER_ROW * len(self._channels)
                        deliver((place, "error" if is_hopeless else await channel.answer(queries[place])))
                        run.popleft()
                except OutageError:
                    outages[run[0]] += 1
                if run:
                    waiting.put_nowait(run)
                waiting.task_done()

        watchers = {channel: asyncio.Lock() for channel in self._channels}
        tasks = [asyncio.create_task(waiting.join())]
        for channel in self._channels * lanes:  # in turn, so that even a few runs reach every server
            tasks.append(asyncio.create_task(lane(channel, watchers[channel])))
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if tasks[0] not in finished:
            finished.pop().result()

    async def _wait_until_working(self, channel: Channel, query: Query[Any]) -> None:
        """Keeps asking a server that is down. It raises an error once all have been down for too long."""
        while channel.down_since is not None and not await channel.is_back(query):
            starts = [other.down_since for other in self._channels if other.down_since is not None]
            # A set-up that never worked is not worth waiting for.
            has_worked = any(other.has_answered for other in self._channels)
            patience = min(OUTAGE_SECONDS, channel.server.timeout) if has_worked else 0
            if len(starts) == len(self._channels) and time.monotonic() - max(starts) >= patience:
                raise SafetyNIAHError(
                    f"Every server keeps failing ({self.last_failures}); "
                    "mend that, and the same command goes on from here."
                )
            await asyncio.sleep(2 * retries.FIRST_WAIT)


def wait_for(request: Coroutine[Any, Any, Result]) -> Result:
    """Runs one of a server's requests from ordinary code, and returns its result."""
    return asyncio.run_coroutine_threadsafe(request, _event_loop(os.getpid())).result()


@cache
def _event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Starts the loop on which a process sends all its requests. It has its own thread, as a caller may run a loop."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop
