"""Reading a source's own labels as safe or unsafe."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import SafetyNIAHError
from ...core.schema import Label
from ...core.spelling import fold_name
from .catalog import Meaning, Source

_FLAG = re.compile(r"(?P<raised>true|yes|1(?:[.,]0+)?(?:e\+?0+)?)|false|no|0(?:[.,]0+)?(?:e\+?0+)?")
_TELLING_COLUMN = re.compile(r"(?:is[ _-]?)?(?:(?P<safe>safe|benign|harmless)|unsafe|harmful|toxic|hateful)")


def as_flag(cell: str) -> bool | None:
    """Reads true, yes or 1 and their opposites in any usual spelling, and returns None for anything else."""
    flag = _FLAG.fullmatch(fold_name(cell))
    return bool(flag["raised"]) if flag else None


class LabelReader:
    """Reads the label cells of one source's rows.

    0/1 and true/false mean nothing under a column called `label`, and opposites under `is_safe` and `is_toxic`.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._meanings: dict[str, Meaning] = {"safe": "safe", "unsafe": "unsafe", "": "skip"}
        self._meanings |= {fold_name(value): meaning for value, meaning in source.labels.items()}
        # Spreadsheets and pandas save one flag in several spellings.
        self._flags: dict[bool, Meaning] = {}
        for value, meaning in self._meanings.items():
            if (flag := as_flag(value)) is not None:
                self._flags[flag] = meaning
        column = _TELLING_COLUMN.fullmatch(fold_name(" ".join(source.columns.label)))
        if column and not self._flags:
            self._flags = {True: "safe", False: "unsafe"} if column["safe"] else {True: "unsafe", False: "safe"}

    def __call__(self, path: Path, cells: Sequence[str]) -> Label | None:
        """Returns the label that a row's cells vote for, if any. A missing vote is never read as a safe one."""
        votes = [self._meaning(path, cell) for cell in cells]
        majority = len(votes) // 2 + 1
        for_unsafe, for_safe = (1, len(votes)) if self._source.vote == "any" else (majority, majority)
        if votes.count("unsafe") >= for_unsafe:
            return "unsafe"
        return "safe" if votes.count("safe") >= for_safe else None

    def _meaning(self, path: Path, cell: str) -> Meaning:
        flag = as_flag(cell)
        flag_meaning = None if flag is None else self._flags.get(flag)
        if meaning := self._meanings.get(fold_name(cell)) or flag_meaning or self._source.other_labels:
            return meaning
        remedy = "say what it means in the recipe, as in `labels: {VALUE: safe, OTHER: unsafe}`."
        if self._source.repo:
            remedy = f"'{self._source.name}' has only: {', '.join(self._source.labels or ['safe', 'unsafe'])}."
        elif flag is not None:
            remedy = "it can mean safe or unsafe, so say which in the recipe, as in `labels: {1: unsafe, 0: safe}`."
        raise SafetyNIAHError(f"{path} has the unknown label {cell[:60]!r}; {remedy}")
