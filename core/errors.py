"""The error that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class SafetyNIAHError(Exception):
    """A fault in the user's input or set-up. The message is one line: the cause, then the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))


class ShortageError(SafetyNIAHError):
    """Too little text passed the filters, in the pools whose names start with `pools`."""

    def __init__(self, message: str, pools: str = "") -> None:
        super().__init__(message)
        self.pools = pools


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The remedy for a mistyped name."""
    names = list(known)
    close = get_close_matches(wrong, names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(names)}."


def first_line(error: BaseException) -> str:
    """A library's complaint, short enough to quote inside ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(". ")
