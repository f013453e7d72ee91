"""`safetyniah score`."""

from pathlib import Path
from typing import Unpack

from .core.configs import Globs
from .core.errors import SafetyNIAHError
from .mitigations.fitting import Trials, dev_rows
from .mitigations.methods import ROUTERS, Fitted, check_method, needs_heads
from .scorers.data.selection import Selection
from .scorers.guards.loading import GuardName, load_guard
from .scorers.guards.options import GuardOptions, lists_guard_options
from .scorers.guards.probes import require_working
from .scorers.runs.results import Results


@lists_guard_options
def score(
    guard: GuardName,
    data: str | Path,
    out: str | Path,
    *,
    configs: Globs | None = None,
    split: str = "test",
    suite: str = "full",
    limit: int | None = None,
    method: str = "plain",
    fitted: str | Path | None = None,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> Results:
    """Scores a guard on a release (a folder or a Hub id), and saves the run in `out`. The same call resumes it.

    `guard` is a Hub id, a checkpoint folder, a spec file or a function of the prompt and the response. `configs` is one
    or more globs, and `limit` counts rows per config. A `method` that needs fitting is fitted on `dev` first, unless
    `fitted` names the fitted.json of an earlier run.
    """
    method, out = check_method(method), Path(out)
    needs_fit = needs_heads(method) or method in ROUTERS
    if fitted is not None and not needs_fit:
        raise SafetyNIAHError(f"--fitted does not apply to the method {method}; leave it out.")
    selection = Selection(data, configs, split, limit, suite)
    dev = dev_rows(data, selection) if needs_fit and fitted is None else None
    loaded = load_guard(guard, sorted({*selection.sides, *(dev.sides if dev else ())}), **guard_options)
    trials = Trials(loaded, dev, out / "fit", progress=progress)
    if fitted is not None:
        trials.adopt(Fitted.read_file(Path(fitted)), Path(fitted))
    if not skip_check:
        require_working(loaded, selection.sides, selection.bare_texts)
    return trials.run(method, selection, out)[0]
