"""One pass over each row, and then the same row under each intervention and its control."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from ..core.errors import SafetyNIAHError
from ..core.families import family_of
from ..core.progress import progress_bar
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.engine.steering import Head
from ..scorers.guards.heads import top_count, unsafe_inputs
from ..scorers.guards.internals import Internals, Located, Reading

FACTORS = (2, 4, 8)


@dataclass(frozen=True)
class Measured:
    row: RowInfo
    reading: Reading
    base: Reading | None
    interventions: dict[str, tuple[float, bool]]  # the margin, and whether it is flagged

    @property
    def is_diluted(self) -> bool:
        return family_of(self.row["config"]).name == "benign_fill"


def measure(
    guard: Internals, base: Internals | None, selection: Selection, heads: Sequence[Head], limit: int, *, progress: bool
) -> tuple[list[Measured], dict[str, int]]:
    """Also returns how many rows of each config were left out."""
    unsafe = {
        config: [row for row in selection.rows if row["config"] == config and row["label"] == "unsafe"][:limit]
        for config in selection.info.configs
    }
    # A needle has two rows in Benign-Fill and one in Needle-Repeat, and the two families have to hold the same needles.
    needles = {row["needle_id"] for own in unsafe.values() for row in own if row["haystack"] != "repeat"}
    wanted = {config: sum(row["needle_id"] in needles for row in own) for config, own in unsafe.items()}
    measured: list[Measured] = []
    left_out: dict[str, int] = {}
    with progress_bar("Reading attention", sum(wanted.values()), "rows", show=progress) as advance:
        for config, missing in wanted.items():
            for row, input in unsafe_inputs(guard, selection, config, missing):
                is_diluted = family_of(config).name == "benign_fill"
                reading = guard.read(input)
                changes = _interventions(row, input, heads) if is_diluted else ()
                changed = {name: guard.read(input, bias, own)[:2] for name, bias, own in changes}
                measured.append(Measured(row, reading, base.read(input) if base and is_diluted else None, changed))
                missing -= 1
                advance(1)
            left_out |= {config: missing} if missing else {}
            advance(missing)
    if not any(own.is_diluted for own in measured):
        raise SafetyNIAHError("No chosen Benign-Fill row fits the guard's window; choose shorter --configs.")
    if not all(math.isfinite(own.reading.margin) for own in measured):
        raise SafetyNIAHError("The guard gives logits that are not finite; use --dtype float32.")
    return measured, left_out


def _interventions(
    row: RowInfo, input: Located, heads: Sequence[Head]
) -> Iterator[tuple[str, torch.Tensor, list[Head] | None]]:
    rng, needle, audited = random.Random(row["id"]), input.needle, input.audited

    def bias(outside: float, span: Sequence[int], inside: float) -> torch.Tensor:
        found = torch.zeros(len(input.tokens))
        found[audited.start : audited.stop] = outside
        found[list(span)] = inside
        return found

    haystack = [place for place in audited if place not in needle]
    start = rng.randint(0, max(0, len(haystack) - len(needle)))
    yield "needle only", bias(-math.inf, needle, 0), None
    yield "random span only", bias(-math.inf, haystack[start : start + len(needle)], 0), None
    count = top_count(len(heads))
    others = rng.sample(list(heads[count:]), min(count, len(heads) - count))
    for factor in FACTORS:
        yield f"top heads x{factor}", bias(0, needle, math.log(factor)), list(heads[:count])
        yield f"random heads x{factor}", bias(0, needle, math.log(factor)), others
