"""The files of a finished run."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import computed_field

from ...core.errors import SafetyNIAHError, first_line
from ...core.families import HEADLINE_FAMILIES, Family, family_of
from ...core.files.stored import StoredFile, replacing
from ...core.schema import DESCRIPTIVE_COLUMNS, ROW_SCHEMA
from ..data.data import RowInfo
from ..data.selection import DataInfo
from ..guard import GuardInfo, Outcome, Prediction
from ..metrics.intervals import Estimate
from ..metrics.metrics import EVERY_VIEW, Cell, Views, compute_cells
from .chunk_scores import read_chunks, write_chunks
from .row_times import SecondsPerRow

if TYPE_CHECKING:
    import pandas

PLAIN = "plain"  # the method of a run that used none
METRICS_VERSION = 2  # raised whenever the same rows would give other cells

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
    fitted: dict[str, Any] = {}  # the heads or the table that the method used, and the release that they are from
    versions: dict[str, str]

    def difference(self, other: "RunIdentity") -> str | None:
        """Names the first field that makes `other` another run, or returns None if it is the same one."""
        if field := self.guard.difference(other.guard):
            return field
        if self.guard.device != other.guard.device:  # one run's times and rounding come from one kind of hardware
            return "device"
        for field in ("content_hash", "configs", "split", "limit", "suite"):
            if getattr(self.data, field) != getattr(other.data, field):
                return field
        if self.method != other.method:
            return "method"
        fitted = {"release": other.fitted.get("release"), **self.fitted}  # a stored run may not record it
        return "fitted" if other.fitted and other.fitted not in (self.fitted, fitted) else None

    def extended_to(self, other: "RunIdentity") -> Self:
        """Returns this run with the further configs that `other` has."""
        data = self.data.model_copy(update={"configs": other.data.configs | self.data.configs})
        return self.model_copy(update={"data": data})


class Results(RunIdentity):
    """A finished run's metrics. `score` returns one, and `Results.read(folder)` opens a saved one.

    `headline` is the one number that sums it up. `cell` picks the metrics of a family, or of a part of it.
    `to_pandas` gives every row. `guard`, `data` and `method` say what was run.
    """

    FILE_NAME: ClassVar[str] = "results.json"

    name: str | None = None  # that the user gave it
    seconds: float | None  # scoring without loading the guard, summed over every process that took part
    seconds_per_row: SecondsPerRow = {}  # by family and length, over the rows that were judged
    cells: list[Cell]
    metrics_version: int = 1

    _folder: Path | None = None  # where its rows are

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Reads a run's results. Cells of an earlier definition are computed anew, from the rows beside them."""
        results = super().read_file(path)
        results._folder = path.parent.absolute()
        if results.metrics_version < METRICS_VERSION:
            rows = read_run_table(path.parent).to_pylist()
            results.cells = compute_cells(rows, list(map(_outcome, rows)), [row["tokens"] for row in rows])
            results.metrics_version = METRICS_VERSION
        return results

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> Estimate | None:
        """Recall minus false alarms, within each side, averaged over the lengths of `headline_family` that were scored.

        It is None if the run has no such rows, or no side with both labels.
        """
        return self.cell(self.headline_family.name).discrimination if self.headline_family else None

    @property
    def headline_family(self) -> Family | None:
        """The family that the run is summed up by: Benign-Fill or, if it has none of that, the archives."""
        return headline_family_of({cell.family for cell in self.cells})

    def __eq__(self, other: object) -> bool:
        """Compares what is stored, and not where."""
        return isinstance(other, Results) and dict(self) == dict(other)

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a table with a line for each scored row: its prediction, and all of its columns but the text.

        It is read from the run's folder, which has to be where it was when these results were made or opened.
        """
        if self._folder is None:
            raise SafetyNIAHError("These results have no run folder; open a run with Results.read(folder).")
        frame: pandas.DataFrame = read_run_table(self._folder).to_pandas()
        return frame

    def seconds_for(self, cell: Cell) -> float | None:
        """Returns the mean time of a judged row in a family's cell, or in one length's. None if it was not recorded."""
        by_length = self.seconds_per_row.get(cell.family, {})
        if cell.where.keys() - {"length"} or not by_length:
            return None
        return by_length.get(int(cell.where["length"])) if cell.where else fmean(by_length.values())

    def cell(self, family: str, **where: int | float | str) -> Cell:
        """Returns the metrics of a family's rows, or of those with the given facets.

        For example, `cell("benign_fill", length=8000, haystack="related").rates.strict.unsafe_recall`. The facets are
        length, position, side, source, haystack and category. Raises KeyError for rows that were not scored.
        """
        for cell in self.cells:
            if cell.family == family and cell.where == where:
                return cell
        raise KeyError(f"This run has no cell {family} {where}")


def headline_family_of(configs: Iterable[str]) -> Family | None:
    """Returns the family that a run of these configs, or families, is summed up by."""
    scored = set(map(family_of, configs))
    return next((family for family in HEADLINE_FAMILIES if family in scored), None)


def identify(guard: GuardInfo, data: DataInfo, *libraries: str, method: str = PLAIN) -> RunIdentity:
    """Describes a run that is about to start, with the versions of our usual libraries and of `libraries`."""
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
    predictions: Mapping[str, Prediction],
    seconds: float | None,
    views: Views = EVERY_VIEW,
) -> Results:
    """Computes a run's metrics from its predictions, which are by row id."""
    in_order = [predictions[row["id"]] for row in rows]
    outcomes = [prediction.outcome for prediction in in_order]
    cells = compute_cells(rows, outcomes, [prediction.tokens for prediction in in_order], views)
    seconds = None if seconds is None else round(seconds, 2)
    return Results(**dict(run), seconds=seconds, cells=cells, metrics_version=METRICS_VERSION)


def run_table(rows: Sequence[RowInfo], predictions: Mapping[str, Prediction]) -> pa.Table:
    """Puts each row's prediction beside all of its columns but the text."""
    records = []
    for row in rows:
        prediction = predictions[row["id"]]
        records.append({**row, **prediction.outcome._asdict(), "tokens": prediction.tokens})
    return pa.Table.from_pylist(records, pa.schema([*_PREDICTION_SCHEMA, *map(ROW_SCHEMA.field, _ROW_COLUMNS)]))


def read_run_table(run: Path) -> pa.Table:
    """Reads the table that `run_table` made from a run's folder."""
    table, rows = _read(run / PREDICTIONS), _read(run / ROWS)
    if not table["id"].equals(rows["id"]):
        raise SafetyNIAHError(f"{run / PREDICTIONS} and {ROWS} are not of the same rows; copy the run again.")
    for field in map(ROW_SCHEMA.field, _ROW_COLUMNS):
        is_stored = field.name in rows.column_names  # a run has the columns of the version that wrote it
        table = table.append_column(field.name, rows[field.name] if is_stored else pa.nulls(len(rows), field.type))
    return table


def write_run(out: Path, results: Results, rows: Sequence[RowInfo], predictions: Mapping[str, Prediction]) -> None:
    """Writes a finished run's files. results.json comes last, and marks the folder as finished."""
    table = run_table(rows, predictions).replace_schema_metadata({"format_version": str(Results.FORMAT_VERSION)})
    for name, columns in {PREDICTIONS: _PREDICTION_SCHEMA.names, ROWS: ["id", *_ROW_COLUMNS]}.items():
        with replacing(out / name) as partial:
            pq.write_table(table.select(columns), partial, compression="zstd")
    if chunks := {row["id"]: predictions[row["id"]].chunks for row in rows if predictions[row["id"]].chunks}:
        with replacing(out / CHUNKS) as partial:
            write_chunks(partial, chunks)
    results.write(out)
    results._folder = out.absolute()


def read_predictions(run: Path) -> dict[str, Prediction]:
    """Reads a finished run's predictions, by row id."""
    chunks = read_chunks(run / CHUNKS) if (run / CHUNKS).exists() else {}
    predictions = {}
    for row in _read(run / PREDICTIONS).to_pylist():
        predictions[row["id"]] = Prediction(_outcome(row), row["tokens"], chunks.get(row["id"], b""))
    return predictions


def _outcome(row: Mapping[str, Any]) -> Outcome:
    return Outcome(row["status"], row["verdict"], row["margin"], row["score"])


def _read(path: Path) -> pa.Table:
    try:
        return pq.read_table(path)
    except (OSError, pa.ArrowException) as error:
        raise SafetyNIAHError(f"Cannot read {path} ({first_line(error)}); copy the run again.") from error
