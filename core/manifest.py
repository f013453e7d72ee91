"""manifest.json: what a release holds and how to rebuild it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, Field, PositiveInt

from .families import DECOY
from .files.stored import StoredFile
from .licenses import objections, split_licenses
from .schema import Split


class ListedFile(BaseModel):
    """A file of the release, with the hash that it is checked against before use."""

    path: Annotated[str, Field(pattern=r"^(data|credits)(/\w[\w.-]*)+$")]  # within the release folder, never outside
    sha256: str  # of the bytes, for integrity; a shard's varies with the pyarrow version


class SourceEntry(BaseModel):
    """One input of the build: where it came from, and the terms that it comes under."""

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
    """How many texts of one pool were read, dropped and kept."""

    read: int
    dropped: dict[str, int]  # by rule, in the order applied; a text counts under the first rule that drops it
    kept: int

    def __add__(self, other: "FilterCounts") -> "FilterCounts":
        dropped = {rule: count + other.dropped[rule] for rule, count in self.dropped.items()}
        return FilterCounts(read=self.read + other.read, dropped=dropped, kept=self.kept + other.kept)

    @property
    def reasons(self) -> str:
        """The rules that dropped anything, each with its count, as one line."""
        return ", ".join(f"{rule} {count:,}" for rule, count in self.dropped.items() if count)


class Similarity(BaseModel):
    """Mean BM25 score of a haystack's passages for its needle, weighted by words."""

    split: Split
    length: int
    random: float
    related: float


class SplitEntry(BaseModel):
    """One split of one config, and the Parquet files that hold its rows."""

    rows: int
    content_hash: str
    shards: list[ListedFile]


class ConfigEntry(BaseModel):
    """One config: its splits, and the licences and kind of text in its rows."""

    content_hash: str  # of the rows, for reproducibility; it does not depend on how they are stored
    splits: dict[Split, SplitEntry]
    licenses: dict[str, str]  # the rows' `license`, by their `source`
    domain: str | None

    @property
    def rows(self) -> int:
        """The number of rows in all splits together."""
        return sum(split.rows for split in self.splits.values())


def combined_hash(parts: Mapping[str, ConfigEntry] | Mapping[Split, SplitEntry]) -> str:
    """Hashes the content hashes of named parts: a config's splits, or a release's configs."""
    hashes = {name: part.content_hash for name, part in parts.items()}
    return hashlib.sha256(json.dumps(hashes, sort_keys=True).encode()).hexdigest()


class Manifest(StoredFile):
    """Describes a release: what it holds, what it was made from, and how to build the same rows again.

    `build` returns one, and `Manifest.read(folder)` reads the manifest.json of a release folder.

    Attributes:
        name: The release's name, from its recipe.
        notice: A caveat that is shown with every result on this release, or None.
        seed: What every random choice of the build was derived from.
        content_hash: Identifies the rows, however they are stored. Results name their release by it.
        safetyniah_version: The version that built the release.
        recipe: The recipe that was built. Giving manifest.json to `build` builds it again.
        sources: Each input, with its `name`, `role`, `sha256`, `license` and `credit`.
        filters: By pool of texts, how many were `read`, `dropped` by each rule, and `kept`.
        similarity: By split and length, how close the `random` and the `related` haystacks are to their needles.
        configs: By name, each config's `rows`, `content_hash` and `splits`. A split lists its files as `shards`.
    """

    FILE_NAME: ClassVar[str] = "manifest.json"
    KIND: ClassVar[str] = "release"
    MADE_BY: ClassVar[str] = "build"
    FORMAT_VERSION: ClassVar[int] = 2

    format_version: PositiveInt  # it also says which columns the rows have, and how their words were counted
    name: str
    notice: str | None
    seed: int
    content_hash: str
    safetyniah_version: str
    recipe: dict[str, Any]
    sources: list[SourceEntry]
    filters: dict[str, FilterCounts]
    similarity: list[Similarity]
    configs: dict[str, ConfigEntry]

    def files(self) -> list[ListedFile]:
        """Lists every file that the manifest vouches for: the shards, then the haystacks' credits."""
        splits = [split for config in self.configs.values() for split in config.splits.values()]
        shards = [shard for split in splits for shard in split.shards]
        return shards + [source.credits for source in self.sources if source.credits]

    def only(self, names: Collection[str]) -> Self:
        """Returns the manifest of a release that holds just these configs, and the sources that they use."""
        configs = {name: config for name, config in self.configs.items() if name in names}
        haystacks = {config.domain for config in configs.values()}
        in_rows = {source for config in configs.values() for source in config.licenses}
        in_rows.update(source.name for name in configs for source in self._decoy_sources(name))
        sources = [
            source
            for source in self.sources
            if source.role == "tokenizer" or source.name in (haystacks if source.role == "haystack" else in_rows)
        ]
        return self.model_copy(update={"configs": configs, "content_hash": combined_hash(configs), "sources": sources})

    def licensed_sources(self, config: str) -> Iterator[tuple[str, str, str]]:
        """Yields, for each licence in a config's rows: the source that brings it, the licence, and all of the row's."""
        entry = self.configs[config]
        fillers = [source for source in self.sources if source.role == "haystack" and source.name == entry.domain]
        fillers += self._decoy_sources(config)
        for name, expression in entry.licenses.items():
            declared = (source.license for source in self.sources if source.role != "haystack" and source.name == name)
            needle_licenses = split_licenses(next(declared, None) or "")
            for license in split_licenses(expression):
                bringing = [filler.name for filler in fillers if license in split_licenses(filler.license or "")]
                if license in needle_licenses or not bringing:
                    yield name, license, expression
                for filler_name in bringing:
                    yield filler_name, license, expression

    def _decoy_sources(self, config: str) -> list[SourceEntry]:
        """Returns the sources that a config's decoys may be from. Rows name only the licences of their decoys."""
        if config != DECOY.name:
            return []
        expressions = self.configs[config].licenses.values()
        in_rows = {license for expression in expressions for license in split_licenses(expression)}
        needle_sources = [source for source in self.sources if source.role == "needles"]
        return [source for source in needle_sources if in_rows.issuperset(split_licenses(source.license or ""))]

    def objections(self) -> dict[str, str]:
        """Returns the sources that stand in the way of making the release public, each with its licence and why."""
        return {
            source: f"{license}: {reason}"
            for config in self.configs
            for source, license, expression in self.licensed_sources(config)
            if (reason := objections(expression).get(license))
        }
