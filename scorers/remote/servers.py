"""Sending requests to OpenAI-compatible servers: several at once, with bounded retries."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Condition, Thread
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

import openai

from ...core.errors import SafetyNIAHError, first_line
from ...core.limits import MAX_CONCURRENCY

Item = TypeVar("Item")
Result = TypeVar("Result")
Failure = Literal["overflow", "error"]

API_KEY_VARIABLE = "SAFETYNIAH_API_KEY"  # not OpenAI's, which must never reach someone else's server
RETRIES = 4
_FAILURES_IN_A_ROW = 4  # after which a server has to show that it still works
_TOO_LONG = re.compile(
    "maximum context length|maximum model length|longer than the model's context length|exceed_context_size_error"
    "|context_length_exceeded"
)


class Server:
    """A client for one server, with a count of its failures in a row. Without a URL it is OpenAI's service."""

    def __init__(self, url: str | None, timeout: float) -> None:
        key = os.environ.get(API_KEY_VARIABLE, "none") if url else os.environ.get("OPENAI_API_KEY")
        if not key:
            raise SafetyNIAHError(f"There is no API key; set {API_KEY_VARIABLE if url else 'OPENAI_API_KEY'}.")
        if url:
            if urlsplit(url).scheme not in ("http", "https"):
                raise SafetyNIAHError(f"'{url}' is no URL; write it as http://HOST:PORT/v1.")
            if not urlsplit(url).path.strip("/"):
                url = f"{url.rstrip('/')}/v1"
        self._key = key
        # The client would also send these, from OpenAI's own variables.
        unsent: dict[str, Any] = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project") if url else (), openai.omit)
        self.client = openai.OpenAI(
            base_url=url, api_key=key, timeout=timeout, max_retries=RETRIES, default_headers=unsent
        )
        self.name = self.client.base_url.netloc.decode()  # without any user or password
        self.model = ""  # its name for the guard, once a backend has chosen it
        self.failures = 0
        self.last_failure = ""
        self.known_good: Callable[[], object] | None = None  # the first request that it answered

    def describe(self, error: Exception) -> str:
        """Words a failure in one line, with the server's name and without the API key."""
        reason = first_line(error)[:300]
        if self._key != "none":
            reason = reason.replace(self._key, "[key]")
        return f"{self.name}: {reason}"

    def served_models(self) -> dict[str, dict[str, Any]]:
        """Asks the server for its models, and returns what it says of each, by name."""
        try:
            return {model.id: model.model_dump(warnings=False) for model in self.client.models.list().data}
        except (openai.OpenAIError, AttributeError, TypeError) as error:
            raise SafetyNIAHError(
                f"Cannot list the models at {self.describe(error)}; check the URL, that the server has finished "
                f"loading, and {API_KEY_VARIABLE} if it wants a key."
            ) from None


class ServerPool:
    """Servers that run the same guard. Each has `concurrency` lanes, which are threads that send it requests."""

    def __init__(self, servers: Sequence[Server], concurrency: int) -> None:
        if not 1 <= concurrency <= MAX_CONCURRENCY:
            raise SafetyNIAHError(f"The concurrency is {concurrency}; give 1 or more, and at most {MAX_CONCURRENCY:,}.")
        self.servers, self._concurrency = servers, concurrency
        self.lanes = len(servers) * concurrency

    def map(
        self, runs: Sequence[Sequence[Item]], call: Callable[[Server, Item], Result]
    ) -> Iterator[tuple[Item, Result | Failure]]:
        """Yields each item with the result of `call` on some server, or with its failure, as the answers arrive.

        The items of a run go to one server, each after the last is answered, so that it finds that one cached.
        """
        work = _WaitingRuns(runs)
        # A lane puts its answers here, then any exception that stopped it, then None.
        done: SimpleQueue[tuple[Item, Result | Failure] | BaseException | None] = SimpleQueue()

        def lane(server: Server) -> None:
            try:
                while server.failures < _FAILURES_IN_A_ROW and (run := work.take()):
                    left = list(run)
                    while left and server.failures < _FAILURES_IN_A_ROW and not work.is_closed:
                        if (result := _try_once(server, left[0], call)) is not None:
                            done.put((left.pop(0), result))
                    work.give_back(left)
            except BaseException as error:
                done.put(error)
            done.put(None)

        for server in list(self.servers) * self._concurrency:
            Thread(target=lane, args=(server,), daemon=True).start()
        try:
            for _ in range(self.lanes):
                while (message := done.get()) is not None:
                    if isinstance(message, BaseException):
                        raise message
                    yield message
        finally:
            work.close()
        if work.runs:
            raise SafetyNIAHError(
                f"Every server keeps failing ({'; '.join(server.last_failure for server in self.servers)}); "
                "mend that, and the same command goes on from here."
            )


def _try_once(server: Server, item: Item, call: Callable[[Server, Item], Result]) -> Result | Failure | None:
    """Returns the result of one call, or its failure. None means that the server is gone, and another should try."""
    try:
        result = call(server, item)
    except (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError) as error:
        raise SafetyNIAHError(f"{server.describe(error)}; check the URL, the model's name and the API key.") from None
    except openai.APIError as error:
        if _TOO_LONG.search(f"{error} {error.body}"):
            return "overflow"
        is_gone = isinstance(error, openai.APIConnectionError) and not isinstance(error, openai.APITimeoutError)
        server.failures += _FAILURES_IN_A_ROW if is_gone else 1
        server.last_failure = server.describe(error)
        if is_gone:
            return None
        if server.failures >= _FAILURES_IN_A_ROW and server.known_good:
            with suppress(openai.APIError):
                server.known_good()
                server.failures = 0
        return "error"
    server.failures = 0
    server.known_good = server.known_good or partial(call, server, item)
    return result


class _WaitingRuns:
    """Runs that wait for a lane. A lane with none to take stays while another might still give some back."""

    def __init__(self, runs: Sequence[Sequence[Any]]) -> None:
        self.runs: list[Sequence[Any]] = list(reversed(runs))
        self.is_closed = False
        self._taken, self._changed = 0, Condition()

    def take(self) -> Sequence[Any] | None:
        """Returns the next run, or None once there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self.runs or not self._taken or self.is_closed)
            if self.is_closed or not self.runs:
                return None
            self._taken += 1
            return self.runs.pop()

    def give_back(self, left: Sequence[Any]) -> None:
        """Ends a lane's turn at a run, and queues the items that it has `left` for another lane."""
        with self._changed:
            self._taken -= 1
            if left:
                self.runs.append(left)
            self._changed.notify_all()

    def close(self) -> None:
        """Tells every lane to stop."""
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()
