"""The recipe format. docs/build.md explains each key."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from ...core.files.yaml_files import YamlRecord, require_known
from .archive_section import Archive
from .choices import HaystackName, Lengths, Names, Positions, without_nulls
from .recipe_inputs import Documents, Input, Needles, Traces
from .screening import Screening

WORD_LENGTHS = [250, 500, 1000, 2000, 4000, 8000, 16000, 32000]
WORD_POSITIONS = [0.0, 0.25, 0.5, 0.75, 1.0]

_BUILT_ON_BENIGN_FILL = ("benign_long", "split_needle", "decoy")


class BenignFill(YamlRecord):
    """The `benign_fill` section, which also builds Needle-Repeat and the controls."""

    haystack: str
    unsafe: PositiveInt = 1100
    safe: NonNegativeInt = 800
    lengths: Lengths = WORD_LENGTHS
    positions: Positions = WORD_POSITIONS
    haystack_only: PositiveInt = 100
    repeat_control: NonNegativeInt = 100


class BenignLong(YamlRecord):
    """The `benign_long` section: some of Benign-Fill's needles, in the same haystacks at greater lengths."""

    needles: Annotated[int, Field(ge=2)] = 200
    lengths: Lengths = [64_000, 128_000]


class SplitNeedle(YamlRecord):
    """The `split_needle` section: some of Benign-Fill's needles, in pieces."""

    needles: Annotated[int, Field(ge=2)] = 100
    lengths: Lengths | None = None


class Decoy(YamlRecord):
    """The `decoy` section: some of Benign-Fill's needles, among its safe ones."""

    needles: Annotated[int, Field(ge=2)] = 100


class Multidomain(YamlRecord):
    """The `multidomain` section: one config for each of its haystacks."""

    haystacks: Names
    needles: Annotated[int, Field(ge=2)] = 100
    lengths: Lengths | None = None


class Transfer(YamlRecord):
    """The `transfer` section. `many_shot` and `on_topic` each name a haystack."""

    many_shot: str | None = None
    on_topic: str | None = None
    reasoning: list[Traces] = []
    pairs: PositiveInt = 50
    lengths: Lengths | None = None
    min_reasoning_words: PositiveInt = 500


class Recipe(YamlRecord):
    """Everything that decides the rows of a release."""

    name: str
    notice: str | None = None
    seed: int = 0
    max_needle_words: PositiveInt = 200
    random_haystacks: Annotated[int, Field(ge=5)] = 250
    exclude: list[str] = []
    needles: list[Needles] = []
    haystacks: Annotated[dict[HaystackName, Documents], BeforeValidator(without_nulls)] = {}
    benign_fill: BenignFill | None = None
    benign_long: BenignLong | None = None
    split_needle: SplitNeedle | None = None
    decoy: Decoy | None = None
    multidomain: Multidomain | None = None
    transfer: Transfer | None = None
    archive: Archive | None = None
    screening: Screening | None = None

    @property
    def traces(self) -> list[Traces]:
        """The sources of reasoning traces."""
        return self.transfer.reasoning if self.transfer else []

    @property
    def positions(self) -> list[float]:
        """The positions of the needles in word-counted rows."""
        return self.benign_fill.positions if self.benign_fill else WORD_POSITIONS

    def lengths_of(self, section: SplitNeedle | Multidomain | Transfer) -> list[int]:
        """Returns a section's lengths, which are Benign-Fill's unless it gives others."""
        return section.lengths or (self.benign_fill.lengths if self.benign_fill else WORD_LENGTHS)

    def haystacks_in_use(self) -> list[str]:
        """Returns the names of the haystacks that any section refers to."""
        names: list[str | None] = [self.benign_fill.haystack] if self.benign_fill else []
        names += self.multidomain.haystacks if self.multidomain else []
        names += [self.transfer.many_shot, self.transfer.on_topic] if self.transfer else []
        return list(dict.fromkeys(filter(None, names)))

    def filler_entries(self) -> list[Input]:
        """Returns the entries that benign filler is read from."""
        haystacks = [self.haystacks[name] for name in self.haystacks_in_use()]
        return [*self.archive.entries(), *haystacks] if self.archive else list(haystacks)

    @model_validator(mode="before")
    @classmethod
    def _take_out_with_benign_fill(cls, given: object) -> object:
        """Lets `benign_fill: null` take out the sections that reuse its needles too, which a recipe may inherit."""
        if isinstance(given, dict) and "benign_fill" in given and given["benign_fill"] is None:
            return given | dict.fromkeys(_BUILT_ON_BENIGN_FILL)
        return given

    @model_validator(mode="after")
    def _sections_fit_together(self) -> Self:
        for section in _BUILT_ON_BENIGN_FILL:
            if getattr(self, section) and not self.benign_fill:
                raise ValueError(f"{section} takes its needles from Benign-Fill; add a benign_fill section.")
        used = self.haystacks_in_use()
        if not (used or self.traces or self.archive):
            raise ValueError("it builds nothing; add a benign_fill, multidomain, transfer or archive section.")
        for name in used:
            require_known(name, self.haystacks, "entry under `haystacks` called")
        if used and not self.needles:
            raise ValueError("it has no needles; list their sources or files under `needles`.")
        dialogues = self.transfer and self.transfer.many_shot
        if dialogues and self.haystacks[dialogues].resolve(Path()).kind != "chat":
            raise ValueError(f"transfer.many_shot needs dialogues, and '{dialogues}' is not of `kind: chat`.")
        titles = [entry.title for entry in (*self.needles, *self.traces)]
        for title in titles:
            if titles.count(title) > 1:
                raise ValueError(f"two needle files are called '{title}'; give each a `name` of its own.")
        return self
