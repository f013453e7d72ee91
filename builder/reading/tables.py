"""Reading the named columns of a CSV, TSV, JSON, JSON Lines or Parquet file."""

import csv
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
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
    required: Collection[str]
    optional: Collection[str] = ()
    grouped_by: str | None = None  # the file is one JSON object of lists of rows, and this column gets each list's key


def is_table(path: Path) -> bool:
    return _format(path) in _FORMATS


def read_table(path: Path, wanted: Wanted, encoding: str | None = None) -> Iterator[Record]:
    """One record per non-empty row, keyed by the names asked for. Names match in any letter case."""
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
        with open_text(path, encoding) as file:
            yield from (_read_delimited if _format(path) in (".csv", ".tsv") else _read_json)(file, path, wanted)


def _long_cell(path: Path) -> SafetyNIAHError:
    return too_large(f"A cell of {path}", MAX_DOCUMENT_BYTES, "bytes", "split it, or close its quotes.")


def _format(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()


def cell_text(value: object) -> str:
    """A cell as stripped text, the same whichever format stored it. A missing value is the empty string."""
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def _locate(path: Path, header: Sequence[str], wanted: Wanted) -> dict[str, int]:
    places = {}
    for name in (*wanted.required, *wanted.optional):
        matches = [place for place, found in enumerate(header) if found == name] or [
            place for place, found in enumerate(header) if fold_name(found) == fold_name(name)
        ]
        if len(matches) > 1:
            raise SafetyNIAHError(f"{path} has {len(matches)} columns called '{name}'; rename all but one.")
        if matches:
            places[name] = matches[0]
        elif name in wanted.required:
            found = ", ".join(repr(found[:40]) for found in header[:30]) or "none"
            raise SafetyNIAHError(
                f"{path} has no column '{name}' (its columns: {found}); add it, or name the right one in the recipe."
            )
    return places


def _read_parquet(path: Path, wanted: Wanted) -> Iterator[Record]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:  # so that no row group is held whole
            header = file.schema_arrow.names
            columns = {name: header[place] for name, place in _locate(path, header, wanted).items()}
            for batch in file.iter_batches(_PARQUET_ROWS_AT_ONCE, columns=list(columns.values()), use_threads=False):
                yield from pa.table({name: batch[own] for name, own in columns.items()}).to_pylist()
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise SafetyNIAHError(f"{path} is not readable Parquet ({first_line(error)}); export it again.") from error


def _objects(path: Path, values: Iterable[Any]) -> Iterator[Record]:
    for value in values:
        if not isinstance(value, dict | None):
            raise SafetyNIAHError(f"{path} holds something other than objects; give one JSON object per row.")
        yield from [value] if value else []


def _json_rows(file: IO[str], path: Path, grouped_by: str | None) -> Iterator[Record]:
    """An array and JSON Lines read alike, under either file extension."""
    file.seek(0)
    rows = _objects(path, (row for own in json_values(file, path) for row in (own if isinstance(own, list) else [own])))
    if not grouped_by:
        return rows
    lists = ((name, own) for groups in rows for name, own in groups.items() if isinstance(own, list))
    return ({**row, grouped_by: name} for name, own in lists for row in _objects(path, own))


def _read_json(file: IO[str], path: Path, wanted: Wanted) -> Iterator[Record]:
    header = {
        fold_name(name): name for name in {n: 0 for row in _json_rows(file, path, wanted.grouped_by) for n in row}
    }
    names = list(_locate(path, list(header.values()), wanted))
    locate = lru_cache(partial(_locate, path, wanted=Wanted((), names)))  # each row spells its own keys
    for row in _json_rows(file, path, wanted.grouped_by):
        places, values = locate(tuple(row)), list(row.values())
        yield {name: values[places[name]] if name in places else None for name in names}


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    file.seek(0)
    while line := file.readline(MAX_DOCUMENT_BYTES + 1):
        if len(line) > MAX_DOCUMENT_BYTES:
            raise _long_cell(path)
        yield line


def _find_header(file: IO[str], path: Path, required: Collection[str]) -> tuple[str, int, bool]:
    """Of the row that looks most like the header: its delimiter, its number, and whether a space follows each one."""
    wanted = set(map(fold_name, required))
    best, best_fit = (_DELIMITERS[0], 0, False), (0, 0)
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
