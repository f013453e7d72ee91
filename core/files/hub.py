"""Failed calls to the Hub: waiting out a rate limit, and turning any other failure into one line."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import TypeVar

from huggingface_hub import get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from ..errors import SafetyNIAHError, first_line

_Result = TypeVar("_Result")

_RATE_LIMIT_WAITS = (2, 10, 30, 90, 180)  # seconds, where the server names none. They outlast a five-minute window.
_LONGEST_WAIT = 360


def status_of(error: BaseException) -> int | None:
    """Returns the HTTP status of a failed call, or None if the server never answered."""
    return getattr(getattr(error, "response", None), "status_code", None)


def outlasting_rate_limits(call: Callable[[], _Result]) -> _Result:
    """Returns what the call gives, and after a 429 waits and makes it again.

    The Hub's client does this for downloads, but not for each of its other requests.
    """
    for usual_wait in _RATE_LIMIT_WAITS:
        try:
            return call()
        except HfHubHTTPError as error:
            if status_of(error) != HTTPStatus.TOO_MANY_REQUESTS:
                raise
            wait = _wait_asked_for(error.response.headers, usual_wait)
            if wait > _LONGEST_WAIT:
                raise
        logging.getLogger(__name__).warning("The server is limiting our requests; waiting %d seconds.", wait)
        time.sleep(wait)
    return call()


def _wait_asked_for(headers: Mapping[str, str], otherwise: int) -> int:
    """Returns the seconds after which the server's headers say that it will answer again."""
    limit = parse_ratelimit_headers(headers)
    if limit and limit.remaining == 0:
        return limit.reset_in_seconds + 1
    retry_after = headers.get("Retry-After", "")
    return int(retry_after) if retry_after.isdecimal() else otherwise


@contextmanager
def hub_errors(failure: str, remedy: str) -> Iterator[None]:
    """Turns any error in the block into "failure (reason); remedy", with the user's token hidden."""
    try:
        yield
    except SafetyNIAHError:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and plain RuntimeErrors
        reason = first_line(error)
        if server_message := getattr(error, "server_message", None):
            reason = f"{status_of(error)}: {server_message}"
        if status_of(error) == HTTPStatus.TOO_MANY_REQUESTS:
            remedy = "the server is limiting our requests, so run the same command again later."
        # An HTTP library quotes a header that it rejects, so neither its words nor its traceback are passed on as is.
        for part in (get_token() or "").split():
            reason = reason.replace(part, "[token]")
        raise SafetyNIAHError(f"{failure} ({reason}); {remedy}") from None
