"""Reading what `lm_eval --log_samples` wrote for our tasks, as runs."""

import json
import re
from collections import defaultdict
from pathlib import Path

from ...core.errors import SafetyNIAHError, first_line
from ...core.schema import DESCRIPTIVE_COLUMNS
from ..data.data import RowInfo
from ..guard import Outcome, Prediction
from .results import Results, RunIdentity, conclude

RECORD = "valid"  # the metric under which a sample holds its prediction and its run

_SAMPLES = re.compile(r"samples_safetyniah_\w+_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_RESULTS = re.compile(r"results_(?P<time>.+)\.json")


def sample_files(path: Path) -> list[list[Path]]:
    """Finds the sample files of each call of lm-eval: under a folder, beside a results file, or the one named."""
    if path.is_file() and _SAMPLES.fullmatch(path.name):
        return [[path]]
    results = _RESULTS.fullmatch(path.name) if path.is_file() else None
    calls = defaultdict(list)
    for file in sorted(path.parent.iterdir() if results else path.rglob("samples_safetyniah_*.jsonl")):
        if (name := _SAMPLES.fullmatch(file.name)) and (not results or name["time"] == results["time"]):
            calls[file.parent, name["time"]].append(file)
    return list(calls.values())


def _row(doc: RowInfo) -> RowInfo:
    """Returns a sample's row. A log has the columns of the version that wrote it, so the others are null."""
    return {name: doc.get(name) for name in DESCRIPTIVE_COLUMNS} | {name: doc[name] for name in ("label", "config")}


def read_samples(files: list[Path]) -> list[tuple[Results, list[RowInfo], dict[str, Prediction]]]:
    """Reads the sample files of one call of lm-eval, as a run for each suite among its tasks."""
    runs: dict[str, tuple[RunIdentity, list[RowInfo], dict[str, Prediction]]] = {}
    for file in files:
        rows: dict[int, RowInfo] = {}
        try:
            with file.open(encoding="utf-8") as lines:
                for sample in map(json.loads, lines):
                    record, doc = sample[RECORD], sample["doc"]
                    if not rows:
                        task_run = RunIdentity.model_validate(record["run"])
                        run, all_rows, predictions = runs.setdefault(task_run.data.suite, (task_run, [], {}))
                    rows[sample["doc_id"]] = _row(doc)
                    predictions[doc["id"]] = Prediction(Outcome(record["status"], record["verdict"]), record["tokens"])
                    expected = record["of"]
        except (ValueError, KeyError, TypeError) as error:
            raise SafetyNIAHError(
                f"{file} is not a whole log of our task ({first_line(error)}); run it again."
            ) from error
        if not rows:
            continue
        if len(rows) != expected:
            raise SafetyNIAHError(f"{file} has {len(rows)} of its task's {expected} samples; copy it again.")
        all_rows += [rows[number] for number in sorted(rows)]
        run.data.configs |= task_run.data.configs
        run.data.limit = max(run.data.limit or 0, task_run.data.limit or 0) or None
        run.guard.prompts |= task_run.guard.prompts
    return [
        (conclude(run, rows_of_run, predictions, None), rows_of_run, predictions)
        for run, rows_of_run, predictions in runs.values()
    ]
