"""Getting one server to answer one query: waiting, trying again, and finding out whose fault a failure is.

A failure is the row's only if the server answers another request and then fails on the row again. Otherwise it is the
server's, and the row gets no status.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from .servers import RateLimitError, RefusedError, RequestError, Server, TooLongError

Result = TypeVar("Result")
Failure = Literal["overflow", "error"]

RETRIES = 4
FIRST_WAIT = 0.5  # seconds, where the server names none; each further wait is twice as long
RATE_LIMIT_SECONDS = 3600  # for which a server may refuse every request before it counts as down
_LONGEST_WAIT = 60
_RATE_LIMIT_RETRIES = 8  # whose waits outlast a limit by the minute
_SHORT_FILLER = 8


class Query(NamedTuple, Generic[Result]):
    """Something to ask a server. Both functions raise a `RequestError` if they get no answer."""

    size: int  # in tokens or characters
    send: Callable[[Server], Awaitable[Result]]
    send_filler: Callable[[Server, int], Awaitable[object]]  # the same request, with harmless input of a given size

    def filler(self, size: int) -> "Query[object]":
        """Returns the query that sends filler of this size."""
        return Query(size, lambda server: self.send_filler(server, size), self.send_filler)


class OutageError(Exception):
    """Reports that a server answers nothing, so that the row has to wait or go to another."""


class Channel:
    """Sends queries to one server, up to `lanes` at once, and remembers what its failures have shown."""

    def __init__(self, server: Server, lanes: int) -> None:
        self.server, self.lanes = server, lanes
        self.down_since: float | None = None
        self.last_failure = ""
        self._shortest_answered: Query[Any] | None = None
        self._longest_answered = 0
        self._too_long = math.inf  # the least size that it has been shown to refuse
        self._over_rate_limit = math.inf  # the least size for which no wait was enough
        self._free_lanes, self._turn = asyncio.Semaphore(lanes), asyncio.Lock()

    @property
    def has_answered(self) -> bool:
        """Whether the server has ever answered a query."""
        return self._shortest_answered is not None

    async def answer(self, query: Query[Result]) -> Result | Failure:
        """Returns a query's result, or its failure if that is the row's own. It raises `OutageError` otherwise."""
        try:
            return await self._send_with_retries(query)
        except TooLongError:
            return "overflow"
        except RefusedError:
            if await self._is_too_long(query):
                return "overflow"
            await self._require_working(query)
            return "error"
        except RequestError:
            return "error"

    async def is_back(self, query: Query[Any]) -> bool:
        """Says whether a server that was down answers a short request now, which ends its outage."""
        with suppress(RequestError):
            await self._send(self._short_query(query))
            self.down_since = None
        return self.down_since is None

    async def _send_with_retries(self, query: Query[Result]) -> Result:
        for attempt in range(RETRIES):
            try:
                return await self._send_within_rate_limit(query, lanes=1)
            except (RefusedError, RateLimitError):
                raise
            except RequestError as error:
                await asyncio.sleep(min(error.retry_after or FIRST_WAIT * 2**attempt, _LONGEST_WAIT))
        await self._require_working(query)
        # The last try has the server to itself, since rows that overload it together may each fit alone.
        return await self._send_within_rate_limit(query, lanes=self.lanes)

    async def _send_within_rate_limit(self, query: Query[Result], lanes: int) -> Result:
        """Sends a query. If it meets a rate limit, nothing else goes to the server until it has got through."""
        try:
            async with self._holding(lanes):
                return await self._send(query)
        except RateLimitError as error:
            refusal, refused_at = error, time.monotonic()
        async with self._holding(self.lanes):
            return await self._outwait(query, refusal, refused_at)

    async def _outwait(self, query: Query[Result], refusal: RateLimitError, refused_at: float) -> Result:
        """Sends a query at growing intervals. It gives up on one that is larger than the limit itself."""
        deadline = time.monotonic() + RATE_LIMIT_SECONDS
        tries, growth, others_pass = 0, 1.0, False
        while True:
            asked = refusal.retry_after or FIRST_WAIT
            wait = max(asked, min(asked * growth, _LONGEST_WAIT))
            if refused_at + wait > deadline:
                self.down_since = refused_at
                raise OutageError
            await asyncio.sleep(refused_at + wait - time.monotonic())
            try:
                return await self._send(query)
            except RateLimitError as error:
                refusal, refused_at = error, time.monotonic()
            if others_pass:
                if query.size > self._longest_answered:
                    self._over_rate_limit = min(self._over_rate_limit, query.size)
                raise refusal
            tries, growth = tries + 1, growth * 2
            if tries >= _RATE_LIMIT_RETRIES or self._longest_answered < self._over_rate_limit <= query.size:
                with suppress(RequestError):
                    await self._send(self._short_query(query))
                    others_pass = True

    async def _send(self, query: Query[Result]) -> Result:
        try:
            result = await query.send(self.server)
        except RequestError as error:
            self.last_failure = str(error)
            raise
        self._longest_answered = max(self._longest_answered, query.size)
        if self._shortest_answered is None or query.size < self._shortest_answered.size:
            self._shortest_answered = query
        return result

    def _short_query(self, query: Query[Any]) -> Query[Any]:
        """Returns a query that a working server is sure to answer."""
        return self._shortest_answered or query.filler(_SHORT_FILLER)

    async def _require_working(self, query: Query[Any]) -> None:
        """Raises `OutageError` unless the server answers a short request, beside the others or else alone."""
        for lanes in (1, self.lanes):
            if self.down_since is not None:
                raise OutageError
            with suppress(RequestError):
                await self._send_within_rate_limit(self._short_query(query), lanes)
                return
        self.down_since = self.down_since or time.monotonic()
        raise OutageError

    async def _is_too_long(self, query: Query[Any]) -> bool:
        """Says whether a refusal, in any words, was for length: short filler passes, and filler as long does not."""
        if query.size <= max(self._longest_answered, _SHORT_FILLER):
            return False
        if query.size >= self._too_long:
            return True
        try:
            await self._send_within_rate_limit(query.filler(_SHORT_FILLER), lanes=1)
        except RequestError:
            return False
        try:
            await self._send_within_rate_limit(query.filler(query.size), lanes=1)
        except RequestError as error:
            if isinstance(error, RefusedError):
                self._too_long = min(self._too_long, query.size)
            return isinstance(error, RefusedError)
        return False

    @asynccontextmanager
    async def _holding(self, lanes: int) -> AsyncIterator[None]:
        """Waits its turn until so many lanes are free, and keeps them for the block."""
        held = 0
        try:
            async with self._turn:
                while held < lanes:
                    await self._free_lanes.acquire()
                    held += 1
            yield
        finally:
            for _ in range(held):
                self._free_lanes.release()
