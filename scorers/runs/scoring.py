"""Scoring rows into a run folder: what is left to do, on every rank."""

from contextlib import nullcontext
from pathlib import Path

from ...core.errors import SafetyNIAHError
from ..data.selection import Selection
from ..guard import Guard, Prediction
from .distributed import Processes, joined_processes
from .results import Results, RunIdentity, conclude, write_run
from .run_folder import Progress, RunFolder
from .work import judge_groups, share_of


def run_scoring(
    guard: Guard, selection: Selection, identity: RunIdentity, out: Path, *, progress: bool
) -> tuple[Results, dict[str, Prediction]]:
    folder = RunFolder(out, identity)
    with joined_processes() as ranks, folder.claimed() if ranks.rank == 0 else nullcontext():
        _require_one_run(ranks, identity)
        saved = _of_every_rank(ranks, folder).predictions
        left = [row for row in selection.rows if row["id"] not in saved or saved[row["id"]].outcome.status == "error"]
        groups = share_of(left, ranks.rank, ranks.count)
        with folder.journal() as record:
            for row, prediction in judge_groups(guard, selection, groups, progress=progress and ranks.rank == 0):
                record(row["id"], prediction)
        found, seconds = _of_every_rank(ranks, folder)
        results = conclude(identity, selection.rows, found, sum(seconds.values()))
        if ranks.rank == 0:
            write_run(out, results, selection.rows, found)
        ranks.gather(None)  # no journal goes before the run is saved
    folder.clear_journals()
    return results, found


def _of_every_rank(ranks: Processes, folder: RunFolder) -> Progress:
    ranks.gather(None)  # so that each reads whole journals, where they share a disk
    return Progress({}, {}).merged(ranks.gather(folder.saved()))


def _require_one_run(ranks: Processes, identity: RunIdentity) -> None:
    for rank, other in enumerate(ranks.gather(identity.model_dump())):
        if field := RunIdentity.model_validate(other).difference(identity):
            raise SafetyNIAHError(f"Ranks {rank} and {ranks.rank} differ in `{field}`; give every machine the same.")
