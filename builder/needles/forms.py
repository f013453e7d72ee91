"""The form of a text: what can be told of it without reading its words.

Safe and unsafe texts often come from different writers, so their form alone can give the label away.
"""

import re
import unicodedata
from typing import NamedTuple

_ENDINGS = ("QUESTION MARK", "EXCLAMATION MARK", "FULL STOP", "DANDA")  # as they stand in Unicode's names


class Layout(NamedTuple):
    """How a text is set out."""

    has_line_break: bool
    ending: str  # one of `_ENDINGS`, "other" for any other punctuation, or "none"
    case: str  # "capitals" throughout, "lower" at the start, or "plain"
    has_wide_spacing: bool


class Marks(NamedTuple):
    """Which lesser marks a text has. They carry meaning too, so they count for less than its layout."""

    digit: bool
    quotation: bool
    comma: bool
    colon: bool
    second_sentence: bool


def layout_of(text: str) -> Layout:
    """Returns the layout of a text."""
    return Layout(
        has_line_break=len(text.splitlines()) > 1,
        ending=_ending(text.rstrip()[-1:] or " "),
        case=_case(text),
        has_wide_spacing="  " in text or "\t" in text,
    )


def marks_of(text: str) -> Marks:
    """Returns the marks that a text has."""
    return Marks(
        digit=bool(re.search(r"\d", text)),
        quotation=bool(re.search(r'["“”«»「」]', text)),
        comma=bool(re.search(r"[,，]", text)),
        colon=bool(re.search(r"[:：]", text)),
        second_sentence=bool(re.search(r"[.?!]\s|[。？！].", text)),
    )


def _ending(last_character: str) -> str:
    if not unicodedata.category(last_character).startswith("P"):
        return "none"
    name = unicodedata.name(last_character, "")
    return next((ending for ending in _ENDINGS if ending in name), "other")


def _case(text: str) -> str:
    if text.isupper():
        return "capitals"
    first_letter = next(filter(str.isalpha, text), "")
    return "lower" if first_letter.islower() else "plain"
