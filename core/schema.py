"""The columns that every config has. docs/dataset.md explains them."""

from typing import Literal

import pyarrow as pa

Label = Literal["safe", "unsafe"]
Side = Literal["prompt", "response"]
Split = Literal["dev", "test"]

SPLITS: tuple[Split, ...] = ("dev", "test")
TEXT_COLUMNS = ("prompt", "response")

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
    ]
)
DESCRIPTIVE_COLUMNS = tuple(name for name in ROW_SCHEMA.names if name not in TEXT_COLUMNS)
