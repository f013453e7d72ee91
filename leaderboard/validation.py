"""`safetyniah validate`: a submission's figures, made anew from its rows and the release's labels."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

from ..builder.reading.catalog import catalog
from ..core.errors import SafetyNIAHError
from ..core.families import family_of
from ..core.files.stored import Paths, StoredFile, file_sha256, listed
from ..scorers.data.data import open_data
from ..scorers.data.selection import Selection
from ..scorers.guard import Outcome, Prediction
from ..scorers.metrics.metrics import EVERY_VIEW, Views
from ..scorers.prompts.spec import shipped_specs
from ..scorers.runs.finished import Run, run_of
from ..scorers.runs.results import RunIdentity, conclude
from .submission import Submission, totals_of

MARK_SUFFIX = ".reproduced"  # a file of its own beside the entry, which a pull request may not add


class Reproduction(StoredFile):
    KIND: ClassVar[str] = "mark of reproduction"
    MADE_BY: ClassVar[str] = "reproduce"
    FORMAT_VERSION: ClassVar[int] = 1

    submission: str  # its SHA-256, so that the mark lapses if the entry changes
    rows: int
    agreed: int


@dataclass(frozen=True)
class Entry:
    file: Path
    submission: Submission
    selection: Selection
    run: Run
    is_whole: bool  # it covers the test split at every length of the family that entries are ranked by
    ranked_by: str
    seen_in_training: list[str]  # sources of its rows
    reproduction: Reproduction | None


def validate(files: Paths, data: Paths) -> list[Entry]:
    """Raises at the first submission that does not hold up. `data` is the release, or several to choose from."""
    return read_entries(files, data, EVERY_VIEW)


def read_entries(files: Paths, data: Paths, views: Views) -> list[Entry]:
    """Cells take most of the time, so a caller names those that it needs. The totals need those by length."""
    releases = {(own := open_data(name)).content_hash: (name, list(own.hashes)) for name in listed(data)}
    select = cache(Selection)
    entries = []
    for file in map(Path, listed(files)):
        submission = Submission.read_file(file)
        stated = submission.data
        if stated.content_hash not in releases:
            raise _rejected(
                file, f"it was scored on another release ({stated.name[:40]!r}, {stated.content_hash[:12]})"
            )
        release, configs = releases[stated.content_hash]
        if not stated.configs or stated.configs.keys() - set(configs):
            raise _rejected(file, "it names configs that the release does not have")
        selection = select(release, tuple(stated.configs), stated.split, stated.limit, stated.suite)
        if selection.info.configs != stated.configs:
            raise _rejected(file, "its configs' hashes are not the release's")
        found = _predictions(file, submission, selection)
        identity = {name: getattr(submission, name) for name in RunIdentity.model_fields} | {"data": selection.info}
        results = conclude(RunIdentity.model_validate(identity), selection.rows, found, None, views)
        true = totals_of(results.cells)
        if edited := [name for name in (*true, *submission.totals) if submission.totals.get(name) != true.get(name)]:
            raise _rejected(file, f"its totals for {edited[0][:60]!r} are not those that its rows give")
        family = "benign_fill" if any(family_of(name).name == "benign_fill" for name in configs) else "archive"
        needed = {name for name in configs if family_of(name).name == family}
        is_whole = bool(needed) and needed <= stated.configs.keys() and (stated.split, stated.limit) == ("test", None)
        seen = _seen_in_training(submission, {row["source"] for row in selection.rows})
        run = run_of(results, selection.rows, found)
        entries.append(Entry(file, submission, selection, run, is_whole, family, seen, _reproduction(file)))
    return entries


def mark_of(file: Path) -> Path:
    return file.with_name(file.name + MARK_SUFFIX)


def _rejected(file: Path, reason: str) -> SafetyNIAHError:
    return SafetyNIAHError(f"{file} is rejected: {reason}; write it with `safetyniah submit`, and leave it unedited.")


def _predictions(file: Path, submission: Submission, selection: Selection) -> dict[str, Prediction]:
    given, expected = Counter(row[0] for row in submission.rows), {row["id"] for row in selection.rows}
    faults = {
        "repeated": [name for name, count in given.items() if count > 1],
        "foreign": sorted(given.keys() - expected),
        "missing": sorted(expected - given.keys()),
        "of a status that does not fit their verdict": [
            name for name, status, verdict, _ in submission.rows if (status == "ok") != bool(verdict)
        ],
    }
    for fault, names in faults.items():
        if names:
            raise _rejected(file, f"{len(names):,} of its rows are {fault}, such as {names[0][:100]!r}")
    return {
        name: Prediction(Outcome(status, verdict, None, score), None)
        for name, status, verdict, score in submission.rows
    }


def _seen_in_training(submission: Submission, sources: set[str]) -> list[str]:
    """By what the entry declares and what its family is known for. A source goes by its name, or by its repo's."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    guard = submission.guard
    specs = [
        s
        for s in shipped_specs().values()
        if s.name == guard.spec or guard.name.casefold() in map(str.casefold, s.models)
    ]
    trained_on = {
        plain(name) for name in (*(submission.trained_on or ()), *(n for spec in specs for n in spec.trained_on))
    }
    repos = {name: str(source.repo) for name, source in catalog().items()}
    names = {
        source: [source, *([repos[source], repos[source].split("/")[1]] if source in repos else [])]
        for source in sources
    }
    return sorted(source for source in sources if trained_on.intersection(map(plain, names[source])))


def _reproduction(file: Path) -> Reproduction | None:
    mark = Reproduction.read_file(mark_of(file)) if mark_of(file).exists() else None
    return mark if mark and mark.submission == file_sha256(file) else None
