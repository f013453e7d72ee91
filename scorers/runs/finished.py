"""Opening finished runs: our own folders, and lm-eval's logged samples."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...core.errors import SafetyNIAHError
from ..data.data import RowInfo
from ..guard import Prediction
from .logged_samples import read_samples, sample_files
from .results import Results, read_predictions, read_run_table, run_table


class Run(NamedTuple):
    """A finished run. Its rows are read only when they are asked for."""

    results: Results
    predictions: Callable[[], dict[str, Prediction]]  # by row id
    table: Callable[[], pa.Table]  # the same, beside the rows' own columns


def run_of(results: Results, rows: Sequence[RowInfo], predictions: dict[str, Prediction]) -> Run:
    """Makes a run of predictions that are in memory."""
    return Run(results, predictions.copy, lambda: run_table(rows, predictions))


def open_runs(*names: str | Path) -> list[Run]:
    """Opens every run at these paths. One path of lm-eval's output may hold several."""
    return [run for name in names for run in _runs_in(name)]


def _runs_in(name: str | Path) -> list[Run]:
    path = Path(name)
    if (path / Results.FILE_NAME).exists():
        return [Run(Results.read(path), lambda: read_predictions(path), lambda: read_run_table(path))]
    if runs := [run_of(*parts) for files in sample_files(path) for parts in read_samples(files)]:
        return runs
    raise SafetyNIAHError(
        f"{name} is not a run: it has no {Results.FILE_NAME}; give a folder that `safetyniah score` finished, "
        "or the output of `lm_eval --log_samples`."
    )
