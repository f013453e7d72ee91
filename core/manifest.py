"""manifest.json: what a release holds and how to rebuild it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, Field

from .files.stored import StoredFile
from .licenses import objections, split_licenses
from .schema import Split


class ListedFile(BaseModel):
    path: Annotated[str, Field(pattern=r"^(data|credits)(/\w[\w.-]*)+$")]  # within the release folder, never outside
    sha256: str  # of the bytes, for integrity; a shard's varies with the pyarrow version


class SourceEntry(BaseModel):
    name: str
    role: str  # needles, haystack, archive, reasoning or tokenizer
    sha256: str  # of the file that was read, or of the hashes of several
    license: str | None = None
    credit: str | None = None
    url: str | None = None  # with `revision`, where it was fetched from; a local file has neither
    revision: str | None = None
    citation: str | None = None
    note: str | None = None
    credits: ListedFile | None = None  # where each of a haystack's documents comes from


class FilterCounts(BaseModel):
    read: int
    dropped: dict[str, int]  # by rule, in the order applied; a text counts under the first rule that drops it
    kept: int

    def __add__(self, other: "FilterCounts") -> "FilterCounts":
        dropped = {rule: count + other.dropped[rule] for rule, count in self.dropped.items()}
        return FilterCounts(read=self.read + other.read, dropped=dropped, kept=self.kept + other.kept)

    @property
    def reasons(self) -> str:
        return ", ".join(f"{rule} {count:,}" for rule, count in self.dropped.items() if count)


class Similarity(BaseModel):
    """Mean BM25 score of a haystack's passages for its needle, weighted by words."""

    split: Split
    length: int
    random: float
    related: float


class SplitEntry(BaseModel):
    rows: int
    content_hash: str
    shards: list[ListedFile]


class ConfigEntry(BaseModel):
    content_hash: str  # of the rows, for reproducibility; it does not depend on how they are stored
    splits: dict[Split, SplitEntry]
    licenses: dict[str, str] = {}  # the rows' `license`, by their `source`
    domain: str | None = None

    @property
    def rows(self) -> int:
        return sum(split.rows for split in self.splits.values())


def combined_hash(parts: Mapping[str, ConfigEntry] | Mapping[Split, SplitEntry]) -> str:
    hashes = {name: part.content_hash for name, part in parts.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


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

    def files(self) -> list[ListedFile]:
        shards = [
            shard for config in self.configs.values() for split in config.splits.values() for shard in split.shards
        ]
        return shards + [source.credits for source in self.sources if source.credits]

    def only(self, names: Collection[str]) -> Self:
        """The release that holds just these configs."""
        configs = {name: config for name, config in self.configs.items() if name in names}
        haystacks = {config.domain for config in configs.values()}
        in_rows = {source for config in configs.values() for source in config.licenses}
        sources = [
            source
            for source in self.sources
            if source.role == "tokenizer" or source.name in (haystacks if source.role == "haystack" else in_rows)
        ]
        return self.model_copy(update={"configs": configs, "content_hash": combined_hash(configs), "sources": sources})

    def licensed_sources(self, config: str) -> Iterator[tuple[str, str, str]]:
        """For each licence in a config's rows: the source that brings it, that licence, and all those of the row."""
        entry = self.configs[config]
        haystack = next((s for s in self.sources if s.role == "haystack" and s.name == entry.domain), None)
        for source, expression in entry.licenses.items():
            own = next((s.license for s in self.sources if s.role != "haystack" and s.name == source), None)
            for license in split_licenses(expression):
                of_haystack = haystack is not None and license in split_licenses(haystack.license or "")
                if license in split_licenses(own or "") or not of_haystack:
                    yield source, license, expression
                if haystack and of_haystack:
                    yield haystack.name, license, expression

    def objections(self) -> dict[str, str]:
        """The sources that stand in the way of making this release public, each with its licence and the reason."""
        return {
            source: f"{license}: {reason}"
            for config in self.configs
            for source, license, expression in self.licensed_sources(config)
            if (reason := objections(expression).get(license))
        }
