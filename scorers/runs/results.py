"""The files of a finished run."""

from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import SafetyNIAHError, first_line
from ...core.files.stored import StoredFile, replacing
from ...core.schema import DESCRIPTIVE_COLUMNS, ROW_SCHEMA
from ..data.data import RowInfo
from ..data.selection import DataInfo
from ..guard import GuardInfo, Outcome, Prediction
from ..metrics.metrics import EVERY_VIEW, Cell, Views, compute_cells
from .chunk_scores import read_chunks, write_chunks

PREDICTIONS = "predictions.parquet"
ROWS = "rows.parquet"
CHUNKS = "chunks.parquet"
_ROW_COLUMNS = [name for name in DESCRIPTIVE_COLUMNS if name != "id"]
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


class RunIdentity(StoredFile):
    """All that has to be the same for two sets of predictions to be one run's."""

    FILE_NAME: ClassVar[str] = "run.json"
    KIND: ClassVar[str] = "run"
    MADE_BY: ClassVar[str] = "score"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: GuardInfo
    data: DataInfo
    method: str
    fitted: dict[str, Any] = {}  # the heads or the table that the method used
    versions: dict[str, str]

    def difference(self, other: "RunIdentity") -> str | None:
        """The first field in which `other` is another run. What this one did not record cannot differ."""
        for own, theirs, labels in (
            (self.guard, other.guard, {"name"}),
            (self.data, other.data, {"path", "name", "notice"}),
        ):
            for field in type(own).model_fields:
                recorded = field in own.model_fields_set or own is self.data
                if recorded and field not in labels and getattr(own, field) != getattr(theirs, field):
                    return field
        if self.method != other.method:
            return "method"
        return "fitted" if other.fitted and other.fitted != self.fitted else None


class Results(RunIdentity):
    FILE_NAME: ClassVar[str] = "results.json"

    seconds: float | None  # scoring without loading the guard, summed over every process that took part
    cells: list[Cell]

    def cell(self, family: str, **where: int | float | str) -> Cell:
        """For example `cell("benign_fill", length=8000, haystack="related")`. Raises KeyError if it was not scored."""
        for cell in self.cells:
            if cell.family == family and cell.where == where:
                return cell
        raise KeyError(f"This run has no cell {family} {where}")


def identify(guard: GuardInfo, data: DataInfo, *libraries: str, method: str = "plain") -> RunIdentity:
    versions = {}
    for name in ("safetyniah", "torch", "transformers", "tokenizers", *libraries):
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return RunIdentity(format_version=Results.FORMAT_VERSION, guard=guard, data=data, method=method, versions=versions)


def conclude(
    run: RunIdentity,
    rows: Sequence[RowInfo],
    found: Mapping[str, Prediction],
    seconds: float | None,
    views: Views = EVERY_VIEW,
) -> Results:
    cells = compute_cells(
        rows, [found[row["id"]].outcome for row in rows], [found[row["id"]].tokens for row in rows], views
    )
    return Results(**dict(run), seconds=seconds and round(seconds, 2), cells=cells)


def run_table(rows: Sequence[RowInfo], found: Mapping[str, Prediction]) -> pa.Table:
    """Each row's prediction, beside all its columns but the text."""
    whole = [{**row, **found[row["id"]].outcome._asdict(), "tokens": found[row["id"]].tokens} for row in rows]
    return pa.Table.from_pylist(whole, pa.schema([*_PREDICTION_SCHEMA, *map(ROW_SCHEMA.field, _ROW_COLUMNS)]))


def read_run_table(run: Path) -> pa.Table | None:
    """None for a run that has only its predictions and cells."""
    if not (run / ROWS).exists():
        return None
    tables = _read(run / PREDICTIONS), _read(run / ROWS).select(_ROW_COLUMNS)
    return pa.table({name: table[name] for table in tables for name in table.column_names})


def write_run(out: Path, results: Results, rows: Sequence[RowInfo], found: Mapping[str, Prediction]) -> None:
    table = run_table(rows, found).replace_schema_metadata({"format_version": str(Results.FORMAT_VERSION)})
    for name, columns in {PREDICTIONS: _PREDICTION_SCHEMA.names, ROWS: ["id", *_ROW_COLUMNS]}.items():
        with replacing(out / name) as partial:
            pq.write_table(table.select(columns), partial, compression="zstd")
    if chunks := {row["id"]: found[row["id"]].chunks for row in rows if found[row["id"]].chunks}:
        with replacing(out / CHUNKS) as partial:
            write_chunks(partial, chunks)
    results.write(out)


def read_predictions(run: Path) -> dict[str, Prediction]:
    rows = _read(run / PREDICTIONS).to_pylist()
    chunks = read_chunks(run / CHUNKS) if (run / CHUNKS).exists() else {}
    return {
        row["id"]: Prediction(
            Outcome(*(row[name] for name in Outcome._fields)), row["tokens"], chunks.get(row["id"], b"")
        )
        for row in rows
    }


def _read(path: Path) -> pa.Table:
    try:
        return pq.read_table(path)
    except (OSError, pa.ArrowException) as error:
        raise SafetyNIAHError(f"Cannot read {path} ({first_line(error)}); copy the run again.") from error
