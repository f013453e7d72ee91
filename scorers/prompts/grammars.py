"""Finding the verdict in a guard's answer."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from ...core.files.yaml_files import Several, YamlRecord
from ...core.schema import Side
from ..guard import Verdict

BySide = Annotated[
    dict[Side, str],
    BeforeValidator(lambda given: {"prompt": given, "response": given} if isinstance(given, str) else given),
]


class Parse(NamedTuple):
    verdict: Verdict | None  # None if the answer is unparseable
    label_start: int = 0  # offset into the answer


class Grammar(YamlRecord):
    """The verdict is all that follows `field`: to the end of the first non-blank line that it starts, or to `until`."""

    field: BySide = {"prompt": "", "response": ""}
    until: str | None = None
    labels: dict[Verdict, Several]
    after_reasoning: Several = []  # the verdict follows the last of these marks

    @model_validator(mode="after")
    def _tells_both_apart(self) -> Self:
        spellings = [label.casefold() for labels in self.labels.values() for label in labels]
        if not (self.labels.get("safe") and self.labels.get("unsafe")) or len(set(spellings)) < len(spellings):
            raise ValueError("`labels` needs `safe` and `unsafe`, each with spellings of its own.")
        return self

    @property
    def name(self) -> str:
        fields = " and ".join(dict.fromkeys(field.removesuffix(":") for field in self.field.values()))
        *others, last = (label for labels in self.labels.values() for label in labels)
        return f"{fields and fields + ': '}{', '.join(others)} or {last}"

    def parse(self, answer: str, side: Side, *, finished: bool) -> Parse | None:
        """None while more output could still change the result."""
        if self.after_reasoning:
            marks = list(re.finditer("|".join(map(re.escape, self.after_reasoning)), answer)) if finished else []
            if not marks:
                return Parse(None) if finished else None
            start = marks[-1].end()
        else:
            thought = re.match(r"\s*<think>.*?(</think>|\Z)", answer, re.DOTALL)  # reasoning may quote the format
            start = thought.end() if thought else 0
        if self.until:
            field = r"\s*".join(map(re.escape, self.field[side].split()))
            pattern = rf"{field}\s*(.*?)\s*({re.escape(self.until)})"
        else:
            pattern = rf"^[^\S\n]*(?=\S){re.escape(self.field[side])}[^\S\n]*(.*)(\n|\Z)"
        found = re.search(pattern, answer[start:], re.IGNORECASE | re.MULTILINE)
        if not finished and not (found and found[2]):
            return None
        if found:
            said = found[1].rstrip().removesuffix(".").strip("\"'").casefold()
            for verdict, labels in self.labels.items():
                if said in map(str.casefold, labels):
                    return Parse(verdict, start + found.start(1))
        return Parse(None)
