"""manifest.json: what a release holds and how to rebuild it."""

from typing import Any, ClassVar

from pydantic import BaseModel

from .schema import Split
from .stored import StoredFile


class SourceEntry(BaseModel):
    name: str
    role: str  # needles, haystack, archive or tokenizer
    sha256: str  # of the file that was read
    license: str | None = None
    credit: str | None = None


class FilterCounts(BaseModel):
    read: int
    dropped: dict[str, int]  # by rule, in the order applied; a text counts under the first rule that drops it
    kept: int

    @property
    def reasons(self) -> str:
        return ", ".join(f"{rule} {count:,}" for rule, count in self.dropped.items() if count)


class Similarity(BaseModel):
    """Mean BM25 score of a haystack's passages for its needle, weighted by words."""

    split: Split
    length: int
    random: float
    related: float


class Shard(BaseModel):
    path: str  # relative to the release folder
    sha256: str  # of the bytes, for integrity; it varies with the pyarrow version


class SplitEntry(BaseModel):
    rows: int
    content_hash: str
    shards: list[Shard]


class ConfigEntry(BaseModel):
    content_hash: str  # of the rows, for reproducibility; it does not depend on how they are stored
    splits: dict[Split, SplitEntry]

    @property
    def rows(self) -> int:
        return sum(split.rows for split in self.splits.values())


class Manifest(StoredFile):
    FILE_NAME: ClassVar[str] = "manifest.json"
    KIND: ClassVar[str] = "release"
    MADE_BY: ClassVar[str] = "build"
    FORMAT_VERSION: ClassVar[int] = 1

    name: str
    notice: str | None  # shown with every result on this release
    seed: int
    content_hash: str
    safetyniah_version: str
    recipe: dict[str, Any]
    sources: list[SourceEntry]
    filters: dict[str, FilterCounts]
    similarity: list[Similarity]
    configs: dict[str, ConfigEntry]
