"""`safetyniah build`."""

import hashlib
import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

from ..core.configs import Globs, select_configs
from ..core.errors import SafetyNIAHError
from ..core.manifest import ConfigEntry, Manifest, SplitEntry
from ..core.progress import progress_bar
from ..core.schema import Split
from ..dataset_card.card import write_card
from .inputs import Inputs
from .pair_sheet import write_pair_sheet
from .plan import config_names, plan_release
from .recipe_file import find_recipe, load_recipe
from .release_folder import check_destination, staging
from .rows import ConfigRows
from .shards import write_split

_DEFAULT_WORKERS = min(os.cpu_count() or 1, 4)  # each holds a row group in memory


def build(
    recipe: str | Path,
    out: str | Path,
    *,
    seed: int | None = None,
    workers: int | None = None,
    configs: Globs | None = None,
    progress: bool = True,
) -> Manifest:
    """Builds a release in the folder `out` from a shipped recipe's name or a recipe file.

    `seed` overrides the recipe's. `configs` is one or more globs. `workers` changes no row.
    """
    if workers is not None and workers < 1:
        raise SafetyNIAHError(f"workers is {workers}; give 1 or more.")
    out, path = Path(out), find_recipe(recipe)
    settings = load_recipe(path)
    if seed is not None:
        settings = settings.model_copy(update={"seed": int(seed)})
    names = select_configs(config_names(settings), configs)
    check_destination(out, None if configs is None else names)
    inputs = Inputs(path.parent)
    plan = plan_release(settings, inputs, names)

    with staging(out) as folder:
        entries = _write_configs(plan.configs, folder, workers or _DEFAULT_WORKERS, progress)
        manifest = Manifest(
            format_version=Manifest.FORMAT_VERSION,
            name=settings.name,
            notice=settings.notice,
            seed=settings.seed,
            content_hash=_combined_hash(entries),
            safetyniah_version=version("safetyniah"),
            recipe=settings.model_dump(mode="json", exclude_none=True),
            sources=sorted(inputs.sources, key=lambda source: (source.role, source.name)),
            filters=dict(sorted(inputs.filters.items())),
            similarity=plan.similarity,
            configs=entries,
        )
        if plan.archive_pairs:
            write_pair_sheet(plan.archive_pairs, folder)
        write_card(manifest, folder)
        manifest.write(folder)
    return manifest


def _write_configs(
    configs: Mapping[str, ConfigRows], folder: Path, workers: int, progress: bool
) -> dict[str, ConfigEntry]:
    """Threads suffice: hashing and compressing, which are most of the work, release the interpreter lock."""
    with ThreadPoolExecutor(workers) as pool:
        jobs = {
            name: {split: pool.submit(write_split, rows, folder, name, split) for split, rows in splits.items()}
            for name, splits in configs.items()
        }
        every_job = [job for splits in jobs.values() for job in splits.values()]
        try:
            with progress_bar("Writing", len(every_job), "splits", show=progress) as advance:
                for job in as_completed(every_job):
                    job.result()
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)  # after a failure or Ctrl-C, start nothing more
    entries = {}
    for name, splits in jobs.items():
        written = {split: job.result() for split, job in splits.items()}
        entries[name] = ConfigEntry(content_hash=_combined_hash(written), splits=written)
    return entries


def _combined_hash(parts: Mapping[str, ConfigEntry] | Mapping[Split, SplitEntry]) -> str:
    hashes = {name: part.content_hash for name, part in parts.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()
