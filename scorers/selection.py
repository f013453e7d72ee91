"""The rows of a release that a run scores."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from ..core.configs import Globs, select_configs
from ..core.errors import SafetyNIAHError, suggest
from ..core.manifest import Manifest, Shard
from ..core.schema import DESCRIPTIVE_COLUMNS, SPLITS, TEXT_COLUMNS
from ..core.stored import file_sha256
from .guard import Request


class Selection:
    def __init__(self, folder: Path, configs: Globs | None, split: str, limit: int | None) -> None:
        if split not in SPLITS:
            raise SafetyNIAHError(f"There is no split '{split}'; {suggest(split, SPLITS)}")
        if limit is not None and limit < 1:
            raise SafetyNIAHError(f"The limit is {limit} rows per config; give 1 or more.")
        self._folder, self._limit = folder, limit
        self.manifest = Manifest.read(folder)
        self.splits = {
            name: entry
            for name in select_configs(list(self.manifest.configs), configs)
            for own_split, entry in self.manifest.configs[name].splits.items()
            if own_split == split
        }
        if not self.splits:
            raise SafetyNIAHError(f"None of the chosen configs has a {split} split; choose others, or another split.")
        self._intact: set[str] = set()
        self.rows = list(self._read(DESCRIPTIVE_COLUMNS))  # all but the text, with `config` added

    def requests(self) -> Iterator[Request]:
        return (Request(row["prompt"], row["response"]) for row in self._read(TEXT_COLUMNS))

    def _read(self, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        for config, entry in self.splits.items():
            rows = (row for shard in entry.shards for row in self._read_shard(shard, columns))
            yield from ({**row, "config": config} for row in islice(rows, self._limit))

    def _read_shard(self, shard: Shard, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        path = self._folder / shard.path
        # Results name the release by its hash, so they must come from its rows and no others.
        if shard.path not in self._intact and not (path.is_file() and file_sha256(path) == shard.sha256):
            raise SafetyNIAHError(f"{path} is missing or differs from the manifest; build or copy the release again.")
        self._intact.add(shard.path)
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, list(columns)).to_pylist()
