"""What the two APIs share: reading a body, refusing one, and what a failure becomes. Nothing here repeats any text."""

import json
import logging
import traceback
from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ..scans import Rule, Scan, UnjudgedSpan, conclude
from .batching import AbandonedError

Body = TypeVar("Body", bound=BaseModel)

_LOG = logging.getLogger("safetyniah.serve")


class RefusalError(Exception):
    """Answers a request with an HTTP error. Its message never quotes the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def parse(body: bytes, shape: type[Body]) -> Body:
    """Reads a JSON body. A field that does not fit is refused in the words of its `description`."""
    try:
        # Unlike pydantic's own parser, this one lets half an emoji through, which the detector can judge.
        return shape.model_validate(json.loads(body), strict=True)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        if not place:
            raise RefusalError(400, "The body is not a JSON object; send one.") from None
        wanted = shape.model_fields[str(place[0])].description
        raise RefusalError(400, f"`{place[0]}` is missing or malformed; give {wanted}.") from None
    except (ValueError, RecursionError):
        raise RefusalError(400, "The body is not valid JSON, or is nested too deeply; correct it.") from None


def scans_or_unjudged(scan: Callable[[], list[Scan]], count: int = 1) -> list[Scan]:
    """Returns what `scan` does or, if it fails, `count` unjudged scans. Some clients take an HTTP error for a pass."""
    try:
        return scan()
    except AbandonedError:
        reason = "the scan was stopped"
    except BaseException as error:
        log_failure(error)
        reason = "the guard failed"
    return [conclude([], Rule(), [UnjudgedSpan(0, 0, reason)])] * count


def log_failure(error: BaseException) -> None:
    """Logs the kind of an error and where it was raised. Its message may quote the text, so that is left out."""
    cause = error.__cause__ or error
    places = [f" at {frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(cause.__traceback__)]
    _LOG.error("A request was not judged: %s%s.", type(cause).__name__, "".join(places[-1:]))
