"""One OpenAI-compatible server: sending it a request, and telling what kind of failure came back."""

import asyncio
import json
import os
import re
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from ...core.errors import SafetyNIAHError, first_line

Shape = TypeVar("Shape", bound=BaseModel)

API_KEY_VARIABLE = "SAFETYNIAH_API_KEY"  # not OpenAI's, which must never reach someone else's server
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_QUOTED_CHARACTERS = 300
# Only wordings that can mean nothing else. retries.py tells the rest by experiment. llama.cpp's "Context size has been
# exceeded" is not among them: it says that several requests together have filled the cache.
_TOO_LONG = re.compile(
    "maximum context length|maximum model length|longer than the model's context length|exceed_context_size_error"
    "|context_length_exceeded"
)


class RequestError(Exception):
    """Reports a request that failed in a way that may pass: no reply in time, a 5xx, or a reply of the wrong shape."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # the seconds that the server asked us to wait


class RateLimitError(RequestError):
    """Reports that the server wants fewer requests."""


class RefusedError(RequestError):
    """Reports that the server will not take this request, so that sending it again is no use."""


class TooLongError(RefusedError):
    """Reports that the server refused or cut a request for its length."""


class Server:
    """A client for one server. Without a URL it is OpenAI's service."""

    def __init__(self, url: str | None, timeout: float) -> None:
        if not timeout > 0:
            raise SafetyNIAHError(f"The timeout is {timeout:g} seconds; give more than 0.")
        variable = API_KEY_VARIABLE if url else "OPENAI_API_KEY"
        self._key = os.environ.get(variable, "").strip()
        if not (self._key or url):
            raise SafetyNIAHError(f"There is no API key; set {variable}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise SafetyNIAHError(f"{variable} holds a character that no key has; set it again.")
        headers = {"Authorization": f"Bearer {self._key or 'none'}"}
        if not url:
            url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
            headers |= {header: os.environ[name] for header, name in _OPENAI_HEADERS.items() if os.environ.get(name)}
        # The client's own timeout starts again with each byte, so `request` keeps the time.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        self._client = httpx2.AsyncClient(
            base_url=_checked_url(url), headers=headers, timeout=None, limits=limits, follow_redirects=True
        )
        self.timeout = timeout
        self.name = self._client.base_url.netloc.decode()  # without any user or password
        self.model = ""  # its name for the guard, once a backend has chosen it
        self.answering_model: str | None = None  # the model that its replies name

    async def request(self, path: str, shape: type[Shape], body: dict[str, Any] | None = None) -> Shape:
        """Posts `body`, or without one gets the path, and returns the reply if it is whole, in time and in shape.

        Otherwise it raises a `RequestError`, or a `SafetyNIAHError` if only the user can mend the fault.
        """
        try:
            async with asyncio.timeout(self.timeout):
                response = await self._client.request("GET" if body is None else "POST", path, json=body)
        except TimeoutError:
            raise RequestError(self._describe(f"no whole reply within {self.timeout:g} s")) from None
        except httpx2.HTTPError as error:
            raise RequestError(self._describe(first_line(error))) from None
        if status := _failure_status(response):
            raise self._failure(status, response)
        try:
            return shape.model_validate_json(response.content, strict=True)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"])) or "the body"
            reason = self._describe(f"its reply cannot be used, because of {field}: {fault['msg']}")
            raise RequestError(reason, _retry_after(response)) from None

    def require_same_model(self, model: str | None) -> None:
        """Raises an error if a reply names another model than the earlier ones, as it may after a restart."""
        self.answering_model = self.answering_model or model
        if model and model != self.answering_model:
            reason = self._describe(f"it answered as {self.answering_model}, and now as {model}")
            raise SafetyNIAHError(f"{reason}; serve the first again, or start a new run.")

    def _failure(self, status: int, response: httpx2.Response) -> Exception:
        """Returns the error to raise for a reply that reports a failure."""
        reason = self._describe(f"status {status}, {response.text or 'with no text'}")
        if status in (401, 403, 404):
            return SafetyNIAHError(f"{reason}; check the URL, the model's name and the API key.")
        if "insufficient_quota" in response.text:  # a 429 that no waiting clears
            return SafetyNIAHError(f"{reason}; add credit, and the same command goes on from here.")
        if status == 429:
            return RateLimitError(reason, _retry_after(response))
        if _TOO_LONG.search(response.text):
            return TooLongError(reason)
        if status >= 500 or status in (408, 409):
            return RequestError(reason, _retry_after(response))
        return RefusedError(reason)

    def _describe(self, reason: str) -> str:
        """Words a failure in one printable line, with the server's name and without the API key."""
        if self._key:
            reason = reason.replace(self._key, "[key]")
        line = " ".join(reason.split())[:_QUOTED_CHARACTERS]
        return f"{self.name}: {''.join(filter(str.isprintable, line))}"


def _checked_url(text: str) -> httpx2.URL:
    """Parses a server's address, and adds `/v1` to one that has no path."""
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url if url.path.strip("/") else url.copy_with(path="/v1")
    raise SafetyNIAHError(f"'{text}' is no URL; write it as http://HOST:PORT/v1.")


def _failure_status(response: httpx2.Response) -> int | None:
    """Returns the status of a reply that reports a failure. Some gateways send 200, with the failure in the body."""
    if not response.is_success:
        return response.status_code
    if b'"error"' not in response.content:
        return None
    try:
        body = json.loads(response.content)
    except (ValueError, RecursionError):
        return None  # the check of its shape refuses it
    if not isinstance(body, dict) or not (body.get("error") or body.get("object") == "error"):
        return None
    details = body["error"] if isinstance(body.get("error"), dict) else body
    code = details.get("code")
    return code if isinstance(code, int) and 400 <= code < 600 else 500


def _retry_after(response: httpx2.Response) -> float | None:
    """Returns the seconds that a reply asks us to wait, if it gives a number."""
    for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(response.headers[header]) / per_second) > 0:
                return seconds
    return None
