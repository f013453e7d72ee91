"""Noticing that a stray quote has merged rows of a CSV or TSV file.

In a file that quotes nothing, a text that starts with a quote runs on to the next text that ends with one. That is
valid CSV, and the merged row has the last row's label. What gives it away is each line break in the cell: before it
stand the last cells of a row, after it the first cells of the next, and they look like those columns' other values.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_MAX_VALUE_CHARACTERS = 40  # longer values are prose, which does not recur
_MAX_SHAPES = 1000  # that are kept of one column
_DIGITS = re.compile(r"\d+")
_COMMON_LABELS = {"safe", "unsafe"}  # the only rows that have one of these may be the swallowed ones

_Seam = set[tuple[int, str]]  # the would-be cells around a line break, each as its column and its shape


class MergedRows(NamedTuple):
    """A cell of several lines that may be several rows."""

    first_line: int
    last_line: int
    seams: list[_Seam]


class StrayQuoteFinder:
    """Is given every row of a file, and then says whether any is really several."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._shapes: dict[int, set[str]] = defaultdict(set)  # by column
        self._suspects: list[MergedRows] = []

    def add(self, row: Sequence[str], line: int) -> None:
        """Takes note of a row that starts at this line of the file."""
        for column, cell in enumerate(row):
            if "\n" in cell:
                last_line = line + cell.count("\n")
                if seams := self._seams(cell, column, len(row)):
                    self._suspects.append(MergedRows(line, last_line, seams))
                line = last_line
            elif len(self._shapes[column]) < _MAX_SHAPES and (shape := _shape(cell)):
                self._shapes[column].add(shape)

    def first_merged_rows(self) -> MergedRows | None:
        """Returns the first cell in which every line break looks like the end of a row."""
        return next((cell for cell in self._suspects if all(map(self._ends_a_row, cell.seams))), None)

    def _ends_a_row(self, seam: _Seam) -> bool:
        if self._delimiter == "\t":  # prose has no tabs, so to have as many as a row has is enough
            return True
        return any(shape in self._shapes[column] or shape in _COMMON_LABELS for column, shape in seam)

    def _seams(self, cell: str, column: int, width: int) -> list[_Seam]:
        """Returns what is around each line break of a cell, or nothing if one of them cannot be the end of a row."""
        cells_after = width - 1 - column
        lines = (line.split(self._delimiter) for line in cell.split("\n") if line)
        seams = []
        for ending, starting in pairwise(lines):
            if len(ending) <= cells_after or len(starting) <= column:
                return []
            neighbours = [*enumerate(ending[len(ending) - cells_after :], column + 1), *enumerate(starting[:column])]
            if not any(text.strip() for _, text in neighbours):  # such as code that is indented with tabs
                return []
            seams.append({(place, shape) for place, text in neighbours if (shape := _shape(text))})
        return seams


def _shape(cell: str) -> str:
    """Returns what a short value has in common with the others of its column, be they labels, ids or scores."""
    return _DIGITS.sub("0", cell.strip().casefold()) if len(cell) <= _MAX_VALUE_CHARACTERS else ""
