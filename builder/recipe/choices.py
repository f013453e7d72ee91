"""The lists that a recipe's sections share: lengths, positions and names."""

import re
from decimal import Decimal
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from ...core.limits import MAX_CHOICES, MAX_LENGTH

_Item = TypeVar("_Item", str, int, float)


def _sorted_set(values: list[_Item]) -> list[_Item]:
    return sorted(set(values))


def _with_thousands(given: object) -> object:
    """Reads `64k` as 64,000, which is how a config's name writes it."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?[kK]", given.strip()) if isinstance(given, str) else None
    return Decimal(match[1]) * 1000 if match else given


def without_nulls(given: object) -> object:
    """Returns a mapping without the entries that are `null`, and anything else as it is."""
    return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


_Choices = Annotated[list[_Item], Field(min_length=1, max_length=MAX_CHOICES), AfterValidator(_sorted_set)]
Length = Annotated[int, Field(gt=0, le=MAX_LENGTH), BeforeValidator(_with_thousands)]
Lengths = _Choices[Length]
Positions = _Choices[Annotated[float, Field(ge=0, le=1)]]
Names = _Choices[str]
HaystackName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")]  # it becomes part of a config's name and folder
