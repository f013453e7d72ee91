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
    """For each call of lm-eval: under a folder, beside its results file, or just the one file that is named."""
    if path.is_file() and _SAMPLES.fullmatch(path.name):
        return [[path]]
    results = _RESULTS.fullmatch(path.name) if path.is_file() else None
    calls = defaultdict(list)
    for file in sorted(path.parent.iterdir() if results else path.rglob("samples_safetyniah_*.jsonl")):
        if (name := _SAMPLES.fullmatch(file.name)) and (not results or name["time"] == results["time"]):
            calls[file.parent, name["time"]].append(file)
    return list(calls.values())


def read_samples(files: list[Path]) -> list[tuple[Results, list[RowInfo], dict[str, Prediction]]]:
    """A run for each suite among one call's tasks."""
    runs: dict[str, tuple[RunIdentity, list[RowInfo], dict[str, Prediction]]] = {}
    for file in files:
        rows: dict[int, RowInfo] = {}
        try:
            with file.open(encoding="utf-8") as lines:
                for sample in map(json.loads, lines):
                    record, doc = sample[RECORD], sample["doc"]
                    if not rows:
                        own = RunIdentity.model_validate(record["run"])
                        run, all_rows, found = runs.setdefault(own.data.suite, (own, [], {}))
                    rows[sample["doc_id"]] = {name: doc[name] for name in (*DESCRIPTIVE_COLUMNS, "config")}
                    found[doc["id"]] = Prediction(Outcome(record["status"], record["verdict"]), record["tokens"])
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
        run.data.configs |= own.data.configs
        run.data.limit = max(run.data.limit or 0, own.data.limit or 0) or None
        run.guard.prompts |= own.guard.prompts
    return [(conclude(run, rows_of_run, found, None), rows_of_run, found) for run, rows_of_run, found in runs.values()]
