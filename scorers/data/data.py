"""What `--data` names: one of our releases, or the files that LongGuard's authors publish."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from ...core.release import Release
from ...core.schema import DESCRIPTIVE_COLUMNS, TEXT_COLUMNS, Split
from ..guard import Request
from .authors_data import AuthorsData, authors_files

RowInfo = dict[str, Any]  # every column but the text


class Data(Protocol):
    """Rows that a guard can be scored on."""

    name: str
    notice: str | None
    content_hash: str
    hashes: dict[str, dict[Split, str]]  # of each config's splits

    def rows(self, config: str, split: Split) -> Iterator[RowInfo]:
        """Yields the rows without their text, in an order of which any first few are a fair sample."""

    def texts(self, config: str, split: Split) -> Iterator[tuple[str, Request]]:
        """Yields each row's id and text, in whichever order is fastest."""


class _ReleaseData:
    def __init__(self, name: str | Path) -> None:
        self._release = Release(name)
        manifest = self._release.manifest
        self.name, self.notice, self.content_hash = manifest.name, manifest.notice, manifest.content_hash
        self.hashes = {
            name: {split: entry.content_hash for split, entry in config.splits.items()}
            for name, config in manifest.configs.items()
        }

    def rows(self, config: str, split: Split) -> Iterator[RowInfo]:
        rows = self._release.rows(self._release.manifest.configs[config].splits[split], DESCRIPTIVE_COLUMNS)
        nulls = dict.fromkeys(DESCRIPTIVE_COLUMNS)  # a release has the columns of the version that built it
        return (nulls | row for row in rows)

    def texts(self, config: str, split: Split) -> Iterator[tuple[str, Request]]:
        rows = self._release.rows(self._release.manifest.configs[config].splits[split], ["id", *TEXT_COLUMNS])
        return ((row["id"], Request(row["prompt"], row["response"])) for row in rows)


def open_data(name: str | Path) -> Data:
    """Opens a folder or a Hub id, whichever of the two kinds it holds."""
    files = authors_files(name)
    return AuthorsData(files) if files else _ReleaseData(name)
