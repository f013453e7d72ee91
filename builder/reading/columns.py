"""Finding columns: by name in a table's header, and by a path within a nested cell."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import InputError, SafetyNIAHError
from ...core.files.json_files import parse_values
from ...core.spelling import fold_name

Record = dict[str, Any]

HEADER_SEARCH_ROWS = 20
_PYTHON_START = re.compile(r"[\s\[{]+'")
_DEFAULT_TEXT_COLUMNS = ("prompt", "text")
_CONVERSATION_COLUMNS = ("messages", "conversation", "conversations")


class MissingColumnError(SafetyNIAHError):
    """Reports that a table lacks a required column."""


class Wanted(NamedTuple):
    """The columns to read from a table."""

    required: Collection[str]
    optional: Collection[str] = ()
    grouped_by: str | None = None  # the file is one JSON object of lists of rows, and this column gets each list's key
    conversation: str | None = None  # the column that may hold a whole conversation

    def spellings(self, name: str) -> tuple[str, ...]:
        """Returns the names that a wanted column may go by in a file, the best first."""
        may_be_a_log = name == self.conversation and name in _DEFAULT_TEXT_COLUMNS
        return (name, *_CONVERSATION_COLUMNS) if may_be_a_log else (name,)

    def count_required(self, cells: Sequence[str]) -> int:
        """Returns how many of the required columns these cells name, which tells a header from other rows."""
        names = {fold_name(cell).strip('"') for cell in cells}
        return sum(not names.isdisjoint(map(fold_name, self.spellings(name))) for name in self.required)


class TableRow(NamedTuple):
    """One row of a table."""

    record: Record  # the wanted columns, under the names asked for
    cells: Sequence[tuple[str, Any]]  # every column, under the file's names


def locate(path: Path, header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    """Returns the place in the header of each wanted column that it has, and raises if a required one is missing."""
    places = {}
    for name in (*wanted.required, *wanted.optional):
        matches = next(filter(None, (_places(header, spelling) for spelling in wanted.spellings(name))), [])
        if len(matches) > 1:
            raise SafetyNIAHError(f"{path} has {len(matches)} columns called '{name}'; rename all but one.")
        if matches:
            places[name] = matches[0]
        elif name in wanted.required:
            present = ", ".join(repr(column[:40]) for column in header[:30]) or "none"
            nested = " A column within another is written `outer > inner`." if re.search(r"[.>\[]", name) else ""
            raise MissingColumnError(
                f"{path} has no column '{name}' (its columns: {present}); "
                f"add it, or name the right one in the recipe.{nested}"
            )
    return places


def _places(header: Sequence[str], name: str) -> list[int]:
    """Returns where a header has the name: as it is spelled, or else in any letter case."""
    exact = [place for place, column in enumerate(header) if column == name]
    return exact or [place for place, column in enumerate(header) if fold_name(column) == fold_name(name)]


def follow(value: Any, steps: Sequence[str]) -> Any:
    """Returns what a column's path leads to, or None.

    In a list, a number picks an item, counting from the end if it is negative, and a name is sought in each item.
    """
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    value = parsed(value)
    if isinstance(value, dict):
        if step in value:
            return follow(value[step], rest)
        return next((follow(item, rest) for name, item in value.items() if fold_name(name) == fold_name(step)), None)
    if not isinstance(value, list):
        return None
    if not step.removeprefix("-").isdecimal():
        return [follow(item, steps) for item in value]
    return follow(value[int(step)], rest) if -len(value) <= int(step) < len(value) else None


def parsed(cell: Any) -> Any:
    """Returns the list or object that a text cell spells out, as JSON or as pandas does, or else the cell itself."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{")) and cell.rstrip().endswith(("]", "}"))):
        return cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError, InputError):
        as_json = json.dumps(ast.literal_eval(cell.strip())) if _PYTHON_START.match(cell) else cell
        (value,) = parse_values(as_json, "A cell")
        return value
    return cell


def leaves(value: Any) -> list[Any]:
    """Returns the plain values in a cell, however deep they lie."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]
