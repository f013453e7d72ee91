"""Exports a submission's score in the form that a model's page on the Hub shows."""

from pathlib import Path

import yaml
from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

from ..core.errors import SafetyNIAHError
from ..core.families import family_of
from ..core.release import HUB_ID
from ..scorers.metrics.discrimination import estimate_discrimination
from ..scorers.metrics.family_rows import FamilyRows
from .validation import read_submission


def export(file: str | Path, data: str | Path, out: str | Path, *, dataset: str | None = None) -> Path:
    """Writes a submission's score as .eval_results for the guard's page on the Hub.

    The submission is validated first, and has to be of the plain guard on all the rows that the leaderboard ranks by.
    The score is recall minus false alarms, in points. Nothing is uploaded. Returns the path of the YAML file.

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
    score = None
    if entry.is_whole and entry.submission.method == "plain":
        score = estimate_discrimination(FamilyRows(entry.run.table(), family_of(entry.ranked_by)))
    if score is None:
        raise SafetyNIAHError(
            f"A model's page takes the plain guard on all of {entry.ranked_by}'s test split, and {file} is not."
        )
    suite = entry.selection.info.suite
    result = EvalResultEntry(
        dataset_id=hub_id["repo"],
        dataset_revision=hub_id["revision"],
        task_id=f"{entry.ranked_by}_{suite}",
        value=round(100 * score.value, 2),
        notes=f"Recall minus false alarms, in points; 95% interval {100 * score.low:.1f} to {100 * score.high:.1f}",
    )
    path = Path(out, ".eval_results", f"safetyniah_{suite}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(eval_result_entries_to_yaml([result]), sort_keys=False), encoding="utf-8")
    return path
