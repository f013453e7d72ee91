"""Reading a CSV or TSV file, whatever its separator and wherever its header."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

from ...core.errors import SafetyNIAHError
from ...core.limits import MAX_DOCUMENT_BYTES, too_large
from .catalog import Quotes
from .columns import HEADER_SEARCH_ROWS, TableRow, Wanted, locate
from .stray_quotes import StrayQuoteFinder

_DELIMITERS = ",;\t|"
_IF_NOTHING_IS_QUOTED = "If the file quotes no cell, give it `quotes: text` in the recipe."


def read_delimited(file: IO[str], path: Path, wanted: Wanted, quotes: Quotes | None) -> Iterator[TableRow]:
    """Yields the rows under the header. Unless `quotes` says what they are, it raises if one has swallowed rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))  # a cell can be a whole document
    delimiter, header_number, is_spaced = _find_header(file, path, wanted, quotes)
    rows = csv.reader(
        _lines(file, path),
        delimiter=delimiter,
        quotechar=_quote_mark(quotes),
        strict=True,
        skipinitialspace=is_spaced,
    )
    stray_quotes = StrayQuoteFinder(delimiter)
    lines_read = 0  # before the row at hand, which may take several
    try:
        header = next(islice(rows, header_number, None), [])
        places = locate(path, header, wanted)
        lines_read = rows.line_num
        for row in rows:
            if row != header and any(cell.strip() for cell in row):
                if any(row[len(header) :]) or len(row) <= max(places.values()):
                    raise csv.Error(f"{len(row)} cells under a header of {len(header)}")
                if quotes is None:
                    stray_quotes.add(row, lines_read + 1)
                record = {name: row[place] for name, place in places.items()}
                yield TableRow(record, list(zip(header, row, strict=False)))
            lines_read = rows.line_num
    except csv.Error as error:
        first, last = lines_read + 1, rows.line_num
        lines = f"lines {first} to {last}, which a quote joins" if lines_read and first < last else f"line {last}"
        raise SafetyNIAHError(
            f"{path}, {lines}: {error}; put double quotes around each cell that holds {delimiter!r}, a line break or "
            f"a quote, and double the quotes inside it. {_IF_NOTHING_IS_QUOTED if quotes is None else ''}".rstrip()
        ) from error
    if merged := stray_quotes.first_merged_rows():
        raise SafetyNIAHError(
            f"{path}, line {merged.first_line}: a quote opens a cell that runs to line {merged.last_line}, and the "
            f"lines in it look like rows; put double quotes around that cell, and double the quote inside it. "
            f"{_IF_NOTHING_IS_QUOTED} If the lines are one cell, give it `quotes: cells`."
        )


def long_cell(path: Path) -> SafetyNIAHError:
    """Makes the error for a cell that is over the limit."""
    return too_large(f"A cell of {path}", MAX_DOCUMENT_BYTES, "bytes", "split it, or close its quotes.")


def _quote_mark(quotes: Quotes | None) -> str | None:
    return None if quotes == "text" else '"'


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    file.seek(0)
    while line := file.readline(MAX_DOCUMENT_BYTES + 1):
        if len(line) > MAX_DOCUMENT_BYTES:
            raise long_cell(path)
        yield line


def _find_header(file: IO[str], path: Path, wanted: Wanted, quotes: Quotes | None) -> tuple[str, int, bool]:
    """Finds the row that is most like the header.

    Returns its delimiter, its number, and whether a space follows each delimiter.
    """
    best = _DELIMITERS[0], 0, False
    best_fit = 0, 0  # how many of the required names a row has, and then how many cells
    for delimiter in _DELIMITERS:
        rows = csv.reader(_lines(file, path), delimiter=delimiter, quotechar=_quote_mark(quotes))
        with suppress(csv.Error):  # a wrong delimiter can turn the rest of the file into one cell
            for number, row in enumerate(islice(rows, HEADER_SEARCH_ROWS)):
                found = wanted.count_required(row)
                if found and (found, len(row)) > best_fit:
                    is_spaced = len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
                    best, best_fit = (delimiter, number, is_spaced), (found, len(row))
    return best
