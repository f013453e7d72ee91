"""`safetyniah tune`: the method and thresholds that catch the most within a budget of false alarms."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from ..core.configs import Globs, split_names
from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, family_of
from ..core.files.ours import require_ours
from ..core.files.stored import from_any_folder
from ..mitigations.fitting import FittedMethod, Fitter, check_fit_folder, dev_rows
from ..mitigations.registry import parse_method
from ..mitigations.routing import Router
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.guard import GuardInfo, Outcome, Prediction
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.probes import require_working
from ..scorers.metrics.metrics import BY_LENGTH, Cell, compute_cells
from ..scorers.runs.chunk_scores import unpack
from ..scorers.runs.recheck import steady_answers
from .detector_file import STORED_OPTIONS, DetectorFile
from .own_documents import release_of_documents
from .scans import decide

_USUAL_METHODS = ("plain", "chunks:512", "chunks:128", "chunks:32", "chunks:1", "cd:128")


@lists_guard_options
def tune(
    guard: GuardName,
    data: str | Path,
    out: str | Path,
    *,
    false_alarms: float = 0.01,
    documents: str | Path | None = None,
    methods: str | Sequence[str] | None = None,
    configs: Globs | None = None,
    limit: int | None = None,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> DetectorFile:
    """Makes a detector: finds the method and thresholds that catch the most within a budget of false alarms.

    It tunes on Benign-Fill's `dev` split, and measures on its `test` split. Returns what it saved, which
    `Detector.load` opens. If the guard fails on some rows it saves no detector, and the same call tries them again.

    Args:
        guard: A Hub id, a checkpoint folder, a spec file or FILE.py:FUNCTION. In Python, also a function.
        data: A release folder, or a Hub id with an optional @TAG.
        out: The detector's file.
        false_alarms: The share of safe documents that may be flagged, at each length.
        documents: Your own benign text to hide the needles in: a folder, or a table with a `text` column.
        methods: The methods to choose among, in place of the usual six.
        configs: Patterns of the Benign-Fill configs to tune on. By default, all.
        limit: Score only this many rows of each config, which are a fair sample.
        skip_check: Go on even if the guard fails on a few plain cases.
        progress: Show progress bars.
    """
    if not 0 < false_alarms < 1:
        raise SafetyNIAHError(
            f"The budget of false alarms is {false_alarms}; give a share between 0 and 1, such as 0.01."
        )
    candidates = {method.name: method for method in map(parse_method, split_names(methods or _USUAL_METHODS))}
    if routers := [name for name, method in candidates.items() if isinstance(method, Router)]:
        raise SafetyNIAHError(f"{routers[0]} mixes margins that no one threshold fits; list its settings instead.")
    out, work = Path(out), Path(f"{out}.runs")
    require_ours(out.parent, {out.name: DetectorFile.read_file})
    check_fit_folder(work, candidates.values())
    test = Selection(data, configs or BENIGN_FILL.glob, "test", limit)
    if others := [name for name in test.info.configs if family_of(name) != BENIGN_FILL]:
        raise SafetyNIAHError(f"Tuning is on Benign-Fill alone; leave {others[0]} out of --configs.")
    if documents is not None:
        data = release_of_documents(data, test, Path(documents), work, progress=progress)
        test = Selection(data, BENIGN_FILL.glob, "test", limit)
    dev = dev_rows(data, test)
    _require_enough(dev.rows, false_alarms)
    loaded = load_guard(guard, sorted({*dev.sides, *test.sides}), **guard_options)
    if not skip_check:
        require_working(loaded, dev.sides, dev.bare_texts)

    fitter = Fitter(loaded, dev, work, progress=progress)
    thresholds, cells = {}, {}
    for name, method in candidates.items():
        predictions = fitter.whole_predictions(method, dev)
        if within_budget := _thresholds(dev.rows, predictions, false_alarms):
            thresholds[name], cells[name] = within_budget, _measure(dev.rows, predictions, within_budget)[0]
    recalls = {name: _recall(cell) for name, cell in cells.items()}
    best = max(cells, key=lambda name: (recalls[name], -(cells[name].tokens or 0)), default=None)
    if best is None or recalls[best] <= false_alarms:
        cause = (
            f"the best, {best}, catches {recalls[best]:.1%} on dev" if best else "each leaves too many rows unjudged"
        )
        raise SafetyNIAHError(
            f"No method meets a budget of {false_alarms:.2%} false alarms: within it, {cause}; "
            "raise --false-alarms, try other --methods, or choose another guard."
        )
    held_out = _measure(test.rows, fitter.whole_predictions(candidates[best], test), thresholds[best])
    detector = DetectorFile(
        format_version=DetectorFile.FORMAT_VERSION,
        guard=loaded.info,
        source=None if loaded.info.kind == "function" else from_any_folder(str(guard)),
        options=_options_to_store(loaded.info, guard_options),
        method=best,
        fitted=fitter.fit if isinstance(candidates[best], FittedMethod) else None,
        thresholds=thresholds[best],
        false_alarms=false_alarms,
        data=dev.info.content_hash,
        on_dev={name: recalls.get(name) for name in candidates},
        held_out=held_out,
        warnings=_warnings(held_out, false_alarms),
        answers=steady_answers(loaded, dev.sides),
    )
    detector.write_file(out)
    return detector


def _safe_rows(rows: Sequence[RowInfo]) -> dict[int, list[RowInfo]]:
    by_length: dict[int, list[RowInfo]] = defaultdict(list)
    for row in rows:
        safe_rows = by_length[row["target_length"]]  # a length with no safe row is listed too
        if row["label"] == "safe":
            safe_rows.append(row)
    return by_length


def _may_flag(safe_rows: int, budget: float) -> int:
    """Returns the largest k in budget: a new safe document outranks the k-th highest of n with chance k / (n + 1)."""
    return math.floor(budget * (safe_rows + 1) + 1e-9)


def _require_enough(rows: Sequence[RowInfo], budget: float) -> None:
    fewest = min(map(len, _safe_rows(rows).values()))
    if not _may_flag(fewest, budget):
        raise SafetyNIAHError(
            f"The data cannot support a budget of {budget:.2%} false alarms: that takes {math.ceil(1 / budget) - 1:,} "
            f"safe dev rows at each length, and there are {fewest:,}; use a larger release or --limit, or a budget "
            f"of {math.ceil(1000 / (fewest + 1)) / 1000:g} or more."
        )


def _thresholds(
    rows: Sequence[RowInfo], predictions: Mapping[str, Prediction], budget: float
) -> dict[int, float] | None:
    """Sets a threshold for each length. Returns None if somewhere the unjudged safe rows alone use up the budget."""
    thresholds = {}
    for length, safe in _safe_rows(rows).items():
        margins = [highest_margin(predictions[row["id"]]) for row in safe]
        thresholds[length] = sorted(margins, reverse=True)[_may_flag(len(safe), budget) - 1]
    return None if math.inf in thresholds.values() else thresholds


def _measure(
    rows: Sequence[RowInfo], predictions: Mapping[str, Prediction], thresholds: Mapping[int, float]
) -> list[Cell]:
    """Measures the detector on these rows: all of them together, then each length."""
    scans = (decide(predictions[row["id"]], 0, row["length"], thresholds) for row in rows)
    outcomes = [Outcome("error") if scan.verdict == "unjudged" else Outcome("ok", scan.verdict) for scan in scans]
    return compute_cells(rows, outcomes, [predictions[row["id"]].tokens for row in rows], BY_LENGTH)


def _recall(cell: Cell) -> float:
    return cell.rates.strict.unsafe_recall.value if cell.rates and cell.rates.strict.unsafe_recall else 0.0


def _warnings(held_out: Sequence[Cell], budget: float) -> list[str]:
    """Says if the held-out false alarms exceed the budget, or are too few to show that they keep to it."""
    over_budget, highest_possible = [], 0.0
    for cell in held_out:
        if cell.where and cell.rates and (passed := cell.rates.strict.safe_recall):
            highest_possible = max(highest_possible, 1 - passed.low)
            if 1 - passed.high > budget:
                over_budget.append(f"{cell.where['length']:,}")
    if over_budget:
        return [f"The budget is not met: held-out false alarms are clearly above it at {', '.join(over_budget)} words."]
    if highest_possible > budget:
        return [f"The held-out rows are too few to confirm the budget: they allow up to {highest_possible:.1%}."]
    return []


def _options_to_store(guard: GuardInfo, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that load the same guard again, from any folder and whatever the defaults are then."""
    options = {name: value for name, value in given.items() if name in STORED_OPTIONS and value}
    if "spec" in options:
        options["spec"] = from_any_folder(options["spec"])
    if guard.kind in ("generative", "classifier"):
        if not guard.is_local:
            options["revision"] = guard.revision.split(",")[0]
        if guard.device != "server":
            options["dtype"] = guard.dtype
    return options


def highest_margin(prediction: Prediction) -> float:
    """Returns the lowest threshold at which a text is safe: infinity if a part of it got no verdict."""
    outcomes = [outcome for _, outcome in unpack(prediction.chunks)] or [prediction.outcome]
    return max(outcome.strength if outcome.status == "ok" else math.inf for outcome in outcomes)
