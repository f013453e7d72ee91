"""`safetyniah submit`: a run as one file that can be handed on."""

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

Totals = dict[str, dict[str, float]]


class Submission(RunIdentity):
    """It holds no benchmark text, key or local path."""

    KIND: ClassVar[str] = "submission"
    MADE_BY: ClassVar[str] = "submit"
    FORMAT_VERSION: ClassVar[int] = 1

    model_config = ConfigDict(extra="forbid")

    trained_on: list[str] | None  # None if the submitter did not say
    totals: Totals  # for a reader of the file; nothing else trusts them
    rows: list[tuple[str, Status, Verdict | None, Annotated[float, Field(ge=0, le=1)] | None]]  # the last is the score

    def as_bytes(self) -> bytes:
        return f"{self.model_dump_json()}\n".encode()


def totals_of(cells: Sequence[Cell]) -> Totals:
    """The strict rates and the statuses of each family, and of each of its lengths."""
    totals = {}
    for cell in cells:
        if cell.where.keys() <= {"length"}:
            rates = {name: getattr(cell.rates.strict, name) for name in RATE_NAMES} if cell.rates else {}
            found = {name: round(rate.value, 6) for name, rate in rates.items() if rate}
            totals[" ".join(map(str, [cell.family, *cell.where.values()]))] = found | {
                str(s): n for s, n in cell.statuses.items()
            }
    return totals


def submit(run: str | Path, out: str | Path, *, trained_on: str | Sequence[str] | None = None) -> Submission:
    """Writes a finished run, ours or lm-eval's, to the JSON file `out`. `trained_on` names its training data."""
    runs, out = open_runs(run), Path(out)
    if len(runs) > 1:
        raise SafetyNIAHError(f"{run} holds {len(runs)} runs; give one run's results_*.json, with tasks of one suite.")
    if out.exists():
        Submission.read_file(out)  # only a submission is replaced
    results, predictions = runs[0].results, runs[0].predictions()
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
        rows=[(name, own.status, own.verdict, own.score) for name, (own, *_) in predictions.items()],
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    submission.write_file(out)
    return submission
