"""Checks submissions, by computing their figures anew from their rows and the release's labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

from ..core.errors import SafetyNIAHError
from ..core.files.stored import Paths, StoredFile, file_sha256, listed
from ..scorers.data.data import open_data
from ..scorers.data.selection import DataInfo, Selection
from ..scorers.guard import GuardInfo, Outcome, Prediction
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import BY_LENGTH, EVERY_VIEW, Cell, Views
from ..scorers.runs.finished import Run, run_of
from ..scorers.runs.results import RunIdentity, conclude
from .consistency import contradiction_in
from .eligibility import details_of_run, gaps_in_coverage, ranked_family, reasons_not_to_rank
from .origin import difference_from_rerun, origin_of, title_of
from .submission import Submission, totals_of
from .training import seen_in_training

MARK_SUFFIX = ".reproduced"  # a file of its own beside the entry, which a pull request may not add


class Reproduction(StoredFile):
    """The mark that a submission's guard was run again on a sample of its rows, and agreed."""

    KIND: ClassVar[str] = "mark of reproduction"
    MADE_BY: ClassVar[str] = "reproduce"
    FORMAT_VERSION: ClassVar[int] = 1

    submission: str  # its SHA-256, so that the mark lapses if the entry changes
    rows: int
    agreed: int
    guard: GuardInfo | None = None  # the one that was run; a mark without it may have been made with any guard
    method: str | None = None
    versions: dict[str, str] = {}


@dataclass(frozen=True)
class Entry:
    """A submission that holds up, with what the leaderboard needs to know of it."""

    file: Path
    submission: Submission
    selection: Selection  # the release's rows that it covers
    run: Run  # with cells that were computed here, not by the submitter
    is_whole: bool  # it covers the test split at every length of the family that entries are ranked by
    ranked_by: str  # the name of that family
    why_unranked: list[str]  # each reason with its remedy; empty if it is ranked
    seen_in_training: list[str]  # sources of its rows
    reproduction: Reproduction | None

    @property
    def headline(self) -> Estimate:
        """The number that it is ranked by. Every entry that is ranked has one."""
        if (headline := self.run.results.headline) is None:
            raise SafetyNIAHError(f"{self.file} has no headline; score every length of {self.ranked_by}.")
        return headline

    @property
    def rerun_guard(self) -> GuardInfo | None:
        """The guard that `reproduce` ran, or None if the entry is self-reported."""
        return self.reproduction.guard if self.reproduction else None

    @property
    def hub_model(self) -> str | None:
        """The model on the Hub that the result belongs to, or None if other weights may have given it."""
        guard = self.submission.guard
        # lm-eval prompts any weights as the guard that it is told, so its entries earn the name by reproduction.
        witness = self.rerun_guard if origin_of(guard) == "lm-eval" else guard
        return guard.name if witness and origin_of(witness) == "hub" else None

    @property
    def title(self) -> str:
        """The name that it is listed under."""
        return self.hub_model or title_of(self.submission.guard)

    @property
    def details(self) -> str:
        """Its guard's kind, revision and served name, and whether its method was fitted, in words."""
        return details_of_run(self.submission)

    @property
    def standing(self) -> str:
        """Whether it is self-reported or reproduced, and on what, in words."""
        if not (self.reproduction and self.rerun_guard):
            return "self-reported"
        standing = f"reproduced on {self.reproduction.rows:,} rows"
        if origin_of(self.submission.guard) != "server":
            return standing
        return f"{standing}, {'on a server' if origin_of(self.rerun_guard) == 'server' else 'with the weights'}"

    @property
    def notes(self) -> list[str]:
        """What else a reader should know. No note holds the submitter's words."""
        notes = []
        if self.seen_in_training:
            notes.append(f"trained on {', '.join(self.seen_in_training)}")
        if self.submission.trained_on is None:
            notes.append("training data not declared")
        if self.reproduction and not self.rerun_guard:
            notes.append("its mark does not say which guard was run")
        if self.submission.digest is None:
            notes.append("no digest, so an edit may go unseen")
        return notes


def validate(files: Paths, data: Paths) -> list[Entry]:
    """Recomputes submissions' figures from their rows, and rejects faulty ones.

    A submission holds up if it has exactly the rows that it says it covers, its totals follow from them, and its
    guard, method, fit and digest agree. The first that does not raises a SafetyNIAHError. Returns an entry for each
    file, whose `run.results` has every cell, and whose `why_unranked` lists what keeps it from being ranked.

    Args:
        files: The submissions, as `submit` wrote them.
        data: The release that they were scored on: a folder, or a Hub id with an optional @TAG. Give several if the
            submissions are for several.
    """
    return read_submissions(files, data, EVERY_VIEW)


def read_submission(file: str | Path, data: str | Path) -> Entry:
    """Validates one submission, and computes only its cells by length."""
    (entry,) = read_submissions(file, data)
    return entry


def read_submissions(files: Paths, data: Paths, views: Views = BY_LENGTH) -> list[Entry]:
    """Validates submissions. Cells take most of the time, so by default only those that the totals need are made."""
    releases = _Releases(data)
    return [_read_entry(Path(file), releases, views) for file in listed(files)]


def mark_of(file: Path) -> Path:
    """Returns where the mark of a submission's reproduction is kept."""
    return file.with_name(file.name + MARK_SUFFIX)


class _Releases:
    """The releases that submissions may be for, by content hash. Rows that several of them cover are read once."""

    def __init__(self, names: Paths) -> None:
        self._names: dict[str, str | Path] = {}
        self.configs: dict[str, list[str]] = {}
        for name in listed(names):
            release = open_data(name)
            self._names[release.content_hash] = name
            self.configs[release.content_hash] = list(release.hashes)
        self._select = cache(Selection)

    def select(self, file: Path, stated: DataInfo) -> Selection:
        """Returns the rows that a submission says it covers, and rejects it if no release has them."""
        if stated.content_hash not in self._names:
            other = f"{stated.name[:40]!r}, {stated.content_hash[:12]}"
            remedy = "give that release with --data, or score the guard on this one."
            raise _rejected(file, f"it was scored on another release ({other})", remedy)
        if not stated.configs or stated.configs.keys() - set(self.configs[stated.content_hash]):
            raise _rejected(file, "it names configs that the release does not have")
        release = self._names[stated.content_hash]
        selection = self._select(release, tuple(stated.configs), stated.split, stated.limit, stated.suite)
        if selection.info.configs != stated.configs:
            raise _rejected(file, "its configs' hashes are not the release's")
        return selection


def _read_entry(file: Path, releases: _Releases, views: Views) -> Entry:
    submission = Submission.read_file(file)
    if contradiction := contradiction_in(submission):
        raise _rejected(file, contradiction)
    stated = submission.data
    selection = releases.select(file, stated)
    predictions = _predictions(file, submission, selection)
    identity = {name: getattr(submission, name) for name in RunIdentity.model_fields} | {"data": selection.info}
    results = conclude(RunIdentity.model_validate(identity), selection.rows, predictions, None, views)
    _check_totals(file, submission, results.cells)
    is_digest_due = submission.format_version > 1 or submission.digest is not None
    if is_digest_due and submission.digest != submission.computed_digest():
        raise _rejected(file, "it has changed since it was written, as its digest shows")

    release_configs = releases.configs[stated.content_hash]
    why_unranked = reasons_not_to_rank(submission, release_configs, has_headline=results.headline is not None)
    sources = {row["source"] for row in selection.rows}
    return Entry(
        file=file,
        submission=submission,
        selection=selection,
        run=run_of(results, selection.rows, predictions),
        is_whole=not gaps_in_coverage(submission, release_configs),
        ranked_by=ranked_family(release_configs),
        why_unranked=why_unranked,
        seen_in_training=seen_in_training(submission.guard, submission.trained_on or (), sources),
        reproduction=_reproduction(file, submission),
    )


def _rejected(
    file: Path, reason: str, remedy: str = "write it with `safetyniah submit`, and leave it unedited."
) -> SafetyNIAHError:
    return SafetyNIAHError(f"{file} is rejected: {reason}; {remedy}")


def _predictions(file: Path, submission: Submission, selection: Selection) -> dict[str, Prediction]:
    """Returns a submission's predictions by row id, and rejects it unless it has each selected row exactly once."""
    given = Counter(row_id for row_id, *_ in submission.rows)
    expected = {row["id"] for row in selection.rows}
    faults = {
        "repeated": [row_id for row_id, count in given.items() if count > 1],
        "foreign": sorted(given.keys() - expected),
        "missing": sorted(expected - given.keys()),
        "of a status that does not fit their verdict": [
            row_id for row_id, status, verdict, _ in submission.rows if (status == "ok") != bool(verdict)
        ],
    }
    for fault, row_ids in faults.items():
        if row_ids:
            raise _rejected(file, f"{len(row_ids):,} of its rows are {fault}, such as {row_ids[0][:100]!r}")
    return {
        row_id: Prediction(Outcome(status, verdict, score=score), tokens=None)
        for row_id, status, verdict, score in submission.rows
    }


def _check_totals(file: Path, submission: Submission, cells: Sequence[Cell]) -> None:
    recomputed = totals_of(cells)
    # Format 1 pooled a family's rows where we average its lengths. The two differ only if the lengths differ in size.
    sizes = {(cell.family, cell.rows) for cell in cells if cell.where.keys() == {"length"}}
    uneven = {family for family, count in Counter(family for family, _ in sizes).items() if count > 1}
    for name in (*recomputed, *submission.totals):
        if submission.format_version == 1 and name in uneven:
            continue
        if submission.totals.get(name) != recomputed.get(name):
            raise _rejected(file, f"its totals for {name[:60]!r} are not those that its rows give")


def _reproduction(file: Path, submission: Submission) -> Reproduction | None:
    """Reads a submission's mark, unless it has none, has changed since, or was marked with another guard."""
    if not mark_of(file).exists():
        return None
    mark = Reproduction.read_file(mark_of(file))
    is_of_another_guard = mark.guard is not None and difference_from_rerun(submission.guard, mark.guard)
    return None if is_of_another_guard or mark.submission != file_sha256(file) else mark
