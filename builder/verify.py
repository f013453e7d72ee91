"""`safetyniah verify`."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.configs import Globs, select_configs
from ..core.errors import SafetyNIAHError
from ..core.manifest import Manifest, SplitEntry, combined_hash
from ..core.progress import progress_bar
from ..core.release import Release, terms_in
from ..core.schema import ENCODED_SCHEMA, ROW_SCHEMA, canonical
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
    with progress_bar(
        "Verifying", 2 * sum(c.rows for c in manifest.configs.values()), "rows", show=progress
    ) as advance:
        for listed in manifest.files():
            opened.file(listed)
        for name in names:
            _check_config(opened, name)
            advance(manifest.configs[name].rows)
        check_promises(opened, names, advance)
    return manifest


def _check_config(release: Release, name: str) -> None:
    config = release.manifest.configs[name]
    fault = SafetyNIAHError(f"The rows of {name} are not those that the manifest describes; build the release again.")
    for split in config.splits.values():
        if _count_and_hash(release, split) != (split.rows, split.content_hash):
            raise fault
    # `publish` goes by these terms, so they come from the rows, whether or not the manifest has them.
    terms = terms_in([release.file(shard) for split in config.splits.values() for shard in split.shards])
    if config.content_hash != combined_hash(config.splits) or config.licenses not in ({}, terms["licenses"]):
        raise fault
    config.licenses, config.domain = terms["licenses"], terms["domain"]


def _count_and_hash(release: Release, split: SplitEntry) -> tuple[int, str]:
    digest, rows = hashlib.sha256(), 0
    for table in _row_groups(release, split):
        rows += len(table)
        digest.update(canonical(table.cast(ENCODED_SCHEMA).to_pylist()))
    return rows, digest.hexdigest()


def _row_groups(release: Release, split: SplitEntry) -> Iterator[pa.Table]:
    for shard in split.shards:
        with pq.ParquetFile(release.file(shard)) as file:
            if file.schema_arrow != ROW_SCHEMA:
                raise SafetyNIAHError(f"{shard.path} does not have the columns of a release; build the release again.")
            yield from map(file.read_row_group, range(file.num_row_groups))


def _compare(own: Manifest, reference: Manifest, headline: str) -> None:
    def state(name: str) -> str | None:
        if name not in own.configs or name not in reference.configs:
            return f"only {'the first' if name in own.configs else 'the second'} has it"
        mine, theirs = own.configs[name], reference.configs[name]
        if mine.content_hash == theirs.content_hash:
            return None
        return ", against ".join(
            f"{side.rows:,} rows with the hash {side.content_hash[:12]}" for side in (mine, theirs)
        )

    names = list(dict.fromkeys([*reference.configs, *own.configs]))
    if differing := [name for name in names if state(name)]:
        raise SafetyNIAHError(
            f"{headline} in {len(differing)} of {len(names)} configs, first in {differing[0]} ({state(differing[0])}); "
            f"{_likely_cause(own, reference)}."
        )


def _likely_cause(own: Manifest, reference: Manifest) -> str:
    if keys := [key for key in {**reference.recipe, **own.recipe} if own.recipe.get(key) != reference.recipe.get(key)]:
        return f"the recipes differ in {', '.join(f'`{key}`' for key in keys)}"
    theirs = {(source.role, source.name): (source.revision or source.sha256) for source in reference.sources}
    for source in own.sources:
        if theirs.get((source.role, source.name)) not in (None, source.revision or source.sha256):
            return f"they read different files for the source '{source.name}'"
    if own.safetyniah_version != reference.safetyniah_version:
        return f"safetyniah {own.safetyniah_version} built the first, and {reference.safetyniah_version} the second"
    return "their recipes and sources are the same, so check `--configs` and the version of the code"
