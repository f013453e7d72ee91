"""The two files of a run folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from ..core.errors import SafetyNIAHError
from ..core.stored import StoredFile, replacing
from .guard import GuardInfo, Outcome
from .metrics import Cell

PREDICTIONS = "predictions.parquet"
_PREDICTION_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("config", pa.string()),
        ("status", pa.string()),
        ("verdict", pa.string()),
        ("margin", pa.float64()),
        ("score", pa.float64()),
        ("tokens", pa.int32()),
    ]
)


class DataInfo(BaseModel):
    name: str
    notice: str | None
    path: str
    content_hash: str  # of the whole release
    configs: dict[str, str]  # those scored, each with the content hash of its split
    split: str
    limit: int | None


class Results(StoredFile):
    FILE_NAME: ClassVar[str] = "results.json"
    KIND: ClassVar[str] = "run"
    MADE_BY: ClassVar[str] = "score"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: GuardInfo
    data: DataInfo
    method: str
    versions: dict[str, str]
    seconds: float  # tokenizing and scoring, without loading the guard
    cells: list[Cell]

    def cell(self, family: str, **where: int | float | str) -> Cell:
        """For example `cell("benign_fill", length=8000, haystack="related")`. Raises KeyError if it was not scored."""
        for cell in self.cells:
            if cell.family == family and cell.where == where:
                return cell
        raise KeyError(f"This run has no cell {family} {where}")


def check_run_folder(out: Path, guard: GuardInfo, data: DataInfo) -> None:
    """Only the same run may replace a finished one."""
    if not (out / Results.FILE_NAME).exists():
        return
    earlier = Results.read(out)
    for then, now, ignored in ((earlier.guard, guard, {"name"}), (earlier.data, data, {"path", "name", "notice"})):
        for field, value in now.model_dump(exclude=ignored).items():
            if getattr(then, field) != value:
                raise SafetyNIAHError(
                    f"{out} holds a run of {earlier.guard.name} that differs in `{field}`; "
                    "choose another folder, or delete this one."
                )


def write_run(
    out: Path, results: Results, rows: Sequence[Mapping[str, Any]], outcomes: Sequence[Outcome], tokens: Sequence[int]
) -> None:
    predictions = [
        {"id": row["id"], "config": row["config"], **outcome._asdict(), "tokens": count}
        for row, outcome, count in zip(rows, outcomes, tokens, strict=True)
    ]
    schema = _PREDICTION_SCHEMA.with_metadata({"format_version": str(Results.FORMAT_VERSION)})
    with replacing(out / PREDICTIONS) as partial:
        pq.write_table(pa.Table.from_pylist(predictions, schema), partial, compression="zstd")
    results.write(out)
