"""Scoring rows into a run folder: what is left to do is divided among the processes, and judged a block at a time."""

import heapq
import math
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from ...core.errors import SafetyNIAHError
from ...core.progress import weighted_progress_bar
from ..data.data import RowInfo
from ..data.selection import Selection
from ..guard import Guard, Prediction, blocks
from .distributed import Processes, joined_processes
from .recheck import SAMPLE_ROWS, judge_rows, require_agreement, sample_of
from .results import Results, RunIdentity, conclude, write_run
from .row_times import mean_by_length
from .run_folder import RunFolder, SavedWork
from .work_done import WorkDone

Group = list[RowInfo]  # rows with one haystack, which share prefixes and so are judged together


class ScoredRun(NamedTuple):
    """A run that has just been finished."""

    results: Results
    predictions: dict[str, Prediction]  # by row id


def score_rows(guard: Guard, selection: Selection, identity: RunIdentity, out: Path, *, progress: bool) -> ScoredRun:
    """Judges the rows for which `out` holds nothing yet, or only an error, and writes the finished run there."""
    folder = RunFolder(out, identity)
    with joined_processes() as processes, folder.claimed() if processes.is_first else nullcontext():
        _require_one_run(processes, identity)
        saved = _saved_by_all(processes, folder).predictions
        if identity.guard.can_change_unseen or any(processes.gather(folder.was_begun_with_other_versions)):
            _require_one_guard(processes, guard, selection, saved, out)
        left = [row for row in selection.rows if row["id"] not in saved or saved[row["id"]].outcome.status == "error"]
        groups = share_of(left, processes.rank, processes.count)
        with folder.journal() as record:
            title = f"Scoring {selection.info.split} rows, {identity.method}" if progress and processes.is_first else ""
            for row, prediction in _judge_groups(guard, selection, groups, title):
                record(row["id"], prediction)
        predictions, seconds, row_seconds = _saved_by_all(processes, folder)
        results = conclude(identity, selection.rows, predictions, sum(seconds.values()))
        results.seconds_per_row = mean_by_length(selection.rows, predictions, row_seconds, folder.seconds_per_row)
        results.name = folder.name
        if processes.is_first:
            write_run(out, results, selection.rows, predictions)
        processes.wait_for_all()  # no journal goes before the run is saved
    folder.clear_journals()
    return ScoredRun(results, predictions)


def describe_failures(results: Results) -> str | None:
    """Says how many of a run's rows are errors and what to do about it, or returns None if none is."""
    families = [cell for cell in results.cells if not cell.where]
    failed = sum(cell.statuses["error"] for cell in families)
    if not failed:
        return None
    return (
        f"{failed:,} of {sum(cell.rows for cell in families):,} {results.data.split} rows failed under the method "
        f"{results.method}, and have no verdict; the others are saved, and the same command tries these again."
    )


def share_of(rows: Sequence[RowInfo], rank: int, process_count: int) -> list[Group]:
    """Returns one process's rows: whole groups, with about as much text as each other process gets."""
    groups: dict[str, Group] = defaultdict(list)
    for row in rows:
        groups[row["haystack_id"] or row["needle_id"]].append(row)
    sizes = {name: sum(row["length"] for row in group) for name, group in groups.items()}
    loads = [(0, process) for process in range(process_count)]
    taken = []
    for name in sorted(groups, key=lambda name: -sizes[name]):
        load, least_loaded = loads[0]
        heapq.heapreplace(loads, (load + sizes[name], least_loaded))
        if least_loaded == rank:
            taken.append(name)
    # Names end in a hash. In that order a long run meets every family early, and its rate predicts its end.
    return [groups[name] for name in sorted(taken, key=lambda name: name[::-1])]


def _judge_groups(
    guard: Guard, selection: Selection, groups: Sequence[Group], title: str
) -> Iterator[tuple[RowInfo, Prediction]]:
    """Yields each row with its prediction. With a `title`, it shows a progress bar."""
    rows = [row for group in groups for row in group]
    group_starts = [0, *accumulate(map(len, groups))]
    offsets, sizes = [0] * len(rows), [0] * len(rows)
    # A release is stored by config, and a group runs across configs. Its text may not fit in memory.
    with TemporaryFile() as spool:
        for place, request in selection.texts(rows):
            offsets[place], sizes[place] = spool.tell(), request.characters
            pickle.dump(request, spool)
        work = WorkDone(rows, sizes)
        with weighted_progress_bar(title, len(rows), work.share, show=bool(title)) as advance:
            for block in blocks([sum(sizes[start:end]) for start, end in pairwise(group_starts)]):
                places = range(group_starts[block.start], group_starts[block.stop])
                requests = []
                for place in places:
                    spool.seek(offsets[place])
                    requests.append(pickle.load(spool))
                for number, prediction in guard.judge(requests):
                    yield rows[places[number]], prediction
                    work.add(rows[places[number]], prediction)
                    advance(1)


def _saved_by_all(processes: Processes, folder: RunFolder) -> SavedWork:
    processes.wait_for_all()  # so that each reads whole journals, where they share a disk
    return SavedWork.merge(processes.gather(folder.saved()))


def _require_one_guard(
    processes: Processes, guard: Guard, selection: Selection, saved: Mapping[str, Prediction], out: Path
) -> None:
    """Refuses unless every process's guard answers as the saved rows do or, with none saved, as the first one's does.

    Each process sees all the answers, so all of them refuse together.
    """
    if sample := sample_of(selection.rows, saved):
        expected = [saved[row["id"]].outcome for row in sample]
        for outcomes in processes.gather(judge_rows(guard, selection, sample)):
            require_agreement(guard.info, expected, outcomes, out, "choose another folder, or delete this one.")
    elif processes.count > 1:
        sample = selection.rows[:: math.ceil(len(selection.rows) / SAMPLE_ROWS)]
        first, *others = processes.gather(judge_rows(guard, selection, sample))
        for outcomes in others:
            require_agreement(guard.info, first, outcomes, "rank 0", "give every machine the same.")


def _require_one_run(processes: Processes, identity: RunIdentity) -> None:
    for rank, other in enumerate(processes.gather(identity.model_dump())):
        if field := RunIdentity.model_validate(other).difference(identity):
            raise SafetyNIAHError(
                f"Ranks {rank} and {processes.rank} differ in `{field}`; give every machine the same."
            )
