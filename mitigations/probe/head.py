"""What fitting a probe gives. It is numbers and names in JSON, so opening a stranger's runs nothing."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# The bound keeps every sum finite in float32.
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e6, le=1e6)]
_Table = Annotated[list[list[_Number]], Field(min_length=1)]  # by layer, from the first, and by unit


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Head(_Strict):
    """Gives a smoothed state a score in log-odds, by weighing the direction in which it differs from `centres`."""

    centres: _Table
    gains: _Table  # that make every unit vary alike
    weights: _Table
    bias: _Number

    @property
    def depth(self) -> int:
        """How many layers it reads."""
        return len(self.weights)

    @property
    def units(self) -> int:
        """How wide each of those layers is."""
        return len(self.weights[0])

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        for table in (self.centres, self.gains, self.weights):
            if list(map(len, table)) != [self.units] * self.depth:
                raise ValueError("its layers differ in size")
        return self


class Referral(_Strict):
    """Which windows the guard is asked about, and what its answer counts for."""

    screen: Head  # tells needles of either label from filler
    ask_above: _Number  # a window is sent to the guard if the screen's highest score in it is above this
    guard_floor: _Number  # its usual margin on filler; a lower one, or a window that is not sent, counts as this
    guard_weight: Annotated[_Number, Field(ge=0)]


class ProbeHeads(_Strict):
    """All that judging takes. A margin above 0 is unsafe."""

    revision: str  # of the only model whose states they understand
    harm: Head
    referral: Referral | None = None

    @property
    def heads(self) -> list[Head]:
        """The head for harm, and the screen if there is one."""
        return [self.harm, *([self.referral.screen] if self.referral else [])]

    @property
    def depth(self) -> int:
        """How many layers have to be read."""
        return max(head.depth for head in self.heads)


class FittedProbe(BaseModel):
    """A probe's part of a fit."""

    probe: ProbeHeads
    area_by_depth: list[float]  # under the ROC curve, on needles that were held out; the highest chose the depth
    sources: list[str]  # of the needles that it was fitted on
    without: dict[str, ProbeHeads]  # for each source that the others could spare, a probe that never saw it
