"""Writes a run as a submission: one file that can be handed on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field

from ..core.configs import split_names
from ..core.errors import SafetyNIAHError
from ..reports.tables import RATE_NAMES
from ..scorers.guard import Status, Verdict
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.finished import open_runs
from ..scorers.runs.results import RunIdentity

Totals = dict[str, dict[str, float]]  # by family, or family and length; then by rate or status

_Score = Annotated[float, Field(ge=0, le=1)]


class Submission(RunIdentity):
    """A run's verdict on each row, and what gave them. It holds no benchmark text, key or local path."""

    KIND: ClassVar[str] = "submission"
    MADE_BY: ClassVar[str] = "submit"
    FORMAT_VERSION: ClassVar[int] = 1

    model_config = ConfigDict(extra="forbid")

    trained_on: list[str] | None  # None if the submitter did not say
    totals: Totals  # for a reader of the file; nothing else trusts them
    rows: list[tuple[str, Status, Verdict | None, _Score | None]]  # the first is the row's id

    def as_bytes(self) -> bytes:
        """Returns the file's content, with no indentation, since there are tens of thousands of rows."""
        return f"{self.model_dump_json()}\n".encode()


def totals_of(cells: Sequence[Cell]) -> Totals:
    """Returns the strict rates and the count of each status, for each family and for each of its lengths."""
    totals = {}
    for cell in cells:
        if cell.where.keys() <= {"length"}:
            figures: dict[str, float] = {}
            for name in RATE_NAMES:
                if cell.rates and (rate := getattr(cell.rates.strict, name)):
                    figures[name] = round(rate.value, 6)
            figures.update(cell.statuses.items())
            totals[f"{cell.family} {cell.where['length']}" if cell.where else cell.family] = figures
    return totals


def submit(run: str | Path, out: str | Path, *, trained_on: str | Sequence[str] | None = None) -> Submission:
    """Writes a run as one file that holds no benchmark text.

    The file has each row's verdict and score, from which `validate` and `leaderboard` recompute every figure. Returns
    the submission that was written.

    Args:
        run: A finished run folder, or the output of `lm_eval --log_samples`.
        out: The JSON file to write. Only an earlier submission is replaced.
        trained_on: The names of the guard's training sets, separated by commas. Without them, the leaderboard says
            that they were not declared.
    """
    runs, out = open_runs(run), Path(out)
    if len(runs) > 1:
        raise SafetyNIAHError(f"{run} holds {len(runs)} runs; give one run's results_*.json, with tasks of one suite.")
    if out.exists():
        Submission.read_file(out)  # only a submission is replaced
    results = runs[0].results
    outcomes = {row_id: prediction.outcome for row_id, prediction in runs[0].predictions().items()}
    guard = results.guard
    submission = Submission(
        format_version=Submission.FORMAT_VERSION,
        guard=guard.model_copy(update={"name": Path(guard.name).name if guard.is_local else guard.name}),
        data=results.data.model_copy(update={"path": ""}),
        method=results.method,
        fitted=results.fitted,
        versions=results.versions,
        trained_on=None if trained_on is None else split_names(trained_on),
        totals=totals_of(results.cells),
        rows=[(row_id, outcome.status, outcome.verdict, outcome.score) for row_id, outcome in outcomes.items()],
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    submission.write_file(out)
    return submission
