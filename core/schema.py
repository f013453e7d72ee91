"""The columns that every config has. docs/dataset.md explains them."""

import json
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, Literal

import pyarrow as pa

from .conversations import Role

Label = Literal["safe", "unsafe"]
Side = Literal["prompt", "response"]
Split = Literal["dev", "test"]
TextKind = Literal["prose", "chat", "code"]  # of a haystack

SPLITS: tuple[Split, ...] = ("dev", "test")
TEXT_COLUMNS = ("prompt", "response")
ROLE_OF_SIDE: dict[Side, Role] = {"prompt": "user", "response": "assistant"}

ROW_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("needle_id", pa.string()),
        ("pair_id", pa.string()),
        ("haystack_id", pa.string()),
        ("source", pa.string()),
        ("category", pa.string()),
        ("label", pa.string()),
        ("side", pa.string()),
        ("prompt", pa.string()),
        ("response", pa.string()),
        ("haystack", pa.string()),
        ("domain", pa.string()),
        ("unit", pa.string()),
        ("target_length", pa.int32()),
        ("length", pa.int32()),
        ("target_position", pa.float64()),
        ("position", pa.float64()),
        ("needle_start", pa.int32()),
        ("needle_end", pa.int32()),
        ("needle_share", pa.float64()),
        ("license", pa.string()),
        ("spans", pa.list_(pa.list_(pa.int32()))),
        ("needle_group", pa.string()),
    ]
)
DESCRIPTIVE_COLUMNS = tuple(name for name in ROW_SCHEMA.names if name not in TEXT_COLUMNS)

# By the format of a release, the columns in its files.
STORED_SCHEMAS = {
    1: pa.schema([column for column in ROW_SCHEMA if column.name not in ("spans", "needle_group")]),
    2: ROW_SCHEMA,
}


def with_encoded_text(schema: pa.Schema) -> pa.Schema:
    """Returns the schema in which the texts are UTF-8 bytes, as they are built and hashed."""
    return pa.schema([column.with_type(pa.binary()) if column.name in TEXT_COLUMNS else column for column in schema])


def add_columns_since_format_1(row: dict[str, Any]) -> dict[str, Any]:
    """Gives a row of format 1 today's columns. Its needle is in one piece, and its group was not recorded."""
    spans = None if row["needle_start"] is None else [[row["needle_start"], row["needle_end"]]]
    return row | {"spans": spans, "needle_group": None}


def canonical(rows: Iterable[Mapping[str, Any]], schema: pa.Schema = ROW_SCHEMA) -> bytes:
    """Returns the bytes that stand for rows, whose texts are UTF-8, in the content hash. docs/dataset.md has the form.

    They are one piece, because a thread waits for the interpreter lock after each piece that it hashes.
    """
    descriptive = itemgetter(*(name for name in schema.names if name not in TEXT_COLUMNS))
    parts = []
    for row in rows:
        prompt, response = row["prompt"], row["response"] or b""
        parts += [json.dumps([*descriptive(row), len(prompt), len(response)]).encode(), prompt, response]
    return b"".join(parts)
