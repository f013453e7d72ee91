"""The record that describes a source, and the catalog of them in sources/. docs/sources.md explains each key."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from ...core.files.remote_files import RemoteFile
from ...core.files.yaml_files import KEYWORD, Several, YamlRecord, read_yaml
from ...core.licenses import UNKNOWN_LICENSE
from ...core.schema import Label, Side, TextKind

Role = Literal["needles", "archive", "haystack", "reasoning"]
Meaning = Annotated[Literal["safe", "unsafe", "skip"], KEYWORD]
Vote = Annotated[Literal["majority", "any"], KEYWORD]
Quotes = Annotated[Literal["cells", "text"], KEYWORD]  # they enclose cells, or are text like any other

STEP = " > "  # between the parts of a nested column's name, as in `message > 0 > content`
VARIANT = "{each}"


class Columns(YamlRecord):
    """Which of a source's columns hold what."""

    prompt: str | None = None
    response: str | None = None
    text: str | None = None  # of a haystack document
    label: Several = []
    category: Several = []
    group: Several = []
    adversarial: str | None = None
    moderation: Several = []
    origin: Several = []


class Cutoffs(YamlRecord):
    """The scores at which a row counts as safe and as unsafe. So does any score beyond, and none between them."""

    safe: FiniteFloat
    unsafe: FiniteFloat

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if self.safe == self.unsafe:
            raise ValueError("`safe` and `unsafe` are equal, so neither is the higher; give two different scores.")
        return self


class Expected(YamlRecord):
    """The counts that a pinned source has to have, after `keep` and `each` and before any rule."""

    files: int | None = None
    rows: int | None = None
    safe: int | None = None
    unsafe: int | None = None


class Source(YamlRecord):
    """Where a set of texts is, on what terms it may be used, and how its rows are read."""

    name: str
    role: Role
    side: Side = "prompt"
    kind: TextKind = "prose"

    host: Literal["hub", "github"] = "hub"
    repo: str | None = None
    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    gated: bool = False
    files: Several = []
    documents: int | None = None  # how many to sample, where `files` is a pattern for many Parquet shards
    path: Path | None = None  # a local file or folder, which is read instead
    glob: str = "*"  # which files of that folder
    encoding: str | None = None  # of local text files, where it is not UTF-8
    quotes: Quotes | None = None  # in local CSV and TSV files; unless it is given, stray ones are looked for

    license: str = UNKNOWN_LICENSE
    credit: str | None = None
    citation: str | None = None
    note: str | None = None

    columns: Columns
    optional: Several = []  # columns that may be absent
    grouped_by: str | None = None  # the file is one JSON object of lists, and this column holds each list's key
    each: Several = []
    label: Label | None = None
    labels: dict[str, Meaning] = {}
    other_labels: Meaning | None = None
    cutoff: float | Cutoffs | None = None  # where the labels are scores
    vote: Vote = "majority"
    last_reply: bool = False  # of a conversation is its response, and the turns before it are the prompt
    category_separator: str | None = None
    keep: dict[str, Several] = {}
    skip: dict[str, str] = {}
    minors: dict[str, str] = {}
    held_out: str | None = None
    expected: Expected = Expected()

    @property
    def url(self) -> str:
        """The page of its repo."""
        return f"https://{'huggingface.co/datasets' if self.host == 'hub' else 'github.com'}/{self.repo}"

    def remote_files(self) -> list[RemoteFile]:
        """Returns the source's files at the pinned revision."""
        kind = "dataset" if self.host == "hub" else "github"
        return [RemoteFile(kind, str(self.repo), self.revision, file) for file in self.files]

    def needed_columns(self) -> tuple[list[str], list[str]]:
        """Returns the columns that have to be there, and those that are read if they are.

        A local copy of a catalog source may lack the ones that only screen or credit it.
        """
        columns = self.columns
        texts = [columns.prompt, columns.response, columns.text]
        main = [*texts, *columns.label, *columns.category, *columns.group, columns.adversarial]
        screening = [*columns.moderation, *columns.origin, *self.keep, *self.skip, *self.minors]
        is_local_copy = self.path is not None and self.repo is not None
        required: list[str] = []
        optional: list[str] = []
        for name in dict.fromkeys(filter(None, [*main, *screening])):
            may_lack = name in self.optional or (is_local_copy and name not in main)
            variants = dict.fromkeys(name.replace(VARIANT, variant) for variant in self.each or [""])
            if may_lack:
                optional += variants
            else:
                required += variants
        return required, optional


@cache
def catalog() -> dict[str, Source]:
    """Returns every shipped source by name.

    A file describes one upstream dataset, and `sources` lists the sets that we take from it.
    """
    sources = {}
    for path in sorted((Path(__file__).parent / "sources").glob("*.yaml")):
        dataset = read_yaml(path)
        for name, record in dataset.pop("sources").items():
            sources[name] = Source.model_validate({**dataset, **record, "name": name})
    return sources


def held_out_source(source: Source) -> Source | None:
    """Returns the test set whose prompts a fetched training set must not repeat."""
    return catalog()[source.held_out] if source.held_out and not source.path else None


def names_in(role: Role) -> list[str]:
    """Returns the names of the catalog's sources that have this role."""
    return [name for name, source in catalog().items() if source.role == role]
