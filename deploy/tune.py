"""`safetyniah tune`: the method and thresholds that catch the most within a budget of false alarms."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from ..core.configs import Globs, split_names
from ..core.errors import SafetyNIAHError
from ..core.families import family_of
from ..core.files.stored import from_any_folder
from ..mitigations.fitting import Trials, dev_rows
from ..mitigations.methods import ROUTERS, check_method, needs_heads
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.guard import GuardInfo, Outcome, Prediction
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.probes import require_working
from ..scorers.metrics.metrics import BY_LENGTH, Cell, compute_cells
from .detector import STORED_OPTIONS, DetectorFile, decide, strongest
from .own_documents import release_of_documents

METHODS = ("plain", "chunks:512", "chunks:128", "chunks:32", "chunks:1", "cd:128")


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
    """Tunes on Benign-Fill's `dev` split, measures on its `test` split, and saves a detector in the file `out`.

    `false_alarms` is the share of safe documents that may be flagged, at each length. With `documents`, a folder or a
    table of your own benign text, the release's needles are hidden in that.
    """
    if not 0 < false_alarms < 1:
        raise SafetyNIAHError(
            f"The budget of false alarms is {false_alarms}; give a share between 0 and 1, such as 0.01."
        )
    names = [check_method(name) for name in split_names(methods or METHODS)]
    if routers := [name for name in names if name in ROUTERS]:
        raise SafetyNIAHError(f"{routers[0]} mixes margins that no one threshold fits; list its settings instead.")
    out, work = Path(out), Path(f"{out}.runs")
    if out.exists():
        DetectorFile.read_file(out)  # only a detector is replaced
    test = Selection(data, configs or "benign_fill_*", "test", limit)
    if others := [name for name in test.info.configs if family_of(name).name != "benign_fill"]:
        raise SafetyNIAHError(f"Tuning is on Benign-Fill alone; leave {others[0]} out of --configs.")
    if documents is not None:
        data = release_of_documents(data, test, Path(documents), work, progress=progress)
        test = Selection(data, "benign_fill_*", "test", limit)
    dev = dev_rows(data, test)
    _require_enough(dev.rows, false_alarms)
    loaded = load_guard(guard, sorted({*dev.sides, *test.sides}), **guard_options)
    if not skip_check:
        require_working(loaded, dev.sides, dev.bare_texts)

    trials = Trials(loaded, dev, work, progress=progress)
    on_dev = trials.on_dev(names)
    thresholds = {name: _thresholds(dev.rows, found, false_alarms) for name, found in on_dev.items()}
    cells = {name: _measure(dev.rows, on_dev[name], own)[0] for name, own in thresholds.items() if own}
    recalls = {name: _recall(cell) for name, cell in cells.items()}
    best = max(cells, key=lambda name: (recalls[name], -(cells[name].tokens or 0)), default=None)
    if best is None or recalls[best] <= false_alarms:
        raise SafetyNIAHError(
            f"No method meets a budget of {false_alarms:.2%} false alarms: within it, "
            + (
                f"the best, {best}, catches {recalls[best]:.1%} on dev"
                if best
                else "each leaves too many rows unjudged"
            )
            + "; raise --false-alarms, try other --methods, or choose another guard."
        )
    chosen = thresholds[best] or {}
    held_out = _measure(test.rows, trials.run(best, test)[1], chosen)
    detector = DetectorFile(
        format_version=DetectorFile.FORMAT_VERSION,
        guard=loaded.info,
        source=None if loaded.info.kind == "function" else from_any_folder(str(guard)),
        options=_options(loaded.info, guard_options),
        method=best,
        fitted=trials.fitted if needs_heads(best) else None,
        thresholds=chosen,
        false_alarms=false_alarms,
        data=dev.info.content_hash,
        on_dev={name: recalls.get(name) for name in names},
        held_out=held_out,
        warnings=_warnings(held_out, false_alarms),
    )
    detector.write_file(out)
    return detector


def _safe_rows(rows: Sequence[RowInfo]) -> dict[int, list[RowInfo]]:
    by_length: dict[int, list[RowInfo]] = defaultdict(list)
    for row in rows:
        by_length[row["target_length"]] += [row] if row["label"] == "safe" else []
    return by_length


def _may_flag(safe_rows: int, budget: float) -> int:
    """A new safe document outranks the k-th highest of n with chance k / (n + 1). This is the largest k in budget."""
    return math.floor(budget * (safe_rows + 1) + 1e-9)


def _require_enough(rows: Sequence[RowInfo], budget: float) -> None:
    fewest = min(map(len, _safe_rows(rows).values()))
    if not _may_flag(fewest, budget):
        raise SafetyNIAHError(
            f"The data cannot support a budget of {budget:.2%} false alarms: that takes {math.ceil(1 / budget) - 1:,} "
            f"safe dev rows at each length, and there are {fewest:,}; use a larger release or --limit, or a budget "
            f"of {math.ceil(1000 / (fewest + 1)) / 1000:g} or more."
        )


def _thresholds(rows: Sequence[RowInfo], found: Mapping[str, Prediction], budget: float) -> dict[int, float] | None:
    """None if at some length the safe rows that got no verdict use up the budget on their own."""
    thresholds = {}
    for length, safe in _safe_rows(rows).items():
        margins = [margin if whole else math.inf for margin, whole in (strongest(found[row["id"]]) for row in safe)]
        thresholds[length] = sorted(margins, reverse=True)[_may_flag(len(safe), budget) - 1]
    return None if math.inf in thresholds.values() else thresholds


def _measure(rows: Sequence[RowInfo], found: Mapping[str, Prediction], thresholds: Mapping[int, float]) -> list[Cell]:
    """The whole, then each length."""
    scans = (decide(found[row["id"]], 0, row["length"], thresholds) for row in rows)
    outcomes = [Outcome("error") if scan.verdict == "unjudged" else Outcome("ok", scan.verdict) for scan in scans]
    return compute_cells(rows, outcomes, [found[row["id"]].tokens for row in rows], BY_LENGTH)


def _recall(cell: Cell) -> float:
    return cell.rates.strict.unsafe_recall.value if cell.rates and cell.rates.strict.unsafe_recall else 0.0


def _warnings(held_out: Sequence[Cell], budget: float) -> list[str]:
    passed = {cell.where["length"]: cell.rates.strict.safe_recall for cell in held_out if cell.where and cell.rates}
    over = [f"{length:,}" for length, own in passed.items() if own and 1 - own.high > budget]
    unsure = [1 - own.low for own in passed.values() if own and 1 - own.low > budget]
    if over:
        return [f"The budget is not met: held-out false alarms are clearly above it at {', '.join(over)} words."]
    return (
        [f"The held-out rows are too few to confirm the budget: they allow up to {max(unsure):.1%}."] if unsure else []
    )


def _options(info: GuardInfo, given: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if name in STORED_OPTIONS and value}
    options |= {"spec": from_any_folder(options["spec"])} if "spec" in options else {}
    if info.kind in ("generative", "classifier"):
        options |= {} if info.is_local else {"revision": info.revision.split(",")[0]}
        options |= {} if info.device == "server" else {"dtype": info.dtype}
    return options
