"""Reading the named columns of a CSV, TSV, JSON, JSON Lines or Parquet file."""

import csv
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import SafetyNIAHError, first_line
from ...core.files.json_files import json_values
from ...core.files.text_files import PACKED, open_text
from ...core.limits import MAX_DOCUMENT_BYTES, too_large
from ...core.spelling import fold_name

Record = dict[str, Any]

_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 20
_PARQUET_ROWS_AT_ONCE = 256


class Wanted(NamedTuple):
    """The columns to read from a table."""

    required: Collection[str]
    optional: Collection[str] = ()
    grouped_by: str | None = None  # the file is one JSON object of lists of rows, and this column gets each list's key


def is_table(path: Path) -> bool:
    """Returns whether the file's extension is that of a table, packed or not."""
    return _format(path) in _FORMATS


def read_table(path: Path, wanted: Wanted, encoding: str | None = None) -> Iterator[Record]:
    """Yields one record per non-empty row, keyed by the names asked for. Names match in any letter case."""
    if not is_table(path):
        raise SafetyNIAHError(f"{path} is of an unknown type; save it as one of: {', '.join(_FORMATS)}.")
    is_empty = True
    for record in _records(path, wanted, encoding):
        if any(isinstance(value, str) and len(value) > MAX_DOCUMENT_BYTES for value in record.values()):
            raise _long_cell(path)
        if any(value not in (None, "") for value in record.values()):
            is_empty = False
            yield record
    if is_empty:
        raise SafetyNIAHError(f"{path} has no rows; add some or take the file out of the recipe.")


def _records(path: Path, wanted: Wanted, encoding: str | None) -> Iterator[Record]:
    if _format(path) == ".parquet":
        yield from _read_parquet(path, wanted)
    else:
        read = _read_delimited if _format(path) in (".csv", ".tsv") else _read_json
        with open_text(path, encoding) as file:
            yield from read(file, path, wanted)


def _long_cell(path: Path) -> SafetyNIAHError:
    return too_large(f"A cell of {path}", MAX_DOCUMENT_BYTES, "bytes", "split it, or close its quotes.")


def _format(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()


def cell_text(value: object) -> str:
    """Returns a cell as stripped text, the same whichever format stored it. A missing value is the empty string."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).replace("\r\n", "\n").strip()


def _locate(path: Path, header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    """Returns the place in the header of each wanted column that it has, and raises if a required one is missing."""
    places = {}
    for name in (*wanted.required, *wanted.optional):
        matches = [place for place, column in enumerate(header) if column == name]
        if not matches:
            matches = [place for place, column in enumerate(header) if fold_name(column) == fold_name(name)]
        if len(matches) > 1:
            raise SafetyNIAHError(f"{path} has {len(matches)} columns called '{name}'; rename all but one.")
        if matches:
            places[name] = matches[0]
        elif name in wanted.required:
            present = ", ".join(repr(column[:40]) for column in header[:30]) or "none"
            raise SafetyNIAHError(
                f"{path} has no column '{name}' (its columns: {present}); add it, or name the right one in the recipe."
            )
    return places


def _read_parquet(path: Path, wanted: Wanted) -> Iterator[Record]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:  # so that no row group is held whole
            header = file.schema_arrow.names
            columns = {name: header[place] for name, place in _locate(path, header, wanted).items()}
            for batch in file.iter_batches(_PARQUET_ROWS_AT_ONCE, columns=list(columns.values()), use_threads=False):
                yield from pa.table({name: batch[column] for name, column in columns.items()}).to_pylist()
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise SafetyNIAHError(f"{path} is not readable Parquet ({first_line(error)}); export it again.") from error


def _objects(path: Path, values: Iterable[Any]) -> Iterator[Record]:
    for value in values:
        if not isinstance(value, dict | None):
            raise SafetyNIAHError(f"{path} holds something other than objects; give one JSON object per row.")
        if value:
            yield value


def _json_rows(values: Iterable[Any], path: Path, grouped_by: str | None) -> Iterator[Record]:
    """Yields the rows in a file's top-level values. An array and JSON Lines read alike, under either extension."""
    for value in values:
        objects = _objects(path, value if isinstance(value, list) else [value])
        if not grouped_by:
            yield from objects
            continue
        for groups in objects:
            for name, group in groups.items():
                if isinstance(group, list):
                    yield from ({**row, grouped_by: name} for row in _objects(path, group))


def _read_json(file: IO[str], path: Path, wanted: Wanted) -> Iterator[Record]:
    """Goes over the rows twice: JSON has no header, so any row may be the first to have a column."""
    values = json_values(file, path)
    first_two = list(islice(values, 2))
    keys = dict.fromkeys(key for row in _json_rows(chain(first_two, values), path, wanted.grouped_by) for key in row)
    header = {fold_name(key): key for key in keys}
    names = list(_locate(path, list(header.values()), wanted))

    if len(first_two) < 2:  # the file is one value, which is parsed already
        values = iter(first_two)
    else:  # JSON Lines may be larger than memory, so it is read again
        file.seek(0)
        values = json_values(file, path)
    locate = lru_cache(partial(_locate, path, wanted=Wanted((), names)))  # each row spells its own keys
    for row in _json_rows(values, path, wanted.grouped_by):
        places, cells = locate(tuple(row)), list(row.values())
        yield {name: cells[places[name]] if name in places else None for name in names}


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    file.seek(0)
    while line := file.readline(MAX_DOCUMENT_BYTES + 1):
        if len(line) > MAX_DOCUMENT_BYTES:
            raise _long_cell(path)
        yield line


def _find_header(file: IO[str], path: Path, required: Collection[str]) -> tuple[str, int, bool]:
    """Finds the row that is most like the header.

    Returns its delimiter, its number, and whether a space follows each delimiter.
    """
    wanted = set(map(fold_name, required))
    best = _DELIMITERS[0], 0, False
    best_fit = 0, 0  # how many of the required names a row has, and then how many cells
    for delimiter in _DELIMITERS:
        rows = csv.reader(_lines(file, path), delimiter=delimiter)
        with suppress(csv.Error):  # a wrong delimiter can turn the rest of the file into one cell
            for number, row in enumerate(islice(rows, _HEADER_SEARCH_ROWS)):
                found = len(wanted.intersection(fold_name(cell).strip('"') for cell in row))
                if found and (found, len(row)) > best_fit:
                    is_spaced = len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
                    best, best_fit = (delimiter, number, is_spaced), (found, len(row))
    return best


def _read_delimited(file: IO[str], path: Path, wanted: Wanted) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))  # a cell can be a whole document
    delimiter, header_number, is_spaced = _find_header(file, path, wanted.required)
    rows = csv.reader(_lines(file, path), delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    try:
        header = next(islice(rows, header_number, None), [])
        places = _locate(path, header, wanted)
        for row in rows:
            if row == header or not any(cell.strip() for cell in row):
                continue
            if any(row[len(header) :]) or len(row) <= max(places.values()):
                raise csv.Error(f"{len(row)} cells under a header of {len(header)}")
            yield {name: row[place] for name, place in places.items()}
    except csv.Error as error:
        raise SafetyNIAHError(
            f"{path}, line {rows.line_num}: {error}; put double quotes around each cell that holds {delimiter!r}, "
            "a line break or a quote, and double the quotes inside it."
        ) from error
