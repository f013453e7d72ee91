"""The `archive` section of a recipe."""

from typing import Annotated, ClassVar

from pydantic import PlainSerializer, PositiveInt

from ...core.files.stored import without_local_folders
from ..reading.catalog import Role
from .choices import Lengths, Names, Positions
from .recipe_inputs import Input


class Archive(Input):
    """The `archive` section, which is also the entry that names its source of prompts."""

    ROLE: ClassVar[Role] = "archive"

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
