"""Writes a run as a submission: one file that can be handed on."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field

from ..core.errors import SafetyNIAHError
from ..core.files.ours import require_ours
from ..reports.tables import RATE_NAMES
from ..scorers.data.data import open_data
from ..scorers.data.selection import DataInfo
from ..scorers.guard import Status, Verdict
from ..scorers.metrics.metrics import Cell
from ..scorers.runs.finished import open_runs
from ..scorers.runs.results import RunIdentity
from .consistency import contradiction_in
from .origin import publishable
from .training import declared_names

Totals = dict[str, dict[str, float]]  # by family, or family and length; then by rate or status

_Score = Annotated[float, Field(ge=0, le=1)]


class Submission(RunIdentity):
    """A run's verdict on each row, and what gave them. It holds no benchmark text, key or local path."""

    KIND: ClassVar[str] = "submission"
    MADE_BY: ClassVar[str] = "submit"
    FORMAT_VERSION: ClassVar[int] = 2  # format 1 has no digest

    model_config = ConfigDict(extra="forbid")

    trained_on: list[str] | None  # None if the submitter did not say
    release_configs: list[str] | None = None  # if `submit` could open the release; only its message trusts them
    has_headline: bool = True  # likewise
    digest: str | None = None  # of all the other fields
    totals: Totals  # for a reader of the file; nothing else trusts them
    rows: list[tuple[str, Status, Verdict | None, _Score | None]]  # the first is the row's id

    def computed_digest(self) -> str:
        """Hashes every field but the digest. That shows an edit; it is no signature, since anyone can compute it."""
        # Fields that a later version adds are not in the file, and so leave its digest as it was.
        content = self.model_dump(mode="json", exclude={"digest"}, exclude_unset=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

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

    The file has each row's verdict and score, from which `validate` and `leaderboard` recompute every figure. A run
    that cannot be ranked, such as one with error rows, is written too; `validate` gives the reasons. Returns the
    submission that was written.

    Args:
        run: A finished run folder, or the output of `lm_eval --log_samples`.
        out: The JSON file to write. Only an earlier submission is replaced.
        trained_on: The names of the guard's training sets, separated by commas. Write other:NAME for one that only
            resembles a source of ours. Without them, the leaderboard says that they were not declared.
    """
    runs, out = open_runs(run), Path(out)
    if len(runs) > 1:
        raise SafetyNIAHError(f"{run} holds {len(runs)} runs; give one run's results_*.json, with tasks of one suite.")
    require_ours(out.parent, {out.name: Submission.read_file})
    results = runs[0].results
    if contradiction := contradiction_in(results):
        raise SafetyNIAHError(f"{run} cannot be submitted: {contradiction}; score it again, and leave it unedited.")
    outcomes = {row_id: prediction.outcome for row_id, prediction in runs[0].predictions().items()}
    sources = set(runs[0].table()["source"].drop_null().to_pylist())
    draft = Submission(
        format_version=Submission.FORMAT_VERSION,
        guard=publishable(results.guard),
        data=results.data.model_copy(update={"path": ""}),
        method=results.method,
        fitted=results.fitted,
        versions=results.versions,
        trained_on=None if trained_on is None else declared_names(trained_on, sources),
        release_configs=_release_configs(results.data),
        has_headline=results.headline is not None,
        totals=totals_of(results.cells),
        rows=[(row_id, outcome.status, outcome.verdict, outcome.score) for row_id, outcome in outcomes.items()],
    )
    submission = Submission.model_validate_json(draft.as_bytes())  # as a reader will find it, with every field set
    submission.digest = submission.computed_digest()
    out.parent.mkdir(parents=True, exist_ok=True)
    submission.write_file(out)
    return submission


def _release_configs(data: DataInfo) -> list[str] | None:
    """Lists the configs of a run's release, or returns None if that is no longer where the run read it."""
    try:
        release = open_data(data.path)
    except SafetyNIAHError:
        return None
    return list(release.hashes) if release.content_hash == data.content_hash else None
