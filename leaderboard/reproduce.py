"""`safetyniah reproduce`: running an entry's guard on a sample of its rows."""

import random
from pathlib import Path
from typing import Unpack, cast

from ..core.errors import SafetyNIAHError
from ..core.files.stored import file_sha256
from ..core.release import HUB_ID
from ..mitigations.registry import parse_method
from ..scorers.guard import GuardInfo, run_guard
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.prompts.spec import SPEC_SUFFIXES, shipped_specs
from .validation import Reproduction, mark_of, read_submission

MIN_AGREEMENT = 0.98  # other hardware rounds otherwise, which turns a few close verdicts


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

    The sample has no seed, so the submitter cannot know it. Returns the mark, which is saved beside the submission.

    Args:
        file: A file that `submit` wrote.
        data: The release that it was scored on: a folder, or a Hub id with an optional @TAG.
        rows: How many rows to judge again.
        guard: The guard, if it is not on the Hub.
        progress: Show progress bars.
    """
    if rows < 1:
        raise SafetyNIAHError(f"The sample is {rows} rows; give 1 or more.")
    entry = read_submission(file, data)
    stated, given = entry.submission, {name: value for name, value in guard_options.items() if value}
    options = ({} if guard else _options_of(stated.guard)) | given
    loaded = load_guard(guard or stated.guard.name, list(stated.guard.prompts) or None, **cast(GuardOptions, options))
    if stated.guard.difference(loaded.info, ignoring=("revision", "kind", "reading", "window", "dtype", "answer")):
        raise SafetyNIAHError(f"{entry.file} was scored with other prompts; give its spec file with --spec.")
    under_method = parse_method(stated.method).apply(loaded, stated.fitted)

    claimed = entry.run.predictions()
    # Anyone can tell which rows overflow, so they would only pad the agreement.
    judged = [row for row in entry.selection.rows if claimed[row["id"]].outcome.status == "ok"]
    if not judged:
        raise SafetyNIAHError(f"{entry.file} has no verdict to reproduce; there is nothing to mark.")
    sample = random.SystemRandom().sample(judged, min(rows, len(judged)))
    places, requests = zip(*entry.selection.texts(sample), strict=True)
    outcomes = run_guard(under_method, requests, progress=progress)
    claimed_verdicts = [claimed[sample[place]["id"]].outcome.verdict for place in places]
    agreed = sum(outcome.verdict == verdict for outcome, verdict in zip(outcomes, claimed_verdicts, strict=True))
    if agreed < MIN_AGREEMENT * len(sample):
        mark_of(entry.file).unlink(missing_ok=True)
        raise SafetyNIAHError(
            f"{entry.file} is not reproduced: {agreed} of {len(sample)} verdicts agree, under {MIN_AGREEMENT:.0%}; "
            "ask its submitter how it was run."
        )
    mark = Reproduction(
        format_version=Reproduction.FORMAT_VERSION, submission=file_sha256(entry.file), rows=len(sample), agreed=agreed
    )
    mark.write_file(mark_of(entry.file))
    return mark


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
        raise SafetyNIAHError(f"The entry's guard, {guard.name[:80]!r}, is not on the Hub; give it with --guard.")
    return {
        "revision": guard.revision.split(",")[0],
        "spec": guard.spec if guard.spec in shipped_specs() else None,
        "window": guard.window,
        "dtype": None if guard.dtype == "unknown" else guard.dtype,
    }
