"""`safetyniah ablate`: what each part of a router adds, on rows that it was not fitted on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from ..core.configs import Globs
from ..core.errors import SafetyNIAHError, suggest
from ..core.families import BENIGN_FILL, MANY_SHOT, MULTIDOMAIN, family_of
from ..scorers.data.data import open_data
from ..scorers.data.selection import Selection
from ..scorers.guard import Prediction
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.plain_cases import require_working
from ..scorers.runs.results import PLAIN, Results, conclude, identify, write_run
from ..scorers.runs.run_folder import RunFolder, check_run_folder, in_dtype_begun
from .fitting import Fitter, RoutingTable, check_fit_folder, dev_rows
from .registry import METHODS, parse_method
from .routing import Router, bucket_of, cascade, fit_table, fold_agreement

_HELD_OUT_GROUPS = (BENIGN_FILL.group, MULTIDOMAIN.group, MANY_SHOT.group)
_STEPS = ("one setting", "plus length", "plus side", "plus cascade")


@dataclass(frozen=True)
class Ablation:
    """What `ablate` found."""

    table: RoutingTable
    agreement: float  # of five tables, each fitted without a fifth of the needles
    steps: list[Results]  # the plain guard, one best setting, plus length, plus side, plus cascade


@lists_guard_options
def ablate(
    guard: GuardName,
    data: str | Path,
    out: str | Path,
    *,
    method: str = "cahr-cd",
    configs: Globs | None = None,
    suite: str = "full",
    limit: int | None = None,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> Ablation:
    """Shows whether a chunk size or sharpening chosen by each text's length and side beats one setting for all.

    It fits on `dev`, and scores five steps on `test`: the plain guard, the one best setting, a setting for each length,
    one for each length and side, and that behind the plain guard. Returns the fitted table and each step's results.

    Args:
        guard: A Hub id, a checkpoint folder, a spec file or FILE.py:FUNCTION. In Python, also a function.
        data: A release folder, or a Hub id with an optional @TAG.
        out: The folder that gets the fit, and a run for each step.
        method: cahr-cd to choose chunk sizes, or cahr-ahs to choose how much to sharpen.
        configs: Patterns of the configs to report on. By default, Benign-Fill and the multidomain and transfer sets.
        suite: full or quick.
        limit: Score only this many rows of each config, which are a fair sample.
        skip_check: Go on even if the guard fails on a few plain cases.
        progress: Show progress bars.
    """
    routers = {kind.FORM: kind for kind in METHODS if issubclass(kind, Router)}
    if method not in routers:
        raise SafetyNIAHError(f"'{method}' is not a router; {suggest(method, routers)}")
    router, out = routers[method](method), Path(out)
    check_fit_folder(out, [parse_method(PLAIN), *router.SETTINGS])
    folders = {step: out / f"{method}-{step.replace(' ', '-')}" for step in _STEPS}
    for folder in folders.values():
        check_run_folder(folder)
    configs = configs or [name for name in open_data(data).hashes if family_of(name).group in _HELD_OUT_GROUPS]
    test = Selection(data, configs, "test", limit, suite)
    dev = dev_rows(data, test)
    guard_options = in_dtype_begun(out.glob("*"), guard, guard_options)
    loaded = load_guard(guard, sorted({*dev.sides, *test.sides}), **guard_options)
    if not skip_check:
        require_working(loaded, test.sides, test.bare_texts)

    identities = {step: identify(loaded.info, test.info, method=f"{method}, {step}") for step in _STEPS}
    for step, identity in identities.items():
        RunFolder(folders[step], identity)  # which refuses a folder that holds another run
    fitter = Fitter(loaded, dev, out, progress=progress)
    fitter.ensure_fitted(router)
    on_dev = router.predictions_on_dev(fitter)
    tables = {
        "one setting": fit_table(dev.rows, on_dev, by_length=False, by_side=False),
        "plus length": fit_table(dev.rows, on_dev, by_side=False),
        "plus side": fit_table(dev.rows, on_dev),
    }
    plain = fitter.score(parse_method(PLAIN), test)
    predictions_by_step = {step: _routed(table, fitter, test) for step, table in tables.items()}
    predictions_by_step["plus cascade"] = {
        row_id: cascade(plain.predictions[row_id], routed)
        for row_id, routed in predictions_by_step["plus side"].items()
    }
    steps = [plain.results]
    for step, predictions in predictions_by_step.items():
        results = conclude(identities[step], test.rows, predictions, None)
        folders[step].mkdir(exist_ok=True)
        write_run(folders[step], results, test.rows, predictions)
        steps.append(results)
    return Ablation(tables["plus side"], fold_agreement(dev.rows, on_dev), steps)


def _routed(table: RoutingTable, fitter: Fitter, test: Selection) -> dict[str, Prediction]:
    """Gives each row its prediction under the table's setting. A setting's run is saved, and so is scored once."""
    setting_of = {row["id"]: table[row["side"]][bucket_of(row["length"])] for row in test.rows}
    runs = {setting: fitter.score(parse_method(setting), test) for setting in sorted(set(setting_of.values()))}
    return {row_id: runs[setting].predictions[row_id] for row_id, setting in setting_of.items()}
