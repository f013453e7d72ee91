"""The form of an analysis's tables: lists of rows, each a dict by column."""

from collections.abc import Mapping
from typing import Any

Record = dict[str, Any]
Records = list[Record]
Tables = Mapping[str, Records]  # by name


def where(records: Records, **values: object) -> Records:
    """Returns the rows that have these values."""
    return [record for record in records if values.items() <= record.items()]
