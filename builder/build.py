"""`safetyniah build`."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

from ..core.configs import Globs, select_configs, split_names
from ..core.errors import SafetyNIAHError
from ..core.families import length_of
from ..core.manifest import ConfigEntry, Manifest, combined_hash
from ..core.progress import progress_bar
from ..core.release import terms_in
from ..dataset_card.card import CARD_NAME, render_card
from .inputs import Inputs
from .plan import config_names, plan_release
from .recipe.recipe_file import leave_out, open_recipe
from .release.release_folder import check_destination, staging
from .release.shards import write_split
from .release.sheets import write_credits, write_pair_sheet
from .rows import ConfigRows

_DEFAULT_WORKERS = min(os.cpu_count() or 1, 4)  # each holds a row group in memory


def build(
    recipe: str | Path,
    out: str | Path,
    *,
    seed: int | None = None,
    workers: int | None = None,
    configs: Globs | None = None,
    without: str | Sequence[str] = (),
    progress: bool = True,
) -> Manifest:
    """Builds a release in the folder `out` from a shipped recipe's name, a recipe file or a release's manifest.

    `seed` overrides the recipe's. `configs` is one or more globs, and `without` names sources of needles to leave
    out. `workers` changes no row.
    """
    if workers is not None and workers < 1:
        raise SafetyNIAHError(f"workers is {workers}; give 1 or more.")
    out, (settings, recipe_folder, released) = Path(out), open_recipe(recipe)
    if without:
        settings, released = leave_out(settings, split_names(without)), None
    if seed is not None:
        settings = settings.model_copy(update={"seed": int(seed)})
    names = select_configs(config_names(settings), released if configs is None else configs)
    check_destination(out, None if names == config_names(settings) else names)
    inputs = Inputs(recipe_folder, settings.screening, progress, unread=set(settings.exclude))
    with inputs.explaining_shortages():
        plan = plan_release(settings, inputs, names)

    with staging(out) as folder:
        entries = _write_configs(plan.configs, folder, workers or _DEFAULT_WORKERS, progress)
        for source in inputs.sources:
            if source.role == "haystack" and source.name in inputs.credits:
                source.credits = write_credits(source.name, inputs.credits[source.name], folder)
        manifest = Manifest(
            format_version=Manifest.FORMAT_VERSION,
            name=settings.name,
            notice=settings.notice,
            seed=settings.seed,
            content_hash=combined_hash(entries),
            safetyniah_version=version("safetyniah"),
            recipe=settings.model_dump(mode="json", exclude_none=True),
            sources=sorted(inputs.sources, key=lambda source: (source.role, source.name)),
            filters=dict(sorted(inputs.filters.items())),
            similarity=plan.similarity,
            configs=entries,
        )
        if plan.archive_pairs:
            write_pair_sheet(plan.archive_pairs, folder)
        (folder / CARD_NAME).write_bytes(render_card(manifest).encode())
        manifest.write(folder)
    return manifest


def _write_configs(
    configs: Mapping[str, ConfigRows], folder: Path, workers: int, progress: bool
) -> dict[str, ConfigEntry]:
    """Threads suffice: hashing and compressing, which are most of the work, release the interpreter lock."""
    with ThreadPoolExecutor(workers) as pool:
        jobs = {
            name: {split: pool.submit(write_split, rows, folder, name, split) for split, rows in configs[name].items()}
            for name in sorted(configs, key=lambda name: -(length_of(name) or 0))  # so that the workers end together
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
    for name in configs:
        written = {split: job.result() for split, job in jobs[name].items()}
        shards = [folder / shard.path for split in written.values() for shard in split.shards]
        entries[name] = ConfigEntry(content_hash=combined_hash(written), splits=written, **terms_in(shards))
    return entries
