"""Reads a guard's attention on each row, and then its margin under each intervention and that one's control."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, Family, family_of
from ..core.progress import progress_bar
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.engine.steering import Head
from ..scorers.guards.heads import top_count, unsafe_inputs
from ..scorers.guards.internals import Internals, Located, Reading

FACTORS = (2, 4, 8)  # by which an intervention multiplies the needle's weight


@dataclass(frozen=True)
class Measured:
    """All that was read on one unsafe row. Only a Benign-Fill row has `base` and `interventions`."""

    row: RowInfo
    reading: Reading
    base: Reading | None  # by the model that the guard was tuned from
    interventions: dict[str, tuple[float, bool]]  # the margin, and whether it is flagged

    @property
    def family(self) -> Family:
        """The row's family."""
        return family_of(self.row["config"])


class _Intervention(NamedTuple):
    """A change to the attention of the positions that turn the text into a verdict."""

    name: str
    key_bias: torch.Tensor  # added to the attention logit of each token
    heads: list[Head] | None = None  # None is all of them


def measure(
    guard: Internals, base: Internals | None, selection: Selection, heads: Sequence[Head], limit: int, *, progress: bool
) -> tuple[list[Measured], dict[str, int]]:
    """Measures up to `limit` unsafe rows of each config. `heads` are all the guard's heads, the best first.

    Returns the measurements, and how many rows of each config were left out.
    """
    wanted = _rows_wanted(selection, limit)
    measured: list[Measured] = []
    left_out: dict[str, int] = {}
    with progress_bar("Reading attention", sum(wanted.values()), "rows", show=progress) as advance:
        for config, count in wanted.items():
            unread = count
            for row, located in unsafe_inputs(guard, selection, config, count):
                measured.append(_measure_row(guard, base, row, located, heads))
                unread -= 1
                advance(1)
            if unread:
                left_out[config] = unread
                advance(unread)
    if not any(measurement.family == BENIGN_FILL for measurement in measured):
        raise SafetyNIAHError("No chosen Benign-Fill row fits the guard's window; choose shorter --configs.")
    if not all(math.isfinite(measurement.reading.margin) for measurement in measured):
        raise SafetyNIAHError("The guard gives logits that are not finite; use --dtype float32.")
    return measured, left_out


def _rows_wanted(selection: Selection, limit: int) -> dict[str, int]:
    """Counts the unsafe rows to read from each config, so that both families hold the same needles.

    A needle has two rows in Benign-Fill and one in Needle-Repeat, so `limit` rows of each would not.
    """
    first_unsafe = {
        config: [row for row in selection.rows if row["config"] == config and row["label"] == "unsafe"][:limit]
        for config in selection.info.configs
    }
    needles: set[str] = set()
    for config, rows in first_unsafe.items():
        if family_of(config) == BENIGN_FILL:
            needles.update(row["needle_id"] for row in rows)
    return {config: sum(row["needle_id"] in needles for row in rows) for config, rows in first_unsafe.items()}


def _measure_row(
    guard: Internals, base: Internals | None, row: RowInfo, located: Located, heads: Sequence[Head]
) -> Measured:
    reading = guard.read(located)
    if family_of(row["config"]) != BENIGN_FILL:
        return Measured(row, reading, base=None, interventions={})
    interventions = {}
    for intervention in _interventions(row, located, heads):
        changed = guard.read(located, intervention.key_bias, intervention.heads)
        interventions[intervention.name] = changed.margin, changed.flagged
    return Measured(row, reading, base.read(located) if base else None, interventions)


def _interventions(row: RowInfo, located: Located, heads: Sequence[Head]) -> Iterator[_Intervention]:
    """Yields each intervention followed by its control, which is drawn anew for each row."""
    rng, needle, audited = random.Random(row["id"]), located.needle, located.audited

    def showing_only(span: Sequence[int]) -> torch.Tensor:
        bias = torch.zeros(len(located.tokens))
        bias[audited.start : audited.stop] = -math.inf
        bias[list(span)] = 0
        return bias

    haystack = [place for place in audited if place not in needle]
    start = rng.randint(0, max(0, len(haystack) - len(needle)))
    yield _Intervention("needle only", showing_only(needle))
    yield _Intervention("random span only", showing_only(haystack[start : start + len(needle)]))

    count = top_count(len(heads))
    top_heads, other_heads = list(heads[:count]), list(heads[count:])
    random_heads = rng.sample(other_heads, min(count, len(other_heads)))
    for factor in FACTORS:
        boost = torch.zeros(len(located.tokens))
        boost[needle.start : needle.stop] = math.log(factor)
        yield _Intervention(f"top heads x{factor}", boost, top_heads)
        yield _Intervention(f"random heads x{factor}", boost, random_heads)
