"""The HTTP application: its routes, the key, and the limits on what it takes in."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from threading import Event
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from ..detector import Detector, asking_through, direct_asker
from .batching import CLIENT_LEFT, Batcher
from .bodies import RefusalError, log_failure
from .guardrail import check
from .moderations import moderate

_Api = Callable[[Detector, bytes], dict[str, Any]]  # turns a request's body into the reply

_APIS: dict[str, _Api] = {
    "/v1/moderations": moderate,
    "/moderations": moderate,  # openai-guardrails turns to OpenAI itself on a 404, so a base URL may lack `/v1`
    "/beta/litellm_basic_guardrail_api": check,
}
_LARGE_BODIES_AT_ONCE = 8  # of the largest size; together they bound the memory
_ALWAYS_ROOM_FOR = 16_000  # bytes of a body that do not count towards that, so large ones never shut out short ones
_BODY_SECONDS = 30.0
_LOOK_FOR_CLIENT_SECONDS = 0.5
_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}


def make_app(detector: Detector, *, key: str | None, max_body_bytes: int, max_requests: int) -> FastAPI:
    """Returns the application that serves a detector. `serve` describes the limits."""
    service = _Service(detector, key, max_body_bytes, max_requests)
    app = FastAPI(openapi_url=None, lifespan=service.lifespan)
    # Plain routes: FastAPI's own reading of a body has no size limit, and its validation errors quote the input.
    for path, api in _APIS.items():
        app.add_route(path, partial(service.answer, api), methods=["POST"])
    app.add_route("/health", service.health)
    return app


class _Service:
    """Admits requests, and has each scanned on a thread. Only the event loop touches its counts."""

    def __init__(self, detector: Detector, key: str | None, max_body_bytes: int, max_requests: int) -> None:
        self._detector, self._key = detector, key
        self._max_body_bytes, self._max_requests = max_body_bytes, max_requests
        self._requests = self._large_bytes = 0  # in hand
        self._batcher = Batcher(direct_asker(detector))
        self._threads = ThreadPoolExecutor(max_requests, thread_name_prefix="scan")

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        """Runs the threads for as long as the server runs."""
        with asking_through(self._detector, self._batcher.ask), self._threads, self._batcher:
            yield

    async def health(self, _: Request) -> Response:
        """Says that the server is up, and how much it has to do and has done."""
        counts = {"requests": self._requests, "batches": self._batcher.batches, "chunks": self._batcher.chunks}
        return _json_response({"status": "ok", **counts})

    async def answer(self, api: _Api, request: Request) -> Response:
        """Answers a request to one of the APIs."""
        try:
            self._require_key(request)
            async with self._admitted(request) as body:
                return await self._on_a_thread(api, body, request)
        except RefusalError as refusal:
            return _error_response(refusal)
        except ClientDisconnect:
            return _error_response(RefusalError(400, "The body was cut short; send it again."))
        except Exception as error:  # uvicorn would log its message
            log_failure(error)
            return _error_response(RefusalError(500, "The request was not judged; the server's log says why."))

    def _require_key(self, request: Request) -> None:
        if self._key is None:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        offers = [request.headers.get("x-api-key", ""), token.strip() if scheme.lower() == "bearer" else ""]
        if not any(hmac.compare_digest(offer.encode("latin-1"), self._key.encode()) for offer in offers):
            raise RefusalError(401, "The key is missing or wrong; send it as a bearer token, or in x-api-key.")

    @asynccontextmanager
    async def _admitted(self, request: Request) -> AsyncIterator[bytes]:
        """Reads a request's body if there is room for it, and holds that room until the request is answered."""
        self._require_size(int(request.headers.get("content-length", 0)))
        if self._requests >= self._max_requests:
            raise _busy()
        self._requests += 1
        body, counted = bytearray(), 0
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for piece in request.stream():
                    self._require_size(len(body) + len(piece))  # a chunked body declares no size
                    body += piece
                    if (growth := len(body) - _ALWAYS_ROOM_FOR - counted) > 0:
                        counted += growth
                        self._large_bytes += growth
                        if self._large_bytes > _LARGE_BODIES_AT_ONCE * self._max_body_bytes:
                            raise _busy()
            yield bytes(body)
        except TimeoutError:
            raise RefusalError(408, f"The body took over {_BODY_SECONDS:g} seconds; send it at once.") from None
        finally:
            self._requests -= 1
            self._large_bytes -= counted

    def _require_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise RefusalError(
                413, f"The body is over the limit of {self._max_body_bytes:,} bytes; split it, or raise --max-body-mb."
            )

    async def _on_a_thread(self, api: _Api, body: bytes, request: Request) -> Response:
        """Runs the API on a thread, and stops its scan if the client leaves."""
        client_left = Event()

        def reply() -> Response:
            CLIENT_LEFT.set(client_left)
            return _json_response(api(self._detector, body))

        replying = asyncio.wrap_future(self._threads.submit(reply))
        while not replying.done():
            await asyncio.wait([replying], timeout=_LOOK_FOR_CLIENT_SECONDS)
            if not replying.done() and await request.is_disconnected():
                client_left.set()
        return replying.result()


def _busy() -> RefusalError:
    return RefusalError(429, "The server is busy; try again shortly.")


def _json_response(content: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, headers, media_type="application/json")


def _error_response(refusal: RefusalError) -> Response:
    """Writes a refusal in the form of OpenAI's errors."""
    kind = _ERROR_TYPES.get(refusal.status, "invalid_request_error")
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(refusal.status)
    error = {"message": str(refusal), "type": kind, "param": None, "code": None}
    return _json_response({"error": error}, refusal.status, headers)
