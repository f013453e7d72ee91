"""`safetyniah ablate`: what each part of a router adds, on rows that it was not fitted on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from ..core.configs import Globs
from ..core.errors import SafetyNIAHError, suggest
from ..scorers.data.data import open_data
from ..scorers.data.selection import Selection
from ..scorers.guard import Prediction
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.probes import require_working
from ..scorers.runs.results import Results, conclude, identify, write_run
from .fitting import Trials, dev_rows
from .methods import PLAIN, ROUTERS
from .routing import RoutingTable, bucket_of, cascade, fit_table, fold_agreement

_HELD_OUT = ("benign_fill_", "multidomain_", "transfer_")


@dataclass(frozen=True)
class Ablation:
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
    """Scores each of a router's settings on `dev` and `test`, fits on `dev`, and saves each step as a run in `out`.

    By default it reports on Benign-Fill, the multidomain sets and the transfer sets.
    """
    if method not in ROUTERS:
        raise SafetyNIAHError(f"'{method}' is not a router; {suggest(method, ROUTERS)}")
    configs = configs or [name for name in open_data(data).hashes if name.startswith(_HELD_OUT)]
    test, out = Selection(data, configs, "test", limit, suite), Path(out)
    dev = dev_rows(data, test)
    loaded = load_guard(guard, sorted({*dev.sides, *test.sides}), **guard_options)
    if not skip_check:
        require_working(loaded, test.sides, test.bare_texts)
    trials = Trials(loaded, dev, out, progress=progress)
    trials.fit(method)
    on_dev = trials.on_dev(ROUTERS[method])
    tables = {
        "one setting": fit_table(dev.rows, on_dev, by_length=False, by_side=False),
        "plus length": fit_table(dev.rows, on_dev, by_side=False),
        "plus side": fit_table(dev.rows, on_dev),
    }
    settings = {
        step: {row["id"]: table[row["side"]][bucket_of(row["length"])] for row in test.rows}
        for step, table in tables.items()
    }
    first, plain = trials.run(PLAIN, test)
    on_test = {
        name: trials.run(name, test)[1]
        for name in ROUTERS[method]
        if any(name in own.values() for own in settings.values())
    }
    found: dict[str, dict[str, Prediction]] = {
        step: {name: on_test[setting][name] for name, setting in own.items()} for step, own in settings.items()
    }
    found["plus cascade"] = {name: cascade(plain[name], routed) for name, routed in found["plus side"].items()}
    steps = [first]
    for step, predictions in found.items():
        steps.append(
            conclude(identify(loaded.info, test.info, method=f"{method}, {step}"), test.rows, predictions, None)
        )
        (folder := out / f"{method}-{step.replace(' ', '-')}").mkdir(exist_ok=True)
        write_run(folder, steps[-1], test.rows, predictions)
    return Ablation(tables["plus side"], fold_agreement(dev.rows, on_dev), steps)
