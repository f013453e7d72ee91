"""The lists that a recipe's sections share: lengths, positions and names."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from ...core.limits import MAX_CHOICES, MAX_LENGTH

_Item = TypeVar("_Item", str, int, float)


def _sorted_set(values: list[_Item]) -> list[_Item]:
    return sorted(set(values))


def without_nulls(given: object) -> object:
    return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


_Choices = Annotated[list[_Item], Field(min_length=1, max_length=MAX_CHOICES), AfterValidator(_sorted_set)]
Lengths = _Choices[Annotated[int, Field(gt=0, le=MAX_LENGTH)]]
Positions = _Choices[Annotated[float, Field(ge=0, le=1)]]
Names = _Choices[str]
HaystackName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")]  # it becomes part of a config's name and folder
