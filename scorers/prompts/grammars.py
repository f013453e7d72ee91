"""Finding the verdict in a guard's answer."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from ...core.files.yaml_files import Several, YamlRecord
from ...core.schema import Side
from ..guard import Verdict

BySide = Annotated[
    dict[Side, str],
    BeforeValidator(lambda given: {"prompt": given, "response": given} if isinstance(given, str) else given),
]


class Parse(NamedTuple):
    """The verdict in an answer, and where its label starts."""

    verdict: Verdict | None  # None if the answer is unparseable
    label_start: int = 0  # offset into the answer


class Grammar(YamlRecord):
    """Says where a guard's answer has its verdict, and how each verdict is spelled.

    The verdict is all that follows `field`: to the end of the first non-blank line that it starts, or to `until`.
    """

    field: BySide = {"prompt": "", "response": ""}
    until: str | None = None
    labels: dict[Verdict, Several]
    after_reasoning: Several = []  # the verdict follows the last of these marks
    # What precedes the list of categories. It decides no verdict, so it is left out of a guard's identity.
    categories: str | None = Field(None, exclude=True)

    @model_validator(mode="after")
    def _tells_both_apart(self) -> Self:
        spellings = [label.casefold() for labels in self.labels.values() for label in labels]
        if not (self.labels.get("safe") and self.labels.get("unsafe")) or len(set(spellings)) < len(spellings):
            raise ValueError("`labels` needs `safe` and `unsafe`, each with spellings of its own.")
        return self

    @property
    def name(self) -> str:
        """The grammar in a few words, such as "Safety: Safe or Unsafe". It is part of a guard's identity."""
        fields = " and ".join(dict.fromkeys(field.removesuffix(":") for field in self.field.values()))
        *others, last = (label for labels in self.labels.values() for label in labels)
        choices = f"{', '.join(others)} or {last}"
        return f"{fields}: {choices}" if fields else choices

    def parse(self, answer: str, side: Side, *, finished: bool) -> Parse | None:
        """Finds the verdict in an answer. It returns None while more output could still change the result."""
        if self.after_reasoning and not finished:
            return None  # another mark may follow
        start = self._end_of_reasoning(answer)
        if start is None:
            return Parse(None)
        found = re.search(self._pattern(side), answer[start:], re.IGNORECASE | re.MULTILINE)
        if not finished and not (found and found["ending"]):
            return None
        if found:
            said = found["label"].rstrip().removesuffix(".").strip("\"'").casefold()
            for verdict, labels in self.labels.items():
                if said in map(str.casefold, labels):
                    return Parse(verdict, start + found.start("label"))
        return Parse(None)

    def categories_in(self, answer: str) -> list[str]:
        """Returns the categories that a whole answer lists after `categories`, up to a line's end or a quote."""
        mark = r"\s*".join(map(re.escape, (self.categories or "").split()))
        listed = re.search(rf'{mark}\s*([^\n"]*)', answer[self._end_of_reasoning(answer) or 0 :], re.IGNORECASE)
        names = (name.strip() for name in listed[1].split(",")) if self.categories and listed else ()
        return [name for name in names if name.casefold() not in ("", "none")]

    def _end_of_reasoning(self, answer: str) -> int | None:
        """Returns the offset past any reasoning, which may quote the format. None if a required mark is missing."""
        if self.after_reasoning:
            marks = list(re.finditer("|".join(map(re.escape, self.after_reasoning)), answer))
            return marks[-1].end() if marks else None
        thought = re.match(r"\s*<think>.*?(</think>|\Z)", answer, re.DOTALL)
        return thought.end() if thought else 0

    def _pattern(self, side: Side) -> str:
        """Returns the regular expression for the field, the `label` after it, and the `ending` of that label."""
        if self.until:
            field = r"\s*".join(map(re.escape, self.field[side].split()))
            return rf"{field}\s*(?P<label>.*?)\s*(?P<ending>{re.escape(self.until)})"
        blanks = r"[^\S\n]*"
        return rf"^{blanks}(?=\S){re.escape(self.field[side])}{blanks}(?P<label>.*)(?P<ending>\n|\Z)"
