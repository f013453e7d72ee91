"""What fitting a probe gives. It is numbers and names in JSON, so opening a stranger's runs nothing."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

SMOOTHED_TOKENS = 16  # a margin is the mean score of so many tokens in a row

# The bound keeps every sum finite in float32.
_Weight = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e6, le=1e6)]


class Head(BaseModel):
    """Scores a token: its state after each layer is scaled to a root mean square of 1, and all are weighed and summed.

    A smoothed score above 0 is unsafe.
    """

    model_config = ConfigDict(extra="forbid")

    revision: str  # of the only model whose states it understands
    weights: Annotated[list[list[_Weight]], Field(min_length=1)]  # by layer, from the first, and by unit
    bias: _Weight

    @property
    def depth(self) -> int:
        """How many layers it reads."""
        return len(self.weights)

    @model_validator(mode="after")
    def _has_one_width(self) -> Self:
        if len(set(map(len, self.weights))) != 1:
            raise ValueError("its layers differ in size")
        return self


class FittedProbe(BaseModel):
    """A probe's part of a fit."""

    head: Head
    area_by_depth: list[float]  # under the ROC curve, on needles that were held out; the highest chose the depth
    sources: list[str]  # of the needles that it was fitted on
    without: dict[str, Head]  # for each source that the others could spare, a head that never saw it
