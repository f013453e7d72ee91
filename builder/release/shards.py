"""Writing one split of one config as Parquet shards, and hashing its rows on the way."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.files.stored import file_sha256
from ...core.manifest import ListedFile, SplitEntry
from ...core.schema import DESCRIPTIVE_COLUMNS, ROW_SCHEMA, STORED_SCHEMAS, Split, canonical, with_encoded_text
from ..rows import EncodedRow

ROW_GROUP_BYTES = 16 * 2**20  # of text; it bounds memory here and in every reader
ROW_GROUPS_PER_SHARD = 16


def write_split(rows: Iterable[EncodedRow], folder: Path, config: str, split: Split) -> SplitEntry:
    """Writes the rows under the release's `folder`, and returns the manifest's entry for them."""
    digest, total = hashlib.sha256(), 0
    directory = folder / "data" / config
    directory.mkdir(parents=True, exist_ok=True)
    unnamed = []
    groups = _in_row_groups(rows)
    for number, first in enumerate(groups):  # each turn writes a shard, and takes its other groups from `groups` too
        path = directory / f"{split}-{number}.partial"
        unnamed.append(path)
        with pq.ParquetWriter(
            path,
            ROW_SCHEMA,
            compression="zstd",
            use_dictionary=DESCRIPTIVE_COLUMNS,
            write_statistics=DESCRIPTIVE_COLUMNS,
            write_page_index=True,
        ) as writer:
            for group in chain([first], islice(groups, ROW_GROUPS_PER_SHARD - 1)):
                digest.update(canonical(group))
                writer.write_table(pa.Table.from_pylist(group, with_encoded_text(ROW_SCHEMA)).cast(ROW_SCHEMA))
                total += len(group)
    # With the content hash in its name, a new shard never overwrites other rows that a release still lists.
    content_hash = digest.hexdigest()
    paths = [
        path.replace(directory / f"{split}-{content_hash[:12]}-{number:05d}.parquet")
        for number, path in enumerate(unnamed)
    ]
    shards = [ListedFile(path=path.relative_to(folder).as_posix(), sha256=file_sha256(path)) for path in paths]
    return SplitEntry(rows=total, content_hash=content_hash, shards=shards)


def is_shard(path: Path) -> bool:
    """Says whether a Parquet file has the columns of a release, in any format."""
    return pq.read_schema(path) in STORED_SCHEMAS.values()


def _in_row_groups(rows: Iterable[EncodedRow]) -> Iterator[list[EncodedRow]]:
    """Gathers rows into lists that hold about `ROW_GROUP_BYTES` of text."""
    group: list[EncodedRow] = []
    size = 0
    for row in rows:
        group.append(row)
        size += len(row["prompt"]) + len(row["response"] or b"")
        if size >= ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
