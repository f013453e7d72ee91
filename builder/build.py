"""`safetyniah build`: plans a recipe's rows, and writes them as a release."""

import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.metadata import version
from pathlib import Path

from ..core.configs import Globs, select_configs, split_names
from ..core.errors import SafetyNIAHError
from ..core.families import length_of
from ..core.files.stored import Paths, listed
from ..core.manifest import ConfigEntry, Manifest, SourceEntry, combined_hash
from ..core.progress import progress_bar
from ..core.release import terms_in
from ..dataset_card.card import CARD_NAME, render_card
from .inputs import Inputs
from .ledger import Ledger
from .plan import config_names, plan_release
from .recipe.local_files import note_places
from .recipe.recipe_file import open_recipe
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
    files: Paths = (),
    progress: bool = True,
) -> Manifest:
    """Builds a release from a recipe.

    A release is a folder of Parquet shards with a manifest and a dataset card. The same recipe, sources and seed give
    the same rows. Bad input raises `SafetyNIAHError` before anything is written, and an earlier release in the folder
    stays whole until the new one is. Returns the manifest, which has each config's rows and hash, and what the filters
    dropped.

    Building from a manifest logs a warning if the rows come out otherwise than it says, as they may in another version.

    Args:
        recipe: `open`, `paper` or `demo`; a YAML file; or the manifest.json of a release, to build it again.
        out: The release folder.
        seed: Overrides the recipe's seed.
        workers: How many threads write, by default one for each core up to 4. It changes no row.
        configs: Comma-separated globs of the configs to build, such as 'needle_only,benign_fill_*'. By default, all.
        without: Comma-separated sources of needles to leave out.
        files: A folder that holds the local files that a manifest names, if they have moved or are on another machine.
        progress: Show progress bars on standard error.
    """
    if workers is not None and workers < 1:
        raise SafetyNIAHError(f"workers is {workers}; give 1 or more.")
    out = Path(out)
    folders = [Path(folder) for folder in listed(files)]
    settings, recipe_folder, original = open_recipe(recipe, without=split_names(without), files=folders)
    if without:
        original = None  # other rows are asked for, and a config may have gone with its source
    released_configs = list(original.configs) if original else None
    if seed is not None:
        settings = settings.model_copy(update={"seed": int(seed)})
    all_names = config_names(settings)
    names = select_configs(all_names, released_configs if configs is None else configs)
    check_destination(out, only_configs=None if names == all_names else names)
    inputs = Inputs(recipe_folder, screener=settings.screening, exclude=settings.exclude, progress=progress)
    plan = plan_release(settings, inputs, names)

    with staging(out) as folder:
        entries = _write_configs(plan.configs, folder, workers or _DEFAULT_WORKERS, progress)
        difference = _difference(original, entries) if original and original.seed == settings.seed else None
        if difference and original and _holds(out, original):
            raise SafetyNIAHError(f"{difference} The release in {out} is left as it was; build into another folder.")
        sources = _write_credits(inputs.ledger, folder)
        manifest = Manifest(
            format_version=Manifest.FORMAT_VERSION,
            name=settings.name,
            notice=settings.notice,
            seed=settings.seed,
            content_hash=combined_hash(entries),
            safetyniah_version=version("safetyniah"),
            recipe=settings.model_dump(mode="json", exclude_none=True),
            sources=sources,
            filters=inputs.ledger.counts(),
            similarity=list(plan.similarity),
            configs=entries,
        )
        if plan.archive_pairs:
            write_pair_sheet(plan.archive_pairs, folder)
        (folder / CARD_NAME).write_bytes(render_card(manifest).encode())
        manifest.write(folder)
    note_places(settings, recipe_folder, manifest.sources)
    if difference:
        logging.getLogger(__name__).warning("%s Results on the two releases cannot be compared.", difference)
    return manifest


def _difference(original: Manifest, entries: Mapping[str, ConfigEntry]) -> str | None:
    """Says which configs have come out with other rows than the manifest that they were built from, if any."""
    shared = [name for name in entries if name in original.configs]
    changed = [name for name in shared if entries[name].content_hash != original.configs[name].content_hash]
    if not changed:
        return None
    return (
        f"These are not the rows of release {original.content_hash[:12]}: {len(changed)} of {len(shared)} configs "
        f"differ, such as {changed[0]}. Safetyniah {original.safetyniah_version} built that one in format "
        f"{original.format_version}, and this is {version('safetyniah')} with format {Manifest.FORMAT_VERSION}; "
        "only the version that built it gives its rows."
    )


def _holds(out: Path, release: Manifest) -> bool:
    return (out / Manifest.FILE_NAME).exists() and Manifest.read(out).content_hash == release.content_hash


def _write_credits(ledger: Ledger, folder: Path) -> list[SourceEntry]:
    """Writes each haystack's sheet of origins, and returns the manifest's sources with those sheets listed."""
    sources = []
    for source in ledger.sources():
        if source.role == "haystack" and (origins := ledger.origins(source.name)):
            source = source.model_copy(update={"credits": write_credits(source.name, origins, folder)})
        sources.append(source)
    return sources


def _write_configs(
    configs: Mapping[str, ConfigRows], folder: Path, workers: int, progress: bool
) -> dict[str, ConfigEntry]:
    """Writes every split's shards, and returns the manifest's entry for each config.

    Threads suffice: hashing and compressing, which are most of the work, release the interpreter lock.
    """
    with ThreadPoolExecutor(workers) as pool:
        jobs = {}
        for name in sorted(configs, key=lambda name: -(length_of(name) or 0)):  # longest first: workers end together
            splits = configs[name]
            jobs[name] = {split: pool.submit(write_split, rows, folder, name, split) for split, rows in splits.items()}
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
