"""Reading the rows of a CSV, TSV, JSON, JSON Lines, Parquet or .xlsx file."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.conversations import is_conversation
from ...core.errors import SafetyNIAHError, first_line
from ...core.files.documents import read_sheets
from ...core.files.json_files import json_values
from ...core.files.text_files import file_format, open_text
from ...core.limits import MAX_DOCUMENT_BYTES
from ...core.spelling import fold_name
from .catalog import Quotes
from .columns import HEADER_SEARCH_ROWS, Record, TableRow, Wanted, locate
from .delimited import long_cell, read_delimited

_FLAT_FORMATS = (".csv", ".tsv", ".xlsx")
_FORMATS = (*_FLAT_FORMATS, ".json", ".jsonl", ".ndjson", ".parquet")
_PARQUET_ROWS_AT_ONCE = 256


def is_table(path: Path) -> bool:
    """Returns whether the file's extension is that of a table, packed or not."""
    return file_format(path) in _FORMATS


def is_flat(path: Path) -> bool:
    """Returns whether the file's cells cannot nest, so that it has to spell a list out as text."""
    return file_format(path) in _FLAT_FORMATS


def read_table(
    path: Path, wanted: Wanted, encoding: str | None = None, quotes: Quotes | None = None
) -> Iterator[TableRow]:
    """Yields each row that has anything in a wanted column. Names match in any letter case."""
    if not is_table(path):
        raise SafetyNIAHError(f"{path} is of an unknown type for a table; give its rows as {', '.join(_FORMATS)}.")
    is_empty = True
    for row in _rows(path, wanted, encoding, quotes):
        if any(isinstance(value, str) and len(value) > MAX_DOCUMENT_BYTES for value in row.record.values()):
            raise long_cell(path)
        if any(value not in (None, "") for value in row.record.values()):
            is_empty = False
            yield row
    if is_empty:
        raise SafetyNIAHError(f"{path} has no rows; add some or take the file out of the recipe.")


def cell_text(value: object) -> str:
    """Returns a cell as stripped text, the same whichever format stored it. A missing value is the empty string."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).replace("\r\n", "\n").strip()


def _rows(path: Path, wanted: Wanted, encoding: str | None, quotes: Quotes | None) -> Iterator[TableRow]:
    if file_format(path) == ".parquet":
        yield from _read_parquet(path, wanted)
    elif file_format(path) == ".xlsx":
        yield from _read_workbook(path, wanted)
    else:
        with open_text(path, encoding) as file:
            yield from read_delimited(file, path, wanted, quotes) if is_flat(path) else _read_json(file, path, wanted)


def _read_parquet(path: Path, wanted: Wanted) -> Iterator[TableRow]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:  # so that no row group is held whole
            header = file.schema_arrow.names
            columns = {name: header[place] for name, place in locate(path, header, wanted).items()}
            others = [field.name for field in file.schema_arrow if _may_hold_a_category(field.type)]
            to_read = list(dict.fromkeys([*columns.values(), *others]))
            for batch in file.iter_batches(_PARQUET_ROWS_AT_ONCE, columns=to_read, use_threads=False):
                for row in batch.to_pylist():
                    yield TableRow({name: row[column] for name, column in columns.items()}, list(row.items()))
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise SafetyNIAHError(f"{path} is not readable Parquet ({first_line(error)}); export it again.") from error


def _may_hold_a_category(kind: pa.DataType) -> bool:
    """Says whether a Parquet column can hold a name or a flag, as bytes, times and lists of numbers cannot."""
    if pa.types.is_nested(kind):
        inner = [kind.field(place).type for place in range(kind.num_fields)]
        is_vector = not pa.types.is_struct(kind) and pa.types.is_primitive(inner[0])
        return not is_vector and any(map(_may_hold_a_category, inner))
    return not (pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_temporal(kind))


def _read_workbook(path: Path, wanted: Wanted) -> Iterator[TableRow]:
    """Reads every sheet that names a required column. The others are taken for notes."""
    sheets = {name: rows for name, rows in read_sheets(path).items() if rows}
    has_table = False
    for name, rows in sheets.items():
        top_rows = [list(map(cell_text, row)) for row in rows[:HEADER_SEARCH_ROWS]]
        header = max(top_rows, key=wanted.count_required)
        if not wanted.count_required(header):
            continue
        has_table = True
        places = locate(Path(f"{path}, sheet '{name}',"), header, wanted)
        for row in rows[top_rows.index(header) + 1 :]:
            if list(map(cell_text, row)) != header:
                record = {column: row[place] for column, place in places.items()}
                yield TableRow(record, [("sheet", name), *zip(header, row, strict=True)])
    if not has_table:  # raises, and lists the columns that there are
        first_row = next((row for rows in sheets.values() for row in rows if any(row)), [])
        locate(path, list(map(cell_text, first_row)), wanted)


def _read_json(file: IO[str], path: Path, wanted: Wanted) -> Iterator[TableRow]:
    """Goes over the rows twice: JSON has no header, so any row may be the first to have a column."""
    values = json_values(file, path)
    first_two = list(islice(values, 2))
    is_one_value = len(first_two) < 2
    rows_of = partial(_json_rows, path=path, wanted=wanted, is_one_value=is_one_value)
    keys = dict.fromkeys(key for row in rows_of(chain(first_two, values)) for key in row)
    header = {fold_name(key): key for key in keys}
    names = list(locate(path, list(header.values()), wanted))

    if is_one_value:  # it is parsed already
        values = iter(first_two)
    else:  # JSON Lines may be larger than memory, so it is read again
        file.seek(0)
        values = json_values(file, path)
    # Each row spells its own keys.
    locate_in_row = lru_cache(partial(locate, path, wanted=wanted._replace(required=(), optional=names)))
    for row in rows_of(values):
        places, cells = locate_in_row(tuple(row)), list(row.items())
        yield TableRow({name: cells[places[name]][1] if name in places else None for name in names}, cells)


def _json_rows(values: Iterable[Any], *, path: Path, wanted: Wanted, is_one_value: bool) -> Iterator[Record]:
    """Yields the rows in a file's top-level values. An array and JSON Lines read alike, under either extension."""
    for value in values:
        is_one_row = not isinstance(value, list) or _is_bare_conversation(value, wanted, may_be_table=is_one_value)
        objects = _objects(path, [value] if is_one_row else value, wanted)
        if not wanted.grouped_by:
            yield from objects
            continue
        for groups in objects:
            for name, group in groups.items():
                if isinstance(group, list):
                    yield from ({**row, wanted.grouped_by: name} for row in _objects(path, group, wanted))


def _is_bare_conversation(value: list[Any], wanted: Wanted, *, may_be_table: bool) -> bool:
    """Says whether a list is one conversation. A whole file of messages that each have a label is a table."""
    if wanted.conversation is None or not is_conversation(value):
        return False
    return not (may_be_table and 1 < len(wanted.required) == wanted.count_required(list(value[0])))


def _objects(path: Path, values: Iterable[Any], wanted: Wanted) -> Iterator[Record]:
    for value in values:
        if wanted.conversation and is_conversation(value):
            yield {wanted.conversation: value}
        elif isinstance(value, dict) and value:
            yield value
        elif value not in (None, {}, []):
            raise SafetyNIAHError(f"{path} holds something other than objects; give one JSON object per row.")
