"""The `archive` section of a recipe."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import PlainSerializer, PositiveInt, model_validator

from ...core.files.stored import without_local_folders
from ..reading.catalog import Role
from .choices import Lengths, Names, Positions
from .recipe_inputs import Documents, Input


class Archive(Input):
    """The `archive` section, which is also the entry that names its source of prompts."""

    ROLE: ClassVar[Role] = "archive"

    source: str = "wildguardtrain"
    filler: Documents | None = None  # conversations, whose first turns stand in for the source's benign prompts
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

    def entries(self) -> list[Input]:
        """Returns the entries that the archives are read from."""
        return [self, self.filler] if self.filler else [self]

    @model_validator(mode="after")
    def _filler_is_chat(self) -> Self:
        if self.filler and self.filler.resolve(Path()).kind != "chat":
            raise ValueError("`filler` takes the first turns of conversations; give a source or file of `kind: chat`.")
        return self
