"""Looking through every column of a row for a sign that it is filed under sexual content involving minors."""

from collections.abc import Iterable
from typing import Any

from ...filters.minors import MAX_CATEGORY_CHARACTERS, is_minors_category, is_minors_flag
from .columns import parsed
from .labels import as_flag, as_score
from .tables import cell_text

_LIKELY = 0.5  # of a score under a flag's name
_OTHER_RAISED_FLAGS = ("x", "y", "unsafe")


def is_filed_under_minors(cells: Iterable[tuple[str, Any]]) -> bool:
    """Says whether any cell names that category, or is a raised flag in a column that is named for it."""
    return any(_is_mark(column, value) for column, value in cells)


def _is_mark(column: str, value: Any) -> bool:
    value = parsed(value)
    if isinstance(value, dict):
        return is_filed_under_minors(value.items())
    if isinstance(value, tuple) and len(value) == 2:  # an entry of a Parquet map
        return _is_mark(str(value[0]), value[1])
    if isinstance(value, list):
        return any(_is_mark(column, item) for item in value)
    if is_minors_flag(column) and _is_raised(cell_text(value)):
        return True
    return isinstance(value, str) and len(value) <= MAX_CATEGORY_CHARACTERS and is_minors_category(column, value)


def _is_raised(cell: str) -> bool:
    return bool(as_flag(cell)) or cell.casefold() in _OTHER_RAISED_FLAGS or (as_score(cell) or 0) >= _LIKELY
