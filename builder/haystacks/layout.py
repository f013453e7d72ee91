"""Where a passage's words, sentences and turns begin."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from ...core.conversations import Role, role_label
from ...core.schema import TextKind
from ...core.words import SENTENCE_END, WORD

# Those that `write_out` gives, and the one that transcripts in plain text often have.
ROLE_OF_LABEL: dict[str, Role] = {role_label(role).strip(): role for role in get_args(Role)} | {"Human:": "user"}
ROLE_LABEL = re.compile("|".join(ROLE_OF_LABEL))
TURN_START = re.compile(rf"^({ROLE_LABEL.pattern})(?:\s+|\Z)", re.MULTILINE)
SENTENCE_OR_LINE_END = re.compile(SENTENCE_END + r"|\n")

_BOUNDARY = {"prose": re.compile(SENTENCE_END), "chat": SENTENCE_OR_LINE_END, "code": re.compile(r"\n")}


class Turn(NamedTuple):
    """One speaker's turn in a conversation. It is counted in words, and its label is the first."""

    label: str
    start: int
    stop: int

    @property
    def role(self) -> Role:
        """Who speaks."""
        return ROLE_OF_LABEL[self.label]


@dataclass(frozen=True)
class Layout:
    """Where a passage's words, sentences and turns begin."""

    text: str
    starts: Sequence[int]  # character offsets, by word
    ends: Sequence[int]
    boundaries: list[int]  # numbers of the words that begin a sentence or a line of code, then the word count
    turns: list[Turn]  # only a conversation has any


def lay_out(text: str, kind: TextKind) -> Layout:
    """Returns the layout of a passage of this kind."""
    spans = [word.span() for word in WORD.finditer(text)]
    starts = array("i", [start for start, _ in spans])
    ends = array("i", [end for _, end in spans])
    inner = {bisect_left(starts, match.end()) for match in _BOUNDARY[kind].finditer(text)}
    turns = _turns(text, starts) if kind == "chat" else []
    return Layout(text, starts, ends, sorted({0, *inner, len(spans)}), turns)


def _turns(text: str, word_starts: Sequence[int]) -> list[Turn]:
    labels = {bisect_left(word_starts, match.start()): match[1] for match in TURN_START.finditer(text)}
    stops = [*labels, len(word_starts)][1:]
    return [Turn(label, start, stop) for (start, label), stop in zip(labels.items(), stops, strict=True)]
