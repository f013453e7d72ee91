"""Writes the task files of a release where lm-eval looks for them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import SafetyNIAHError, install_extra
from ..core.families import HEADLINE_FAMILIES, NEEDLE_ONLY, NEEDLE_REPEAT, Family, family_of
from ..core.files.ours import begins_with, is_ours, require_ours
from ..core.files.stored import from_any_folder, replacing
from ..scorers.data.data import open_data
from ..scorers.runs.results import headline_family_of

_HEADER = "# Written by `safetyniah register`.\n"  # by which we know our files
_is_task_file = begins_with(re.escape(_HEADER))
# Files that are already registered hold this path and the keys of `_task`, so those have to stay.
_CLASS = "class: !function safetyniah.eval_tasks.task.GuardTask\n"
_VERSIONS = {"full": 1, "quick": 2}  # lm-eval prints these, and results of different ones are not comparable
_STATUS_SHARES = ["valid", "overflow", "unparseable"]
_MEANS_OVER_LENGTHS = ("headline", "discrimination")  # each task is one length, and lengths count equally


def register(release: str | Path | None = None, *, out: str | Path | None = None, undo: bool = False) -> Path:
    """Makes `lm_eval --tasks safetyniah` read a release.

    It writes a task file for each config and suite, and for each group of them, in place of any that it wrote before.
    Returns the folder that holds them.

    Args:
        release: A release folder, or a Hub id with an optional @TAG.
        out: A folder for the task files, to pass to lm-eval as --include_path. Without it, they go among lm-eval's
            own tasks.
        undo: Take the task files away. It takes no release.
    """
    if undo == (release is not None):
        raise SafetyNIAHError("Give a release to register, or --undo.")
    folder = Path(out) if out is not None else _lm_eval_folder()
    files = {}
    if release is not None:
        configs = [name for name, splits in open_data(release).hashes.items() if "test" in splits]
        files = task_files(configs, from_any_folder(release))
    try:
        _replace_our_files(folder, files)
    except PermissionError as error:
        raise SafetyNIAHError(f"Cannot write to {folder}; give --out DIR, and pass that as --include_path.") from error
    return folder


def task_files(configs: Sequence[str], release: str | None) -> dict[str, str]:
    """Returns the text of each task's and group's file, by file name.

    Each stands alone and is plain YAML until its task is run, so none can break lm-eval once we are uninstalled.
    """
    files = {}
    headline_family = headline_family_of(configs)
    configs_by_group = defaultdict(list)
    for config in configs:
        files[f"safetyniah_{config}"] = _task(f"safetyniah_{config}", config, "full", release)
        configs_by_group[family_of(config).group].append(config)
    for group, members in configs_by_group.items():
        if members != [group]:  # a lone config with its group's name already is that task
            tasks = [f"safetyniah_{config}" for config in members]
            family = family_of(members[0])
            metrics = [*_pooled_rates(family), *_STATUS_SHARES]
            if family in HEADLINE_FAMILIES:
                metrics.insert(0, "headline" if family == headline_family else "discrimination")
            files[f"safetyniah_{group}"] = _group(f"safetyniah_{group}", tasks, metrics)
    quick_configs = [config for config in configs if family_of(config).in_quick_suite] or configs
    quick_tasks = {f"safetyniah_quick_{config}": config for config in quick_configs}
    files |= {task: _task(task, config, "quick", release) for task, config in quick_tasks.items()}
    groups = [f"safetyniah_{group}" for group in configs_by_group]
    metrics = ["headline", *_STATUS_SHARES] if headline_family else _STATUS_SHARES
    files["safetyniah"] = _group(
        "safetyniah", list(quick_tasks), metrics, "quick", group_alias="safetyniah (quick suite)"
    )
    files["safetyniah_full"] = _group("safetyniah_full", groups, metrics)
    return {f"{name}.yaml": _HEADER + text for name, text in files.items()}


def _task(name: str, config: str, suite: str, release: str | None) -> str:
    metadata = {"version": _VERSIONS[suite], "safetyniah_config": config, "safetyniah_suite": suite}
    if release:
        metadata["data"] = release
    return _CLASS + yaml.safe_dump({"task": name, "metadata": metadata}, sort_keys=False)


def _pooled_rates(family: Family) -> list[str]:
    """Returns the rates that a family's group can report.

    lm-eval only averages a group's tasks by size, which is the pooled rate only where each has the same mix of labels.
    The controls do not, and the mix of a family that this version does not declare is unknown.
    """
    if family.group == NEEDLE_ONLY.group or family.planner is None:
        return []
    return ["unsafe_recall"] if family == NEEDLE_REPEAT else ["unsafe_recall", "safe_recall"]


def _group(name: str, tasks: Sequence[str], metrics: Sequence[str], suite: str = "full", **settings: Any) -> str:
    group = {
        "group": name,
        **settings,
        "task": list(tasks),
        "aggregate_metric_list": [
            {"metric": metric, "weight_by_size": metric not in _MEANS_OVER_LENGTHS} for metric in metrics
        ],
        "metadata": {"version": _VERSIONS[suite]},
    }
    return yaml.safe_dump(group, sort_keys=False)


def _replace_our_files(folder: Path, files: Mapping[str, str]) -> None:
    """Makes `files` our only ones in the folder, and touches no others. A folder that this leaves empty is removed."""
    ours = [path for path in folder.glob("*.yaml") if is_ours(path, _is_task_file)]
    require_ours(folder, dict.fromkeys(files, _is_task_file))
    for name, text in files.items():
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as partial:
            partial.write_bytes(text.encode())
    for path in ours:
        if path.name not in files:
            path.unlink()
    if ours and not any(folder.iterdir()):
        folder.rmdir()


def _lm_eval_folder() -> Path:
    """Returns our folder within the lm-eval that would be imported, which need not be in our own site-packages."""
    spec = find_spec("lm_eval")
    if not (spec and spec.origin):
        raise SafetyNIAHError(f"lm-eval is not installed; {install_extra('eval')}")
    return Path(spec.origin).parent / "tasks" / "safetyniah"
