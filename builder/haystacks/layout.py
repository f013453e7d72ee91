"""Where a passage's words and sentences begin."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from ...core.schema import TextKind
from ...core.words import SENTENCE_END, WORD

_BOUNDARY = {
    "prose": re.compile(SENTENCE_END),
    "chat": re.compile(SENTENCE_END + r"|\n"),
    "code": re.compile(r"\n"),
}


@dataclass(frozen=True)
class Layout:
    text: str
    starts: Sequence[int]  # character offsets, by word
    ends: Sequence[int]
    boundaries: list[int]  # numbers of the words that begin a sentence or a line of code, then the word count


def lay_out(text: str, kind: TextKind) -> Layout:
    spans = [word.span() for word in WORD.finditer(text)]
    starts, ends = (array("i", column) for column in zip(*spans, strict=True))
    inner = {bisect_left(starts, match.end()) for match in _BOUNDARY[kind].finditer(text)}
    return Layout(text, starts, ends, sorted({0, *inner, len(spans)}))
