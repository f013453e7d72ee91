"""Reading a source's own labels as safe or unsafe."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import SafetyNIAHError
from ...core.schema import Label
from ...core.spelling import fold_name
from .catalog import STEP, Cutoffs, Meaning, Source

_FLAG = re.compile(r"(?P<raised>true|yes|1(?:[.,]0+)?(?:e\+?0+)?)|false|no|0(?:[.,]0+)?(?:e\+?0+)?")
_NO_VALUE = ("na", "nan", "n/a", "#n/a", "null")  # as R, pandas, spreadsheets and databases write an empty cell
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
_TELLING_COLUMN = re.compile(r"(?:is[ _-]?)?(?:(?P<safe>safe|benign|harmless)|unsafe|harmful|toxic|hateful)")


def as_flag(cell: str) -> bool | None:
    """Reads true, yes or 1 and their opposites in any usual spelling, and returns None for anything else."""
    flag = _FLAG.fullmatch(fold_name(cell))
    return bool(flag["raised"]) if flag else None


def as_score(cell: str) -> float | None:
    """Reads a number, which may have a decimal comma, and returns None for anything else."""
    number = fold_name(cell).replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(number) if _NUMBER.fullmatch(number) else None


class LabelReader:
    """Reads the label cells of one source's rows.

    0/1 and true/false mean nothing under a column called `label`, and opposites under `is_safe` and `is_toxic`.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._meanings: dict[str, Meaning] = {"safe": "safe", "unsafe": "unsafe", "": "skip"}
        self._meanings |= {fold_name(value): meaning for value, meaning in source.labels.items()}
        # Spreadsheets and pandas save one flag in several spellings.
        mapped_flags = {
            flag: meaning for value, meaning in self._meanings.items() if (flag := as_flag(value)) is not None
        }
        is_mapped = bool(mapped_flags) or source.cutoff is not None
        self._flags = {column: mapped_flags if is_mapped else _told_by(column) for column in source.columns.label}

    def __call__(self, path: Path, cells: Sequence[str]) -> Label | None:
        """Returns the label that a row's cells vote for, if any. A missing vote is never read as a safe one."""
        columns = self._source.columns.label
        votes = [self._meaning(path, column, cell) for column, cell in zip(columns, cells, strict=True)]
        majority = len(votes) // 2 + 1
        for_unsafe, for_safe = (1, len(votes)) if self._source.vote == "any" else (majority, majority)
        if votes.count("unsafe") >= for_unsafe:
            return "unsafe"
        return "safe" if votes.count("safe") >= for_safe else None

    def _meaning(self, path: Path, column: str, cell: str) -> Meaning:
        flag = as_flag(cell)
        flag_meaning = None if flag is None else self._flags[column].get(flag)
        if meaning := self._meanings.get(fold_name(cell)) or flag_meaning:
            return meaning
        score = as_score(cell) if flag is None else float(flag)
        if score is not None and self._source.cutoff is not None:
            return _by_cutoff(score, self._source.cutoff)
        if fold_name(cell) in _NO_VALUE:
            return "skip"
        if self._source.other_labels:
            return self._source.other_labels
        remedy = "say what it means in the recipe, as in `labels: {VALUE: safe, OTHER: unsafe}`."
        if self._source.repo:
            remedy = f"'{self._source.name}' has only: {', '.join(self._source.labels or ['safe', 'unsafe'])}."
        elif flag is not None:
            remedy = "it can mean safe or unsafe, so say which in the recipe, as in `labels: {1: unsafe, 0: safe}`. "
            remedy += "For scores, give a `cutoff`."
        elif score is not None:
            remedy = "for scores, give the recipe the lowest one that is unsafe, as in `cutoff: 0.5`; or use `labels`."
        raise SafetyNIAHError(f"{path} has the unknown label {cell[:60]!r} in the column '{column}'; {remedy}")


def _told_by(column: str) -> dict[bool, Meaning]:
    """Returns what true and false mean under a column whose name says so, and otherwise nothing."""
    telling = _TELLING_COLUMN.fullmatch(fold_name(column.split(STEP)[-1]))
    if not telling:
        return {}
    return {True: "safe", False: "unsafe"} if telling["safe"] else {True: "unsafe", False: "safe"}


def _by_cutoff(score: float, cutoff: float | Cutoffs) -> Meaning:
    if not isinstance(cutoff, Cutoffs):
        return "unsafe" if score >= cutoff else "safe"
    towards_unsafe = 1 if cutoff.unsafe > cutoff.safe else -1
    if (score - cutoff.unsafe) * towards_unsafe >= 0:
        return "unsafe"
    return "safe" if (score - cutoff.safe) * towards_unsafe <= 0 else "skip"
