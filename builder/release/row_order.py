"""Reading a release's rows in the order that the checks of its promises need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.families import BENIGN_FILL, BENIGN_LONG, family_of
from ...core.release import Release
from ...core.schema import Split, add_columns_since_format_1

Row = dict[str, Any]  # today's columns, with `config` and `split`

_MIXED_GROUPS_HELD = 8


class _RowGroup(NamedTuple):
    """Where a Parquet row group is, and the target lengths of its rows. A row with no target counts as 0."""

    config: str
    shard: Path
    number: int
    lengths: tuple[int, ...]

    def read(self) -> pa.Table:
        with pq.ParquetFile(self.shard) as file:
            return file.read_row_group(self.number, use_threads=False)


def series_of(config: str) -> str:
    """Names the family within which a config's rows carry on shorter ones: its own, or Benign-Fill for Benign-Long."""
    family = family_of(config)
    return BENIGN_FILL.name if family == BENIGN_LONG else family.name


def by_rising_length(release: Release, configs: Sequence[str]) -> Iterator[list[Row]]:
    """Yields at most a row group's rows at a time. In each split of a series, longer rows come after shorter ones."""
    visits: dict[tuple[str, Split, int], list[_RowGroup]] = defaultdict(list)
    for config in configs:
        for split, entry in release.manifest.configs[config].splits.items():
            for shard in map(release.file, entry.shards):
                for group in _row_groups(config, shard):
                    for length in group.lengths:
                        visits[series_of(config), split, length].append(group)
    read_mixed = lru_cache(maxsize=_MIXED_GROUPS_HELD)(_RowGroup.read)  # such a group is visited at each of its lengths
    for (_, split, length), groups in sorted(visits.items()):
        for group in groups:
            if len(group.lengths) == 1:
                table = group.read()
            else:
                table = read_mixed(group)
                table = table.filter(pc.equal(table["target_length"].fill_null(0), length))
            rows = table.to_pylist()
            if release.manifest.format_version == 1:
                rows = map(add_columns_since_format_1, rows)
            yield [row | {"config": group.config, "split": split} for row in rows]


def _row_groups(config: str, shard: Path) -> Iterator[_RowGroup]:
    with pq.ParquetFile(shard) as file:
        for number in range(file.num_row_groups):
            targets = file.read_row_group(number, ["target_length"])["target_length"]
            yield _RowGroup(config, shard, number, tuple(targets.fill_null(0).unique().to_pylist()))
