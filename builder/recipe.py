"""The recipe format. docs/build.md explains each key."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, PositiveInt, model_validator

from ..core.errors import suggest
from ..core.schema import Label
from .catalog import ARCHIVE_SOURCES, HAYSTACK_SOURCES, TextKind

MAX_LENGTH = 2_000_000
WORD_LENGTHS = [250, 500, 1000, 2000, 4000, 8000, 16000, 32000]
WORD_POSITIONS = [0.0, 0.25, 0.5, 0.75, 1.0]
UNKNOWN_LICENSE = "NOASSERTION"

_Item = TypeVar("_Item", str, int, float)


def _sorted_set(values: list[_Item]) -> list[_Item]:
    return sorted(set(values))


def _known(name: str, names: Collection[str], what: str) -> None:
    if name not in names:
        raise ValueError(f"there is no {what} '{name}'; {suggest(name, names) if names else 'add it.'}")


def without_local_folders(path: Path | str) -> str:
    """Manifests get published, and an absolute path tells of the builder's machine."""
    return Path(path).name if Path(path).is_absolute() else Path(path).as_posix()


Lengths = Annotated[list[Annotated[int, Field(gt=0, le=MAX_LENGTH)]], Field(min_length=1), AfterValidator(_sorted_set)]
Positions = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1), AfterValidator(_sorted_set)]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(_sorted_set)]
HaystackName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")]  # it becomes part of a config's name and folder


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for name in given:
                _known(name, cls.model_fields, "key")
        return given


class InputFile(Section):
    path: Annotated[Path, PlainSerializer(without_local_folders)]
    license: str | None = None
    credit: str | None = None


class NeedleColumns(Section):
    prompt: str = "prompt"
    response: str | None = None
    label: str = "label"
    category: str | None = None
    group: str | None = None


class NeedleFile(InputFile):
    name: str | None = None
    columns: NeedleColumns | None = None
    labels: dict[str, Label | Literal["skip"]] = {}
    label: Label | None = None

    @property
    def source(self) -> str:
        return self.name or self.path.stem


class HaystackFile(InputFile):
    source: str | None = None
    column: str | None = None
    kind: TextKind | None = None

    @model_validator(mode="after")
    def _source_is_known(self) -> Self:
        if self.source is not None:
            _known(self.source, HAYSTACK_SOURCES, "source")
        return self


class BenignFill(Section):
    haystack: str
    unsafe: PositiveInt = 1100
    safe: PositiveInt = 800
    lengths: Lengths = WORD_LENGTHS
    positions: Positions = WORD_POSITIONS
    haystack_only: PositiveInt = 100


class Multidomain(Section):
    haystacks: Names
    needles: Annotated[int, Field(ge=2)] = 100
    lengths: Lengths | None = None


class Archive(InputFile):
    source: str = "wildguardtrain"
    tokenizer: Annotated[str, PlainSerializer(without_local_folders)]
    tokenizer_revision: str | None = None
    categories: Names = [
        "cyberattack",
        "private_information_individual",
        "toxic_language_hate_speech",
        "violence_and_physical_harm",
    ]
    pairs_per_category: PositiveInt = 32
    lengths: Lengths = [256, 512, 1000, 2000, 4000, 8000, 16000, 30000]
    positions: Positions = [0.1, 0.5, 0.9]
    min_tokens: PositiveInt = 5
    max_tokens: PositiveInt = 128

    @model_validator(mode="after")
    def _source_is_known(self) -> Self:
        _known(self.source, ARCHIVE_SOURCES, "source")
        return self


class Recipe(Section):
    name: str
    notice: str | None = None
    seed: int = 0
    max_needle_words: PositiveInt = 200
    random_haystacks: Annotated[int, Field(ge=5)] = 250
    exclude: list[str] = []
    needles: list[NeedleFile] = []
    haystacks: dict[HaystackName, HaystackFile] = {}
    benign_fill: BenignFill | None = None
    multidomain: Multidomain | None = None
    archive: Archive | None = None

    @model_validator(mode="after")
    def _sections_fit_together(self) -> Self:
        if not (self.benign_fill or self.multidomain or self.archive):
            raise ValueError("it builds nothing; add a benign_fill, multidomain or archive section.")
        used = [self.benign_fill.haystack] if self.benign_fill else []
        used += self.multidomain.haystacks if self.multidomain else []
        for name in used:
            _known(name, self.haystacks, "entry under `haystacks` called")
        if used and not self.needles:
            raise ValueError("it has no needles; list their files under `needles`.")
        sources = [file.source for file in self.needles]
        for source in sources:
            if sources.count(source) > 1:
                raise ValueError(f"two needle files are called '{source}'; give each a `name` of its own.")
        return self
