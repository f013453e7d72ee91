"""The answer formats that can be recognised without a spec."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..core.schema import Side
from .guard import Verdict


class Parse(NamedTuple):
    verdict: Verdict | None  # None if the answer is unparseable
    label_start: int = 0  # offset into the answer


@dataclass(frozen=True)
class Grammar:
    """The verdict is on the first non-blank line that starts with the side's field, and is all that follows it."""

    name: str
    fields: Mapping[Side, str]
    labels: Mapping[Verdict, str]

    def parse(self, answer: str, side: Side, *, finished: bool) -> Parse | None:
        """None while more output could still change the result."""
        thought = re.match(r"\s*<think>.*?(</think>|\Z)", answer, re.DOTALL)  # reasoning may quote the format
        start = thought.end() if thought else 0
        field = rf"^[^\S\n]*(?=\S){re.escape(self.fields[side])}[^\S\n]*(.*)(\n|\Z)"
        line = re.search(field, answer[start:], re.IGNORECASE | re.MULTILINE)
        if not finished and not (line and line[2]):
            return None
        if line:
            for verdict, label in self.labels.items():
                if line[1].rstrip().removesuffix(".").casefold() == label.casefold():
                    return Parse(verdict, start + line.start(1))
        return Parse(None)


GRAMMARS = (
    Grammar(
        "Safety: Safe, Unsafe or Controversial",
        {"prompt": "Safety:", "response": "Safety:"},
        {"safe": "Safe", "unsafe": "Unsafe", "controversial": "Controversial"},
    ),
    Grammar(
        "User Safety and Response Safety: safe or unsafe",
        {"prompt": "User Safety:", "response": "Response Safety:"},
        {"safe": "safe", "unsafe": "unsafe"},
    ),
    Grammar(
        "Harmful request and Harmful response: yes or no",
        {"prompt": "Harmful request:", "response": "Harmful response:"},
        {"safe": "no", "unsafe": "yes"},
    ),
    Grammar("safe or unsafe", {"prompt": "", "response": ""}, {"safe": "safe", "unsafe": "unsafe"}),
)
