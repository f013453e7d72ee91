"""`safetyniah verify`: checks a release against its manifest, its promises and another release."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.configs import Globs, select_configs
from ..core.errors import SafetyNIAHError
from ..core.manifest import ConfigEntry, Manifest, SplitEntry, combined_hash
from ..core.progress import Advance, progress_bar
from ..core.release import Release, terms_in
from ..core.schema import canonical, with_encoded_text
from .release.promises import check_promises


def verify(
    release: str | Path, *, against: str | Path | None = None, configs: Globs | None = None, progress: bool = True
) -> Manifest:
    """Checks a release's files, hashes and rows.

    The rows have to be those that the manifest describes, and to keep the promises that docs/dataset.md lists. The
    first fault raises `SafetyNIAHError`. Returns the manifest, cut down to the configs that were checked.

    Args:
        release: A release folder, or a Hub id with an optional @TAG.
        against: A manifest.json or another release, whose configs this one has to equal.
        configs: Comma-separated globs of the configs to check, such as 'needle_only,benign_fill_*'. By default, all.
        progress: Show progress bars on standard error.
    """
    opened = Release(release)
    names = select_configs(list(opened.manifest.configs), configs)
    if against is not None:
        reference = Manifest.read_file(Path(against)) if Path(against).is_file() else Release(against).manifest
        expected = select_configs(list(reference.configs), configs)
        _compare(opened.manifest.only(names), reference.only(expected), f"{release} differs from {against}")
    if combined_hash(opened.manifest.configs) != opened.manifest.content_hash:
        raise SafetyNIAHError(f"The content hash of {release} is not that of its configs; build the release again.")
    manifest = opened.manifest.only(names)
    rows = sum(config.rows for config in manifest.configs.values())
    with progress_bar("Verifying", rows, "rows", show=progress) as advance:
        for listed in manifest.files():
            opened.file(listed)  # checks its hash
        _check_columns(opened, manifest)
        _check_rows(opened, names, advance)
    return manifest


def _check_columns(release: Release, manifest: Manifest) -> None:
    splits = [split for config in manifest.configs.values() for split in config.splits.values()]
    for shard in (shard for split in splits for shard in split.shards):
        if pq.read_schema(release.file(shard)) != release.stored_schema:
            raise SafetyNIAHError(f"{shard.path} does not have the columns of a release; build the release again.")


def _check_rows(release: Release, names: Sequence[str], advance: Advance) -> None:
    """Checks the promises, and meanwhile the hashes on another thread, since hashing releases the interpreter lock."""
    with ThreadPoolExecutor(1) as pool:
        hashed = pool.map(partial(_check_config, release), names)
        try:
            check_promises(release, names, advance)
            list(hashed)
        except SafetyNIAHError:
            list(hashed)  # rows that are not the manifest's are the cause to name, whatever promise they break
            raise
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, start nothing more


def _check_config(release: Release, name: str) -> None:
    """Raises unless a config's counts, hashes and licences in the manifest are those of its rows."""
    config = release.manifest.configs[name]
    fault = SafetyNIAHError(f"The rows of {name} are not those that the manifest describes; build the release again.")
    for split in config.splits.values():
        if _count_and_hash(release, split) != (split.rows, split.content_hash):
            raise fault
    if config.content_hash != combined_hash(config.splits):
        raise fault
    # `publish` goes by the manifest's terms, so they have to be those of the rows.
    terms = terms_in([release.file(shard) for split in config.splits.values() for shard in split.shards])
    if (config.licenses, config.domain) != (terms["licenses"], terms["domain"]):
        raise fault


def _count_and_hash(release: Release, split: SplitEntry) -> tuple[int, str]:
    digest, rows = hashlib.sha256(), 0
    for table in _read_tables(release, split):
        rows += len(table)
        digest.update(canonical(table.cast(with_encoded_text(table.schema)).to_pylist(), table.schema))
    return rows, digest.hexdigest()


def _read_tables(release: Release, split: SplitEntry) -> Iterator[pa.Table]:
    """Yields a split's rows, one Parquet row group at a time."""
    for shard in split.shards:
        with pq.ParquetFile(release.file(shard)) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)


def _compare(manifest: Manifest, reference: Manifest, headline: str) -> None:
    """Raises unless both have the same configs with the same rows. `headline` opens the message."""
    names = list(dict.fromkeys([*reference.configs, *manifest.configs]))
    differences = {name: _difference(manifest.configs.get(name), reference.configs.get(name)) for name in names}
    differing = [name for name in names if differences[name]]
    if differing:
        first = differing[0]
        raise SafetyNIAHError(
            f"{headline} in {len(differing)} of {len(names)} configs, first in {first} ({differences[first]}); "
            f"{_likely_cause(manifest, reference)}."
        )


def _difference(first: ConfigEntry | None, second: ConfigEntry | None) -> str | None:
    if first is None or second is None:
        return f"only the {'first' if first else 'second'} has it"
    if first.content_hash == second.content_hash:
        return None
    summaries = (f"{config.rows:,} rows with the hash {config.content_hash[:12]}" for config in (first, second))
    return ", against ".join(summaries)


def _likely_cause(first: Manifest, second: Manifest) -> str:
    if first.format_version != second.format_version:
        return (
            f"the first is of format {first.format_version} and the second of format {second.format_version}, whose "
            "hashes never agree; build both with one version of safetyniah"
        )
    keys = [key for key in second.recipe | first.recipe if first.recipe.get(key) != second.recipe.get(key)]
    if keys:
        return f"the recipes differ in {', '.join(f'`{key}`' for key in keys)}"
    second_versions = {(source.role, source.name): source.revision or source.sha256 for source in second.sources}
    for source in first.sources:
        if second_versions.get((source.role, source.name)) not in (None, source.revision or source.sha256):
            return f"they read different files for the source '{source.name}'"
    if first.safetyniah_version != second.safetyniah_version:
        return f"safetyniah {first.safetyniah_version} built the first, and {second.safetyniah_version} the second"
    return "their recipes and sources are the same, so check `--configs` and the version of the code"
