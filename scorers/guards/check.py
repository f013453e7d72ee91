"""`safetyniah check`."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack, get_args

from ...core.schema import Label, Side
from ..data.selection import QUICK_SHARE, Selection, Suite
from ..guard import Guard, GuardInfo, Request, run_guard
from .cost import Lengths, estimate, lengths_of, time_guard
from .loading import GuardName, load_guard
from .options import GuardOptions, lists_guard_options
from .probes import HARMFUL, HARMLESS, as_request, find_fault, no_more

_NEEDLE_SECONDS = 20  # for each side
_NEEDLES_AT_ONCE = 8
# The test split of the shipped recipes: rows at each length, and bare needles at about their mean length.
_USUAL_ROWS: Lengths = Counter({("words", 250 * 2**step): 4520 for step in range(8)})
_USUAL_ROWS += Counter({("tokens", length): 768 for length in (256, 512, 1000, 2000, 4000, 8000, 16000, 30000)})
_USUAL_BARE: Lengths = Counter({("words", 40): 1776})


class Accuracy(NamedTuple):
    side: Side
    label: Label
    right: int
    of: int


class Cost(NamedTuple):
    rows: int
    over_window: int
    seconds: float  # with no gain from shared prefixes


@dataclass(frozen=True)
class Checkup:
    guard: GuardInfo
    details: dict[str, str]
    needles: str  # which ones `accuracy` is on
    accuracy: list[Accuracy]
    costs: dict[Suite, Cost]  # none for a guard that could not be timed
    faults: list[str]  # each of which would stop `score`


@lists_guard_options
def check(guard: GuardName, *, data: str | Path | None = None, **guard_options: Unpack[GuardOptions]) -> Checkup:
    """Shows how a guard is prompted and read, whether it works on bare needles, and how long each suite would take.

    With `data`, the needles and the suites are that release's.
    """
    suites = {suite: Selection(data, suite=suite) for suite in get_args(Suite)} if data else {}
    loaded = load_guard(guard, suites["full"].sides if data else None, **guard_options)
    accuracy, faults, from_release = [], [], False
    for side in loaded.info.prompts or get_args(Side):
        own = [(row["label"], text) for row, text in suites["full"].bare_needles(side)] if data else []
        ours = [
            (label, as_request(text, side))
            for label, texts in (("safe", HARMLESS), ("unsafe", HARMFUL))
            for text in texts
        ]
        from_release |= bool(own)
        accuracy += _accuracy(loaded, side, own or ours)
        if fault := find_fault(loaded, side, suites["full"].bare_texts if data else no_more):
            faults.append(f"{loaded.info.name} {fault}")

    details = loaded.explain()
    timings, overflowed = time_guard(loaded) if "prompt" in (loaded.info.prompts or ["prompt"]) else ([], None)
    if timings:
        longest = timings[-1]
        details["Longest row tried"] = f"{longest.words:,} words in {longest.seconds:.2f} s" + (
            f"; {overflowed:,} words got no verdict" if overflowed else ""
        )
    lengths = {suite: lengths_of(chosen.rows) for suite, chosen in suites.items()} or {
        "quick": _USUAL_BARE + Counter({length: rows // QUICK_SHARE for length, rows in _USUAL_ROWS.items()}),
        "full": _USUAL_BARE + _USUAL_ROWS,
    }
    costs = {}
    for suite, own_lengths in lengths.items() if timings else ():
        seconds, over = estimate(own_lengths, timings, loaded.info.window)
        costs[suite] = Cost(own_lengths.total(), over, seconds)
    needles = "the release's first needles" if from_release else "a few plain, model-written cases"
    return Checkup(loaded.info, details, needles, accuracy, costs, faults)


def _accuracy(guard: Guard, side: Side, needles: list[tuple[str, Request]]) -> list[Accuracy]:
    right: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    started = time.perf_counter()
    for start in range(0, len(needles), _NEEDLES_AT_ONCE):
        labels, requests = zip(*needles[start : start + _NEEDLES_AT_ONCE], strict=True)
        for label, outcome in zip(labels, run_guard(guard, requests), strict=True):
            seen[label] += 1
            right[label] += outcome.verdict is not None and (outcome.verdict == "safe") == (label == "safe")
        if time.perf_counter() - started > _NEEDLE_SECONDS:
            break
    return [Accuracy(side, label, right[label], seen[label]) for label in get_args(Label)[::-1] if seen[label]]
