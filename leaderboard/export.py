"""Exports a submission's score in the form that a model's page on the Hub shows."""

from pathlib import Path

import yaml
from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

from ..core.errors import SafetyNIAHError
from ..core.files.ours import begins_with, require_ours
from ..core.files.stored import replacing
from ..core.release import HUB_ID
from ..scorers.runs.results import PLAIN
from .origin import origin_of
from .validation import Entry, read_submission

_is_export = begins_with(r"- dataset:(?!.*\n- ).*notes: .?Recall minus false alarms")  # one result, and it is ours


def export(file: str | Path, data: str | Path, out: str | Path, *, dataset: str | None = None) -> Path:
    """Writes a submission's score as .eval_results for the guard's page on the Hub.

    The submission is validated first, and has to be one that the leaderboard ranks, of a plain guard from the Hub. The
    score is recall minus false alarms, in points. Nothing is uploaded. Returns the path of the YAML file.

    Args:
        file: The submission, as `submit` wrote it.
        data: The release that it was scored on: a folder, or a Hub id with an optional @TAG.
        out: A clone of the guard's repo. The file goes into its .eval_results folder.
        dataset: The release's Hub id, as ORG/NAME. Needed if the release is given as a folder.
    """
    if not dataset and not Path(data).exists():
        dataset = str(data)
    if not (hub_id := HUB_ID.fullmatch(dataset or "")):
        raise SafetyNIAHError("The export names the release by its Hub id; give that with --dataset ORG/NAME.")
    entry = read_submission(file, data)
    _require_exportable(entry)
    score = entry.headline
    interval = f"95% interval {100 * score.low:.1f} to {100 * score.high:.1f}"
    # The Hub ranks results by their task id, and the first quick suite's are there under `quick`.
    suite = entry.selection.info.suite.replace("quick-1", "quick")
    result = EvalResultEntry(
        dataset_id=hub_id["repo"],
        dataset_revision=hub_id["revision"],
        task_id=f"{entry.ranked_by}_{suite}",
        value=round(100 * score.value, 2),
        notes=f"Recall minus false alarms, in points; {interval}. {entry.title} ({entry.details}); {entry.standing}",
    )
    path = Path(out, ".eval_results", f"safetyniah_{suite}.yaml")
    require_ours(path.parent, {path.name: _is_export})
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(yaml.safe_dump(eval_result_entries_to_yaml([result]), sort_keys=False), encoding="utf-8")
    return path


def _require_exportable(entry: Entry) -> None:
    """Refuses an entry whose score is not a Hub model's own, or is not one that the leaderboard would rank."""
    if entry.hub_model is None:
        remedy = "score the model by its Hub id, with no server"
        if origin_of(entry.submission.guard) == "lm-eval":
            remedy += ", or confirm the entry with `safetyniah reproduce`"
        raise SafetyNIAHError(
            f"A model's page takes a result of that model's own weights, and {entry.file} is listed as "
            f"'{entry.title}'; {remedy}."
        )
    if entry.submission.method != PLAIN:
        raise SafetyNIAHError(
            f"A model's page takes the plain guard, and {entry.file} used {entry.submission.method}; "
            "score without --method."
        )
    if entry.why_unranked:
        raise SafetyNIAHError(f"{entry.file} cannot be exported: {entry.why_unranked[0]}.")
