"""`safetyniah reproduce`: running an entry's guard on a sample of its rows."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, cast

from ..core.errors import SafetyNIAHError
from ..core.files.ours import require_ours
from ..core.files.stored import file_sha256
from ..core.release import HUB_ID
from ..mitigations.registry import parse_method
from ..scorers.data.data import RowInfo
from ..scorers.guard import Guard, GuardInfo, Status, run_guard
from ..scorers.guards.loading import GuardName
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.prompts.spec import SPEC_SUFFIXES, shipped_specs
from ..scorers.runs.results import identify
from .consistency import ablated_router
from .origin import Revision, difference_from_rerun, publishable, quoted
from .validation import Entry, Reproduction, mark_of, read_submission

MIN_AGREEMENT = 0.98  # other hardware rounds otherwise, which turns a few close verdicts

_REMEDIES = {  # by the field in which the loaded guard differs from the entry's
    "window": "give the entry's with --window",
    "prompts": "give its spec file with --spec",
    "answer": "give its spec file with --spec",
    "reading": "give its --spec or --unsafe-labels",
}


@lists_guard_options
def reproduce(
    file: str | Path,
    data: str | Path,
    *,
    rows: int = 200,
    guard: GuardName | None = None,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> Reproduction:
    """Runs a submission's guard on a random sample of its rows, and marks it as reproduced if the verdicts agree.

    The guard has to be the submission's own, though its dtype and device may differ. The sample has no seed, so the
    submitter cannot know it. Returns the mark, which records the guard that was run and is saved beside the submission.

    Args:
        file: A file that `submit` wrote.
        data: The release that it was scored on: a folder, or a Hub id with an optional @TAG.
        rows: How many rows to judge again.
        guard: The submission's guard, if it is not on the Hub.
        progress: Show progress bars.
    """
    if rows < 1:
        raise SafetyNIAHError(f"The sample is {rows} rows; give 1 or more.")
    require_ours(Path(file).parent, {mark_of(Path(file)).name: Reproduction.read_file})
    entry = read_submission(file, data)
    stated, given = entry.submission, {name: value for name, value in guard_options.items() if value}
    if router := ablated_router(stated.method):
        raise SafetyNIAHError(
            f"{entry.file} is a step of `ablate`, which cannot be run alone; ask for a run of {router}."
        )
    if Revision.of(stated.guard).adapters:
        raise SafetyNIAHError(f"{entry.file} was scored with an adapter; ask for a run of the merged weights.")
    options = ({} if guard else _options_of(stated.guard)) | given
    method = parse_method(stated.method)
    loaded = method.load(guard or stated.guard.name, list(stated.guard.prompts) or None, **cast(GuardOptions, options))
    rerun = publishable(loaded.info)
    if field := difference_from_rerun(stated.guard, rerun):
        remedy = _REMEDIES.get(field, "give the very guard that it was scored with")
        raise SafetyNIAHError(f"{entry.file} was scored with another guard, which differs in its {field}; {remedy}.")
    under_method = method.apply(loaded, stated.fitted)

    with_verdicts = _sample(entry, "ok", rows)
    if not with_verdicts:
        raise SafetyNIAHError(f"{entry.file} has no verdict to reproduce; there is nothing to mark.")
    agreed = _require_agreement(entry, under_method, with_verdicts, "verdicts", progress=progress)
    # A false alarm could hide as an overflow. These rows are counted apart, since true ones would pad the agreement.
    if overflows := _sample(entry, "overflow", rows):
        _require_agreement(entry, under_method, overflows, "overflows", progress=progress)
    mark = Reproduction(
        format_version=Reproduction.FORMAT_VERSION,
        submission=file_sha256(entry.file),
        rows=len(with_verdicts),
        agreed=agreed,
        guard=rerun,
        method=stated.method,
        versions=identify(rerun, stated.data).versions,
    )
    mark.write_file(mark_of(entry.file))
    return mark


def _sample(entry: Entry, status: Status, size: int) -> list[RowInfo]:
    """Draws up to `size` of the rows to which an entry gives this status."""
    claimed = entry.run.predictions()
    rows = [row for row in entry.selection.rows if claimed[row["id"]].outcome.status == status]
    return random.SystemRandom().sample(rows, min(size, len(rows)))


def _require_agreement(entry: Entry, guard: Guard, sample: Sequence[RowInfo], what: str, *, progress: bool) -> int:
    """Judges the sample again, and returns how many rows agree. If too few do, it takes the entry's mark away."""
    predictions = entry.run.predictions()
    places, requests = zip(*entry.selection.texts(sample), strict=True)
    outcomes = run_guard(guard, requests, progress=progress)
    if errors := sum(outcome.status == "error" for outcome in outcomes):  # they say nothing about the entry
        raise SafetyNIAHError(f"The guard failed on {errors} of {len(sample)} rows; mend that, and try again.")
    agreed = 0
    for place, outcome in zip(places, outcomes, strict=True):
        claimed = predictions[sample[place]["id"]].outcome
        agreed += (outcome.status, outcome.verdict) == (claimed.status, claimed.verdict)
    if agreed < MIN_AGREEMENT * len(sample):
        mark_of(entry.file).unlink(missing_ok=True)
        raise SafetyNIAHError(
            f"{entry.file} is not reproduced: {agreed} of {len(sample)} {what} agree, under {MIN_AGREEMENT:.0%}; "
            "ask its submitter how it was run."
        )
    return agreed


def _options_of(guard: GuardInfo) -> dict[str, object]:
    """Returns the options that load an entry's guard.

    A stranger wrote the entry, so it may name a model on the Hub and a shipped spec, and nothing on this machine.
    """
    if guard.kind == "moderation" and guard.name in shipped_specs()["openai_moderation"].models:
        return {}
    name = HUB_ID.fullmatch(guard.name)
    if (
        not name
        or name["revision"]
        or guard.is_local
        or Path(guard.name).exists()
        or guard.name.lower().endswith(SPEC_SUFFIXES)
    ):
        raise SafetyNIAHError(f"The entry's guard, {quoted(guard.name)}, is not on the Hub; give it with --guard.")
    return {
        "revision": Revision.of(guard).base,
        "spec": guard.spec if guard.spec in shipped_specs() else None,
        "window": guard.window,
        "dtype": None if guard.dtype == "unknown" else guard.dtype,
    }
