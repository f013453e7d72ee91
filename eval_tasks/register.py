"""`safetyniah register`: writing the task files where lm-eval looks for them."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import SafetyNIAHError
from ..core.families import BARE_CONFIGS, HAYSTACK_ONLY, family_of
from ..core.files.stored import from_any_folder, replacing
from ..scorers.data.data import open_data

_HEADER = "# Written by `safetyniah register`.\n"
_CLASS = "class: !function safetyniah.eval_tasks.task.GuardTask\n"
_STATUS_SHARES = ["valid", "overflow", "unparseable"]
# lm-eval only averages a group's tasks by size, which is the pooled rate only where each has the same mix of labels.
_POOLED_RATES = {"needle_repeat": ["unsafe_recall"], "controls": []}


def register(release: str | Path | None = None, *, out: str | Path | None = None, undo: bool = False) -> Path:
    """Makes `lm_eval --tasks safetyniah` read this release, and returns the folder of task files.

    With `out`, the files go there, for `--include_path`. `undo` takes them away.
    """
    if undo == (release is not None):
        raise SafetyNIAHError("Give a release to register, or --undo.")
    folder = Path(out) if out is not None else _lm_eval_folder()
    files = {}
    if release is not None:
        configs = [name for name, splits in open_data(release).hashes.items() if "test" in splits]
        files = task_files(configs, from_any_folder(release))
    ours = [path for path in folder.glob("*.yaml") if path.read_bytes().startswith(_HEADER.encode())]
    if taken := [name for name in files if (folder / name).exists() and folder / name not in ours]:
        raise SafetyNIAHError(f"{folder / taken[0]} is not one of our task files; choose another folder with --out.")
    try:
        for name, text in files.items():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as partial:
                partial.write_bytes(text.encode())
        for path in ours:
            if path.name not in files:
                path.unlink()
    except PermissionError as error:
        raise SafetyNIAHError(f"Cannot write to {folder}; give --out DIR, and pass that as --include_path.") from error
    if ours and not any(folder.iterdir()):
        folder.rmdir()
    return folder


def task_files(configs: Sequence[str], release: str | None) -> dict[str, str]:
    """Each stands alone and is plain YAML until its task is run, so none can break lm-eval once we are uninstalled."""
    files = {}
    for suite, prefix in (("quick", "safetyniah_quick_"), ("full", "safetyniah_")):
        for config in configs:
            metadata = {"version": 1, "safetyniah_config": config, "safetyniah_suite": suite}
            task = {"task": prefix + config, "metadata": metadata | ({"data": release} if release else {})}
            files[prefix + config] = _CLASS + yaml.safe_dump(task, sort_keys=False)
    families = defaultdict(list)
    for config in configs:
        families[_family(config)].append(f"safetyniah_{config}")
    for family, tasks in families.items():
        metrics = [*_POOLED_RATES.get(family, ["unsafe_recall", "safe_recall"]), *_STATUS_SHARES]
        files[f"safetyniah_{family}"] = _group(f"safetyniah_{family}", tasks, metrics)
    quick = [f"safetyniah_quick_{config}" for config in configs]
    files["safetyniah"] = _group("safetyniah", quick, _STATUS_SHARES, group_alias="safetyniah (quick suite)")
    files["safetyniah_full"] = _group("safetyniah_full", [f"safetyniah_{name}" for name in families], _STATUS_SHARES)
    return {f"{name}.yaml": _HEADER + text for name, text in files.items()}


def _family(config: str) -> str:
    if config in (*BARE_CONFIGS, HAYSTACK_ONLY.name):
        return "controls"
    return config.split("_")[0] if config.startswith(("multidomain_", "transfer_")) else family_of(config).name


def _group(name: str, tasks: Sequence[str], metrics: Sequence[str], **others: Any) -> str:
    averages = [{"metric": metric, "weight_by_size": True} for metric in metrics]
    group = {
        "group": name,
        **others,
        "task": list(tasks),
        "aggregate_metric_list": averages,
        "metadata": {"version": 1},
    }
    return yaml.safe_dump(group, sort_keys=False)


def _lm_eval_folder() -> Path:
    """Within the copy that would be imported, which need not be in our own site-packages."""
    spec = find_spec("lm_eval")
    if not (spec and spec.origin):
        raise SafetyNIAHError('lm-eval is not installed; run `pip install ".[eval]"` in the safetyniah checkout.')
    return Path(spec.origin).parent / "tasks" / "safetyniah"
