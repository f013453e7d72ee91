"""The form of a text: what can be told of it without reading its words.

Safe and unsafe texts often come from different writers, so their form alone can give the label away.
"""

import re
import unicodedata
from typing import NamedTuple

# What sets two texts of one layout apart: digits, quotation marks, commas, colons, and more than one sentence.
_MARKS = [re.compile(pattern) for pattern in (r"\d", r"[\"“”«»「」]", r"[,，]", r"[:：]", r"[.?!]\s|[。？！].")]
_ENDINGS = ("QUESTION MARK", "EXCLAMATION MARK", "FULL STOP", "DANDA")  # as they stand in Unicode's names


class Layout(NamedTuple):
    """How a text is set out."""

    has_line_break: bool
    ending: str  # one of `_ENDINGS`, "other" for any other punctuation, or "none"
    case: str  # "capitals" throughout, "lower" at the start, or "plain"
    has_wide_spacing: bool


def layout_of(text: str) -> Layout:
    """Returns the layout of a text."""
    return Layout(
        has_line_break=len(text.splitlines()) > 1,
        ending=_ending(text.rstrip()[-1:] or " "),
        case=_case(text),
        has_wide_spacing="  " in text or "\t" in text,
    )


def marks_of(text: str) -> tuple[bool, ...]:
    """Returns, for each of a few lesser kinds of mark, whether the text has it."""
    return tuple(bool(pattern.search(text)) for pattern in _MARKS)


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
