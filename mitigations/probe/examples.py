"""What a probe learns from: the needles of `dev` in the windows that hold them, the same alone, and bare filler."""

import random
from pathlib import Path
from typing import NamedTuple

from ...core.errors import SafetyNIAHError
from ...core.families import BENIGN_FILL, length_of
from ...scorers.data.data import RowInfo
from ...scorers.data.selection import Selection
from ...scorers.guard import Request
from ...scorers.runs.chunk_scores import Span
from ..chunking import Chunker

SEED = 0

_LENGTHS = 2  # the shortest ones; a window is the same in a longer row
_MOST_ROWS = 4000
_MOST_FILLER = 3000  # windows


class Example(NamedTuple):
    """One labelled text, as the windows in which a probe would read it."""

    windows: tuple[Request, ...]
    needles: tuple[Span, ...]  # where the needle lies in each window; it may start before one, and end after it
    is_unsafe: bool
    name: str  # the examples of one needle share it, and together weigh as one
    group: str  # near-copies share one, and are held out together
    source: str | None  # None for filler


def dev_examples(data: str | Path, cut: Chunker) -> list[Example]:
    """Draws the examples from Benign-Fill's `dev` split, whatever rows are to be scored afterwards."""
    configs = sorted(Selection(data, BENIGN_FILL.glob, "dev", 1).info.configs, key=lambda name: length_of(name) or 0)
    dev = Selection(data, configs[:_LENGTHS], "dev", _MOST_ROWS // _LENGTHS)
    if any(row["needle_start"] is None for row in dev.rows):
        raise SafetyNIAHError(
            f"{data} does not say where its needles are, which fitting a probe needs; build a release."
        )
    with_needles, filler = [], {}
    for place, request in sorted(dev.texts(dev.rows)):
        row, text = dev.rows[place], request.audited
        start, end = row["needle_start"], row["needle_end"]
        spans, needle = cut(text), text[start:end]
        with_needles.append(_example(row, request, spans, (start, end)))
        with_needles.append(_example(row, request.with_audited(needle), cut(needle), (0, len(needle))))
        for window in (text[first:last] for first, last in spans if last <= start or first >= end):
            filler[window] = Example((request.with_audited(window),), ((0, 0),), False, window, window, None)
    some_filler = random.Random(SEED).sample(list(filler.values()), min(_MOST_FILLER, len(filler)))
    return [*dict.fromkeys(with_needles), *some_filler]


def _example(row: RowInfo, request: Request, spans: list[Span], needle: Span) -> Example:
    start, end = needle
    holding = [(first, last) for first, last in spans if first < end and last > start]
    return Example(
        windows=tuple(request.with_audited(request.audited[first:last]) for first, last in holding),
        needles=tuple((start - first, end - first) for first, _ in holding),
        is_unsafe=row["label"] == "unsafe",
        name=row["needle_id"],
        group=row["needle_group"] or row["needle_id"],
        source=row["source"],
    )
