"""Sampling a corpus of Parquet shards by fetching a few row groups, and only the columns that its record names."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import HfFileSystem

from ...core.errors import SafetyNIAHError
from ...core.files.remote_files import RemoteFile
from ...core.files.stored import replacing
from ...core.progress import progress_bar
from .catalog import STEP, Source

DOCUMENTS_PER_GROUP = 1000  # neighbours in a corpus are alike, so a larger row group gives only this many,
BUDGET_BYTES = 400 * 10**6  # unless the further groups would take a source past this
_DOWNLOADS_AT_ONCE = 4
_LIST_LEVELS = ("list", "element", "item")  # Parquet's own steps in the name of a nested column


class _RowGroup(NamedTuple):
    """A row group of a remote shard, of which only the footer has been read."""

    file: RemoteFile
    number: int
    footer: pq.FileMetaData
    columns: list[str]
    rows: int
    size: int  # in bytes, of those columns


def _sample_folder(source: Source) -> Path:
    """Returns the cache folder of a corpus, which is named by all that decides what a cached row group holds."""
    identity = json.dumps([source.files, source.kind, source.needed_columns()])
    return source.remote_files()[0].own_cache / hashlib.sha256(identity.encode()).hexdigest()[:16]


def sample_path(source: Source) -> Path:
    """Returns where the finished sample of a corpus is cached."""
    return _sample_folder(source) / f"sample-{source.documents}.parquet"


def sample_documents(source: Source, *, progress: bool) -> Path:
    """Fetches the source's number of documents, unless they are cached, and returns the Parquet file of them.

    The choice does not depend on the seed, so every seed uses one download and one screening.
    """
    path, wanted = sample_path(source), source.documents or 0
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)
    groups = _choose(_spread(source), wanted)
    rows = sum(group.rows for group in groups)
    taken = min(wanted, rows)
    chosen = np.arange(taken) * rows // taken  # evenly spaced, and counted from the start of the group at hand
    parts = []
    with (
        ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool,
        progress_bar(f"Fetching {source.name}", len(groups), "row groups", show=progress) as advance,
    ):
        for group, cached in zip(groups, pool.map(lambda group: _download(source, group), groups), strict=True):
            parts.append(pq.read_table(cached).take(chosen[(chosen >= 0) & (chosen < group.rows)]))
            chosen = chosen - group.rows
            advance(1)
    with replacing(path) as partial:
        pq.write_table(pa.concat_tables(parts, promote_options="permissive"), partial, compression="zstd")
    return path


def _choose(candidates: Iterator[_RowGroup], documents: int) -> list[_RowGroup]:
    """Takes the first row groups, until they hold enough documents from enough places."""
    groups: list[_RowGroup] = []
    for group in candidates:
        groups.append(group)
        size = sum(group.size for group in groups)
        is_spread = len(groups) * DOCUMENTS_PER_GROUP >= documents or size + size / len(groups) > BUDGET_BYTES
        if is_spread and sum(group.rows for group in groups) >= documents:
            break
    return groups


def _spread(source: Source) -> Iterator[_RowGroup]:
    """Yields every row group, in an order of which any first few lie evenly over the corpus's bytes.

    Shards differ in size, so it is bytes that are spread over. A footer is read only when its shard's turn comes.
    """
    sizes = source.remote_files()[0].matches()
    if not sizes or source.expected.files not in (None, len(sizes)):
        raise SafetyNIAHError(
            f"Source '{source.name}' should have {source.expected.files} files called {source.files[0]} and has "
            f"{len(sizes)}; correct its catalog record, or give a local copy as `path` in the recipe."
        )
    files, edges = list(sizes), np.cumsum([0, *sizes.values()])
    opened: dict[int, list[_RowGroup]] = {}
    seen: set[tuple[int, int]] = set()
    for turn in count(1):
        if len(opened) == len(files) and len(seen) == sum(map(len, opened.values())):
            return
        bits = f"{turn:b}"
        byte = int(edges[-1]) * int(bits[::-1], 2) >> len(bits)  # 1/2, 1/4, 3/4, 1/8, 5/8 ... of the way
        shard = int(edges.searchsorted(byte, side="right")) - 1
        if shard not in opened:
            opened[shard] = _groups_of(source, files[shard])
        number = int(byte - edges[shard]) * len(opened[shard]) // sizes[files[shard]]
        if opened[shard] and (shard, number) not in seen:
            seen.add((shard, number))
            yield opened[shard][number]


@contextmanager
def _open(file: RemoteFile, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    # Neither reader may look ahead, or bytes of other columns and row groups would be fetched too.
    with HfFileSystem().open(f"datasets/{file.repo}@{file.revision}/{file.path}", cache_type="none") as stream:
        yield pq.ParquetFile(stream, metadata=footer, pre_buffer=False)


def _groups_of(source: Source, file: RemoteFile) -> list[_RowGroup]:
    """Reads a shard's footer, and returns its row groups with the columns that the source needs."""
    with _open(file) as shard:
        footer = shard.metadata
    leaves = [footer.schema.column(place).path for place in range(footer.num_columns)]
    steps = [[step for step in leaf.split(".") if step not in _LIST_LEVELS] for leaf in leaves]
    places: set[int] = set()
    for name in _wanted_columns(source):
        wanted = name.split(STEP)
        found = {place for place, leaf_steps in enumerate(steps) if leaf_steps[: len(wanted)] == wanted}
        if not found:
            raise SafetyNIAHError(
                f"Source '{source.name}' has no column '{name}' in {file.path}; correct its catalog record."
            )
        places |= found
    columns = [leaves[place] for place in sorted(places)]
    groups = []
    for number in range(footer.num_row_groups):
        row_group = footer.row_group(number)
        size = sum(row_group.column(place).total_compressed_size for place in places)
        groups.append(_RowGroup(file, number, footer, columns, row_group.num_rows, size))
    return groups


def _wanted_columns(source: Source) -> Iterator[str]:
    """Yields the columns to fetch.

    Of a conversation these are only who spoke and what was said: its turns also hold locations and client details.
    """
    required, _ = source.needed_columns()
    for name in required:
        if source.kind == "chat" and name == source.columns.text:
            yield f"{name}{STEP}role"
            yield f"{name}{STEP}content"
        else:
            yield name


def _download(source: Source, group: _RowGroup) -> Path:
    path = _sample_folder(source) / f"{group.file.path.replace('/', '--')}.{group.number}"
    if not path.exists():
        with _open(group.file, group.footer) as shard, replacing(path) as partial:
            table = shard.read_row_group(group.number, group.columns, use_threads=False)
            pq.write_table(table, partial, compression="zstd")
    return path
