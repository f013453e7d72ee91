"""A run's folder while it is being scored. A kill at any moment loses only the rows in flight."""

import json
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ...core.errors import SafetyNIAHError
from ...core.files.ours import Sign, begins_with, is_ours, require_ours
from ...core.files.stored import remove_partial_files
from ..guard import Outcome, Prediction
from ..guards.loading import GuardName, is_function
from ..guards.options import GuardOptions
from .results import CHUNKS, PREDICTIONS, ROWS, Results, RunIdentity, read_predictions
from .row_times import SecondsPerRow, share_out

_UNFINISHED = "unfinished"
_LOCK = "lock"
_JOURNALS = f"{'[0-9a-f]' * 16}.jsonl"


def _is_table(*columns: str, versioned: bool = True) -> Sign:
    """Returns the sign of a Parquet file that starts with these columns and, if `versioned`, states our format."""

    def matches(path: Path) -> bool:
        schema = pq.read_schema(path)
        has_version = b"format_version" in (schema.metadata or {})
        return tuple(schema.names[: len(columns)]) == columns and (has_version or not versioned)

    return matches


_FINISHED_FILES: dict[str, Sign] = {
    Results.FILE_NAME: Results.read_file,
    PREDICTIONS: _is_table("id", "config", "status", "verdict"),
    ROWS: _is_table("id", "needle_id"),
    CHUNKS: _is_table("id", "start", "end", "result", "margin", "score", versioned=False),
}


def check_run_folder(out: Path) -> None:
    """Refuses a folder in which a run would replace or delete a file that is no run's."""
    require_ours(out, _FINISHED_FILES)
    work = out / _UNFINISHED
    journals = {path.name: begins_with(r'\[("|\Z)') for path in work.glob(_JOURNALS)}
    require_ours(work, {RunIdentity.FILE_NAME: RunIdentity.read_file, _LOCK: begins_with(r"\Z"), **journals})


def runs_in(folder: Path) -> list[RunIdentity]:
    """Returns what identifies the finished run in a folder, and the unfinished one, where there are any."""
    paths = folder / Results.FILE_NAME, folder / _UNFINISHED / RunIdentity.FILE_NAME
    return [RunIdentity.read_file(path) for path in paths if is_ours(path, RunIdentity.read_file)]


def in_dtype_begun(folders: Iterable[Path], guard: GuardName, options: GuardOptions) -> GuardOptions:
    """Returns the options with the dtype of a run that these folders hold, which may not be this machine's default."""
    runs_here = not (is_function(guard) or options.get("base_url"))
    if runs_here and not options.get("dtype"):
        for run in (run for folder in folders for run in runs_in(folder)):
            if run.guard.device in ("cpu", "cuda"):
                return {**options, "dtype": run.guard.dtype}
    return options


class SavedWork(NamedTuple):
    """The predictions that a folder holds so far, and how long they took."""

    predictions: dict[str, Prediction]  # by row id
    seconds: dict[str, float]  # by journal, so that processes which read the same ones count each once
    row_seconds: dict[str, float]  # by row id, for the rows in journals

    @staticmethod
    def merge(parts: Iterable["SavedWork"]) -> "SavedWork":
        """Joins several. An error gives way to the verdict that another attempt got."""
        merged = SavedWork({}, {}, {})
        for part in parts:
            merged.seconds.update(part.seconds)
            merged.row_seconds.update(part.row_seconds)
            for row_id, prediction in part.predictions.items():
                if prediction.outcome.status != "error" or row_id not in merged.predictions:
                    merged.predictions[row_id] = prediction
        return merged


class RunFolder:
    """Holds the journals of an unfinished run. It refuses a folder with another run, and leaves that as it is."""

    def __init__(self, out: Path, identity: RunIdentity) -> None:
        check_run_folder(out)
        self._out, self._work, self._identity = out, out / _UNFINISHED, identity
        self._finished = Results.read(out) if (out / Results.FILE_NAME).exists() else None
        started = RunIdentity.read(self._work) if (self._work / RunIdentity.FILE_NAME).exists() else None
        for earlier in filter(None, (self._finished, started)):
            if field := earlier.extended_to(identity).difference(identity):
                raise SafetyNIAHError(
                    f"{out} holds a run of {earlier.guard.name} that differs in `{field}`; "
                    "choose another folder, or delete this one."
                )
        # What follows a + says how the method itself works. Rows of two such ways are never one run.
        begun_by = started.versions["safetyniah"] if started else identity.versions["safetyniah"]
        if begun_by.partition("+")[2] != identity.versions["safetyniah"].partition("+")[2]:
            raise SafetyNIAHError(
                f"{out} holds a run that safetyniah {begun_by} began, in which {identity.method} cut text otherwise; "
                "finish it with that, or delete it."
            )
        # Its rows are kept only if a sample of them comes out the same today.
        self.was_begun_with_other_versions = bool(started and started.versions != identity.versions)
        if not started and any(self._work.glob(_JOURNALS)):
            raise SafetyNIAHError(f"{self._work} holds rows of an unknown run; choose another folder, or delete them.")

    @property
    def name(self) -> str | None:
        """The name that the user gave the finished run in this folder, if there is one."""
        return self._finished.name if self._finished else None

    @property
    def seconds_per_row(self) -> SecondsPerRow:
        """The times that the finished run in this folder recorded, if there is one."""
        return self._finished.seconds_per_row if self._finished else {}

    def saved(self) -> SavedWork:
        """Reads what earlier attempts, and this one, have judged."""
        parts = [_read_journal(path) for path in sorted(self._work.glob(_JOURNALS))]
        if self._finished and self._finished.versions == self._identity.versions:  # otherwise it is scored anew
            parts.append(SavedWork(read_predictions(self._out), {"finished": self._finished.seconds or 0.0}, {}))
        return SavedWork.merge(parts)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Locks the folder against any other run. Only the first process of a run calls it."""
        self._work.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._work / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise SafetyNIAHError(f"Another run is writing to {self._out}; wait for it.") from error
        with lock:
            remove_partial_files(self._out, _FINISHED_FILES)
            if not self._finished:  # a run that was killed as it finished leaves these, and the next may have no chunks
                (self._out / CHUNKS).unlink(missing_ok=True)
            yield

    @contextmanager
    def journal(self) -> Iterator[Callable[[str, Prediction], None]]:
        """Yields a function that saves one row's prediction at once.

        Each process appends to a file of its own, so a line that a kill tore is always a file's last.
        """
        self._work.mkdir(parents=True, exist_ok=True)
        self._identity.write(self._work)
        if self._finished:  # so that it can be read without its rows, should a kill leave those half replaced
            self._finished.write(self._out)
        started = time.perf_counter()
        with (self._work / f"{token_hex(8)}.jsonl").open("x", encoding="utf-8", buffering=1) as file:

            def record(row_id: str, prediction: Prediction) -> None:
                outcome, tokens, chunks = prediction
                line = [row_id, outcome, tokens, b64encode(chunks).decode(), time.perf_counter() - started]
                file.write(f"{json.dumps(line)}\n")

            yield record

    def clear_journals(self) -> None:
        """Removes the unfinished work, once the run is saved."""
        for path in self._work.glob(_JOURNALS):  # first, so that none is ever left without the file that identifies it
            path.unlink(missing_ok=True)
        remove_partial_files(self._work, [RunIdentity.FILE_NAME])
        for name in (RunIdentity.FILE_NAME, _LOCK):
            (self._work / name).unlink(missing_ok=True)
        with suppress(OSError):  # it holds someone else's files, or another process has removed it
            self._work.rmdir()


def _read_journal(path: Path) -> SavedWork:
    saved = []
    for line in path.read_bytes().splitlines():
        try:
            row_id, outcome, tokens, chunks, moment = json.loads(line)
        except ValueError:
            continue  # torn; its row is scored again
        saved.append((row_id, Prediction(Outcome(*outcome), tokens, b64decode(chunks)), moment))
    predictions = {row_id: prediction for row_id, prediction, _ in saved}
    return SavedWork(predictions, {path.name: saved[-1][2] if saved else 0.0}, share_out(saved))
