"""The errors that users see, and help with wording them."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class SafetyNIAHError(Exception):
    """Reports a fault in the input or the set-up, such as a malformed recipe or a guard that does not load.

    Every function of the package raises it for a fault that its caller can mend. `str(error)` is one line: the cause,
    then the remedy. The command line prints that line and exits with status 1.
    """

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))


class InputError(SafetyNIAHError):
    """Refuses a file or other input. It keeps the parts of its message apart, so that a caller can reword it."""

    def __init__(self, subject: object, fault: str, remedy: str) -> None:
        super().__init__(f"{subject} {fault}; {remedy}")
        self.subject = subject
        self.fault = fault  # follows the subject, as in "is not valid JSON"
        self.remedy = remedy

    def __reduce__(self) -> tuple[object, ...]:
        """Lets the error travel back from a worker process."""
        return type(self), (self.subject, self.fault, self.remedy)


class ShortageError(SafetyNIAHError):
    """Reports that too little text passed the filters, in the pools whose names start with `pools`."""

    def __init__(self, message: str, pools: str) -> None:
        super().__init__(message)
        self.pools = pools

    def __reduce__(self) -> tuple[object, ...]:
        """Lets the error travel back from a worker process."""
        return type(self), (str(self), self.pools)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Words the remedy for a mistyped name: the nearest known name, or else all of them."""
    names = list(known)
    close = get_close_matches(wrong, names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(names)}."


def install_extra(extra: str) -> str:
    """Words the remedy for a missing library: the command that installs one of the package's extras.

    The pip of this very Python finds the package installed, from wherever it came, and so fetches only the extra.
    """
    return f'run `{shlex.quote(sys.executable)} -m pip install "safetyniah[{extra}]"`.'


def first_line(error: BaseException) -> str:
    """Shortens a library's complaint, so that it can be quoted inside ours."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0].rstrip(". ")
