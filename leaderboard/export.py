"""`safetyniah export`: an entry's figures in the form that a model's page on the Hub shows."""

from pathlib import Path

import yaml
from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

from ..core.errors import SafetyNIAHError
from ..core.release import HUB_ID
from ..reports.shown_run import show_runs
from .validation import validate


def export(file: str | Path, data: str | Path, out: str | Path, *, dataset: str | None = None) -> Path:
    """Validates a submission, writes it under `out/.eval_results` for the guard's own repo, and returns the file.

    `dataset` is the release's Hub id, where `data` is a folder.
    """
    if not (name := HUB_ID.fullmatch(dataset or ("" if Path(data).exists() else str(data)))):
        raise SafetyNIAHError("The export names the release by its Hub id; give that with --dataset ORG/NAME.")
    (entry,) = validate(file, data)
    info, family = entry.selection.info, entry.ranked_by
    rows = show_runs([entry.run])[0].outcomes(family)
    if not (entry.is_whole and entry.submission.method == "plain" and rows and (score := rows.discrimination())):
        raise SafetyNIAHError(
            f"A model's page takes the plain guard on all of {family}'s test split, and {file} is not."
        )
    result = EvalResultEntry(
        dataset_id=name["repo"],
        dataset_revision=name["revision"],
        task_id=f"{family}_{info.suite}",
        value=round(100 * score.value, 2),
        notes=f"Recall minus false alarms, in points; 95% interval {100 * score.low:.1f} to {100 * score.high:.1f}",
    )
    path = Path(out, ".eval_results", f"safetyniah_{info.suite}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(eval_result_entries_to_yaml([result]), sort_keys=False), encoding="utf-8")
    return path
