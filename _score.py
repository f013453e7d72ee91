"""`safetyniah score`."""

import logging
from pathlib import Path
from typing import Unpack

from .core.configs import Globs
from .core.errors import SafetyNIAHError
from .mitigations.fitting import Fit, FittedMethod, Fitter, check_fit_folder, dev_rows
from .mitigations.method import Learnt, Method
from .mitigations.registry import parse_method
from .scorers.data.selection import Selection
from .scorers.guard import Guard
from .scorers.guards.loading import GuardName
from .scorers.guards.options import GuardOptions, lists_guard_options
from .scorers.guards.plain_cases import require_working
from .scorers.runs.distributed import is_first_process
from .scorers.runs.results import Results
from .scorers.runs.run_folder import check_run_folder, in_dtype_begun, runs_in
from .scorers.runs.scoring import describe_failures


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
    name: str | None = None,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> Results:
    """Scores a guard on a release, and saves the run. Asked again, it resumes where it stopped.

    Returns the run's metrics, which `Results.read(out)` gives too. A row on which the guard failed has the status
    `error`, and is tried again by the same call. While there are any, a warning is logged and the command exits with 1.

    Args:
        guard: A Hub id, a checkpoint folder, a spec file or FILE.py:FUNCTION. In Python, also a function of the prompt
            and the response.
        data: A release folder, or a Hub id with an optional @TAG.
        out: The run folder. If it holds a run of other configs, these are added to it.
        configs: Patterns of the configs to score, such as 'needle_only,benign_fill_*'. By default, all.
        split: dev or test.
        suite: full, or quick for a twentieth of the cost.
        limit: Score only this many rows of each config, which are a fair sample.
        method: How the guard reads long text: plain, chunks:WORDS[:OVERLAP], cd:WORDS, ahs[:TAU[:HEADS]], cahr-cd,
            cahr-ahs, probe[:LAYERS] or probe-guard[:LAYERS]. The last five are first fitted on dev.
        fitted: The fitted.json of an earlier run, to use in place of fitting on dev.
        name: What reports call the run. By default, its guard and method.
        skip_check: Go on even if the guard fails on a few plain cases.
        progress: Show progress bars.
    """
    chosen, out = parse_method(method), Path(out)
    if fitted is not None and not isinstance(chosen, FittedMethod):
        raise SafetyNIAHError(f"--fitted does not apply to the method {chosen.name}; leave it out.")
    is_fitted_here = isinstance(chosen, FittedMethod) and fitted is None
    settings = chosen.SETTINGS if isinstance(chosen, FittedMethod) and is_fitted_here else []
    check_run_folder(out)
    if is_fitted_here:
        check_fit_folder(out / "fit", settings)
    selection = Selection(data, configs, split, limit, suite)
    scored = _configs_scored(out, selection)
    if settings and scored and selection.info.configs.keys() - scored:
        raise SafetyNIAHError(f"{chosen.name} is fitted at the lengths of its run; choose another folder than {out}.")
    if scored - selection.info.configs.keys():
        selection = Selection(data, [*scored, *selection.info.configs], split, limit, suite)
    guard_options = in_dtype_begun([out, *out.glob("fit/*")], guard, guard_options)
    dev = dev_rows(data, selection) if is_fitted_here else None
    loaded = chosen.load(guard, sorted({*selection.sides, *(dev.sides if dev else ())}), **guard_options)
    learnt = None if fitted is None else _learnt_earlier(Path(fitted), chosen, loaded, selection)
    if chosen.ASKS_THE_GUARD and not skip_check:
        require_working(loaded, selection.sides, selection.bare_texts)
    if dev:
        run = Fitter(loaded, dev, out / "fit", progress=progress).score(chosen, selection, out)
    else:
        run = chosen.score(loaded, selection, out, learnt, progress=progress)
    if name and is_first_process():
        run.results.name = name
        run.results.write(out)
    if failures := describe_failures(run.results):
        logging.getLogger("safetyniah.failed_rows").warning(failures)
    return run.results


def _configs_scored(out: Path, selection: Selection) -> set[str]:
    """Returns the configs of the same release that a run in the folder has scored, or begun."""
    earlier = [run.data for run in runs_in(out) if run.data.content_hash == selection.info.content_hash]
    return {config for rows in earlier for config in rows.configs}


def _learnt_earlier(file: Path, method: Method, guard: Guard, selection: Selection) -> Learnt:
    fit = Fit.read_file(file)
    fit.require_guard(guard.info, file)
    fit.require_unseen(selection, file)
    if isinstance(method, FittedMethod) and (learnt := method.learnt_from(fit)):
        method.require_fitted_for(guard, fit, file.parent, selection.info.path)
        return fit.in_a_run(learnt)
    raise SafetyNIAHError(f"The file under --fitted has no fit for {method.name}; leave it out to fit one.")
