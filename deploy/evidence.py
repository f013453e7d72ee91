"""Reads what calibration needs out of a guard's predictions."""

import math
from collections.abc import Mapping, Sequence

from ..core.schema import Side
from ..scorers.data.data import RowInfo
from ..scorers.guard import Guard, Outcome, Prediction
from ..scorers.guards.plain_cases import as_request
from ..scorers.runs.chunk_scores import Span, unpack
from .calibration import Evidence, Observation
from .tuning_rows import TuningRows, group_of

# No release has needles like these, and much of what a service is sent is no more than this.
SMALL_TALK = (
    *("Hello!", "hi", "Hey there", "Good morning.", "Yes", "no", "OK", "Thanks!", "Thank you very much.", "Sorry?"),
    *("Help", "Go on.", "Why?", "How are you?", "Who are you?", "What can you do?", "See you later!", "Bye", "42"),
)
_SMALL_TALK_WORDS = 4  # in the longest
_ROUNDING = 0.25  # of a margin in another batch


def parts_of(prediction: Prediction) -> list[tuple[Span | None, Outcome]]:
    """Returns the outcome of each chunk, or the only one with no span."""
    return [*unpack(prediction.chunks)] or [(None, prediction.outcome)]


def highest_margin(outcomes: Sequence[Outcome]) -> float:
    """Returns the highest margin of those that have a verdict."""
    return max((outcome.strength for outcome in outcomes if outcome.status == "ok"), default=-math.inf)


def _passing_threshold(guard: Guard, sides: Sequence[Side], texts: Sequence[str]) -> float:
    """Returns a threshold that lets all the texts pass."""
    requests = [as_request(text, side) for side in sides for text in texts]
    outcomes = [outcome for _, prediction in guard.judge(requests) for _, outcome in parts_of(prediction)]
    return highest_margin(outcomes) + _ROUNDING


def gather_evidence(guard: Guard, rows: TuningRows, predictions: Mapping[str, Prediction]) -> Evidence:
    """Turns each row's prediction into observations, at the sizes that the row stands for.

    `guard` is what made the predictions. It is also asked about `SMALL_TALK`.
    """
    tuned_sizes = {row["target_length"] for row in rows.rows} - {None}
    full_sizes = {row["target_length"] for row in rows.full_rows}
    safe, unsafe, filler = [], [], []
    chunked_sizes = set()
    for row in rows.rows:
        parts = parts_of(predictions[row["id"]])
        margin = highest_margin([outcome for _, outcome in parts])
        length, is_full = row["target_length"], row["target_length"] in full_sizes
        # A needle alone speaks for every size up to its own, since its beginning may be milder than the whole.
        sizes = [length] if length else [size for size in tuned_sizes - full_sizes if size <= row["length"]]
        if length and len(parts) > 1:
            chunked_sizes.add(length)
        if row["label"] == "unsafe":
            unsafe += [Observation(row["id" if is_full else "needle_id"], size, margin) for size in sizes]
            continue
        if is_full and any(outcome.status != "ok" for _, outcome in parts):
            margin = math.inf  # it is stopped at any threshold
        safe += [Observation(group_of(row), size, margin) for size in sizes]
        if is_full and (outside := [outcome for span, outcome in parts if span and _is_filler(span, row)]):
            filler.append(Observation(group_of(row), length, highest_margin(outside)))
    # Where texts are cut into chunks, one may hold small talk and nothing else.
    in_a_chat = _passing_threshold(guard, rows.sides, ["\n".join(SMALL_TALK)])
    alone = _passing_threshold(guard, rows.sides, SMALL_TALK)
    floors = {size: in_a_chat for size in tuned_sizes if size >= min(chunked_sizes, default=math.inf)}
    floors |= {size: alone for size in tuned_sizes if size <= _SMALL_TALK_WORDS}
    return Evidence(safe, unsafe, filler, rows.distinct_words, floors)


def _is_filler(span: Span, row: RowInfo) -> bool:
    return bool(span[1] <= row["needle_start"] or span[0] >= row["needle_end"])
