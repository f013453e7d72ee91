"""Turning a failed call to the Hub into one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import get_token

from ..errors import SafetyNIAHError, first_line


def status_of(error: BaseException) -> int | None:
    """Returns the HTTP status of a failed call, or None if the server never answered."""
    return getattr(getattr(error, "response", None), "status_code", None)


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
        # An HTTP library quotes a header that it rejects, so neither its words nor its traceback are passed on as is.
        for part in (get_token() or "").split():
            reason = reason.replace(part, "[token]")
        raise SafetyNIAHError(f"{failure} ({reason}); {remedy}") from None
