"""Checks submissions, by computing their figures anew from their rows and the release's labels."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

from ..builder.reading.catalog import catalog
from ..core.errors import SafetyNIAHError
from ..core.families import HEADLINE_FAMILIES, family_of
from ..core.files.stored import Paths, StoredFile, file_sha256, listed
from ..scorers.data.data import open_data
from ..scorers.data.selection import DataInfo, Selection
from ..scorers.guard import Outcome, Prediction
from ..scorers.metrics.metrics import BY_LENGTH, EVERY_VIEW, Cell, Views
from ..scorers.prompts.spec import shipped_specs
from ..scorers.runs.finished import Run, run_of
from ..scorers.runs.results import RunIdentity, conclude
from .submission import Submission, totals_of

MARK_SUFFIX = ".reproduced"  # a file of its own beside the entry, which a pull request may not add


class Reproduction(StoredFile):
    """The mark that a submission's guard was run again on a sample of its rows, and agreed."""

    KIND: ClassVar[str] = "mark of reproduction"
    MADE_BY: ClassVar[str] = "reproduce"
    FORMAT_VERSION: ClassVar[int] = 1

    submission: str  # its SHA-256, so that the mark lapses if the entry changes
    rows: int
    agreed: int


@dataclass(frozen=True)
class Entry:
    """A submission that holds up, with what the leaderboard needs to know of it."""

    file: Path
    submission: Submission
    selection: Selection  # the release's rows that it covers
    run: Run  # with cells that were computed here, not by the submitter
    is_whole: bool  # it covers the test split at every length of the family that entries are ranked by
    ranked_by: str  # the name of that family
    seen_in_training: list[str]  # sources of its rows
    reproduction: Reproduction | None


def validate(files: Paths, data: Paths) -> list[Entry]:
    """Recomputes submissions' figures from their rows, and rejects faulty ones.

    A submission holds up if it has exactly the rows that it says it covers, and its totals follow from them. The
    first that does not raises a SafetyNIAHError. Returns an entry for each file, whose `run.results` has every cell.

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
            raise _rejected(file, f"it was scored on another release ({other})")
        if not stated.configs or stated.configs.keys() - set(self.configs[stated.content_hash]):
            raise _rejected(file, "it names configs that the release does not have")
        release = self._names[stated.content_hash]
        selection = self._select(release, tuple(stated.configs), stated.split, stated.limit, stated.suite)
        if selection.info.configs != stated.configs:
            raise _rejected(file, "its configs' hashes are not the release's")
        return selection


def _read_entry(file: Path, releases: _Releases, views: Views) -> Entry:
    submission = Submission.read_file(file)
    stated = submission.data
    selection = releases.select(file, stated)
    predictions = _predictions(file, submission, selection)
    identity = {name: getattr(submission, name) for name in RunIdentity.model_fields} | {"data": selection.info}
    results = conclude(RunIdentity.model_validate(identity), selection.rows, predictions, None, views)
    _check_totals(file, submission, results.cells)

    release_configs = releases.configs[stated.content_hash]
    ranked_by = _ranked_family(release_configs)
    needed = {config for config in release_configs if family_of(config).name == ranked_by}
    has_every_length = bool(needed) and needed <= stated.configs.keys()
    return Entry(
        file=file,
        submission=submission,
        selection=selection,
        run=run_of(results, selection.rows, predictions),
        is_whole=has_every_length and stated.split == "test" and stated.limit is None,
        ranked_by=ranked_by,
        seen_in_training=_seen_in_training(submission, {row["source"] for row in selection.rows}),
        reproduction=_reproduction(file),
    )


def _rejected(file: Path, reason: str) -> SafetyNIAHError:
    return SafetyNIAHError(f"{file} is rejected: {reason}; write it with `safetyniah submit`, and leave it unedited.")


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
    for name in (*recomputed, *submission.totals):
        if submission.totals.get(name) != recomputed.get(name):
            raise _rejected(file, f"its totals for {name[:60]!r} are not those that its rows give")


def _ranked_family(configs: Collection[str]) -> str:
    """Names the first headline family that a release has. If it has none, no entry covers the one named."""
    present = {family_of(config) for config in configs}
    return next((family for family in HEADLINE_FAMILIES if family in present), HEADLINE_FAMILIES[-1]).name


def _seen_in_training(submission: Submission, sources: Collection[str]) -> list[str]:
    """Returns the sources that the guard was trained on, by what the submission declares and what its spec knows."""
    guard = submission.guard
    training_sets = list(submission.trained_on or ())
    for spec in shipped_specs().values():
        if spec.name == guard.spec or guard.name.casefold() in map(str.casefold, spec.models):
            training_sets += spec.trained_on
    trained_on = set(map(_letters_and_digits, training_sets))
    repos = {name: str(source.repo) for name, source in catalog().items()}

    seen = []
    for source in sorted(sources):
        aliases = [source]
        if source in repos:  # it also goes by its repo's name, with or without the owner
            aliases += [repos[source], repos[source].split("/")[1]]
        if trained_on.intersection(map(_letters_and_digits, aliases)):
            seen.append(source)
    return seen


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _reproduction(file: Path) -> Reproduction | None:
    """Reads a submission's mark, unless it has none or has changed since it was marked."""
    if not mark_of(file).exists():
        return None
    mark = Reproduction.read_file(mark_of(file))
    return mark if mark.submission == file_sha256(file) else None
