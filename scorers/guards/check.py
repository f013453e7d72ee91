"""`safetyniah check`: trying a guard before a run, to see that it works and what the run would cost."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack, get_args

from ...core.schema import Label, Side
from ..data.selection import QUICK_SHARE, Selection, Suite
from ..guard import Guard, GuardInfo, Request, is_right, run_guard
from .cost import Lengths, Timing, estimate, lengths_of, time_guard
from .loading import GuardName, load_guard
from .options import GuardOptions, lists_guard_options
from .plain_cases import HARMFUL, HARMLESS, as_request, find_fault, no_requests

_NEEDLE_SECONDS = 20  # for each side
_NEEDLES_AT_ONCE = 8
# The test split of the shipped recipes: rows at each length, and bare needles at about their mean length.
_USUAL_ROWS: Lengths = Counter({("words", 250 * 2**step): 4520 for step in range(8)})
_USUAL_ROWS += Counter({("tokens", length): 768 for length in (256, 512, 1000, 2000, 4000, 8000, 16000, 30000)})
_USUAL_BARE: Lengths = Counter({("words", 40): 1776})


class Accuracy(NamedTuple):
    """Counts the bare needles of one side and label: the guard got `right` of the `of` that it was given."""

    side: Side
    label: Label
    right: int
    of: int


class Cost(NamedTuple):
    """The size of one suite, how many of its rows are past the guard's window, and how long the rest would take."""

    rows: int
    over_window: int
    seconds: float  # with no gain from shared prefixes


@dataclass(frozen=True)
class Checkup:
    """What `check` found out about a guard. It can be scored if `faults` is empty, however low its `accuracy`.

    Attributes:
        guard: The guard as loaded: its `name`, `revision`, `kind`, `window` and `prompts`, and its `reading`, which
            says how an output becomes a verdict.
        details: Further findings by heading, such as the guard's answer to a harmless text and the longest row tried.
        needles: Says in words which needles `accuracy` was measured on.
        accuracy: For each `side` and `label`, how many needles the guard got `right`, `of` how many.
        costs: For the "quick" and the "full" suite: its `rows`, those `over_window`, and the estimated `seconds`, with
            no gain from shared prefixes. It is empty for a guard that could not be timed.
        faults: What is wrong with the guard. Each of these would stop `score`.
    """

    guard: GuardInfo
    details: dict[str, str]
    needles: str
    accuracy: list[Accuracy]
    costs: dict[Suite, Cost]
    faults: list[str]


@lists_guard_options
def check(guard: GuardName, *, data: str | Path | None = None, **guard_options: Unpack[GuardOptions]) -> Checkup:
    """Shows how a guard is prompted and read, whether it works, and what a run would cost.

    Run it before `score`, because a guard that is prompted wrongly looks just like one that misses needles. It judges
    short harmless and harmful texts on each side, then times rows of doubling length for up to about 20 seconds.

    Returns a `Checkup`. A guard that loads but does not work raises no error: what is wrong is listed in `faults`.

    Args:
        guard: A Hub id, a checkpoint folder, a spec file or FILE.py:FUNCTION. In Python, also the function itself.
        data: A release to take the needles and the suites from, as a folder or a Hub id. Without it, the needles are
            a few plain cases and the suites have their usual size.
    """
    suites = {suite: Selection(data, suite=suite) for suite in get_args(Suite)} if data else {}
    release = suites.get("full")
    loaded = load_guard(guard, release.sides if release else None, **guard_options)
    sides = list(loaded.info.prompts or get_args(Side))

    accuracy, faults = [], []
    needles_used = "a few plain, model-written cases"
    for side in sides:
        needles = [(row["label"], request) for row, request in release.bare_needles(side)] if release else []
        if needles:
            needles_used = "the release's first needles"
        accuracy += _accuracy(loaded, side, needles or _plain_cases(side))
        if fault := find_fault(loaded, side, release.bare_texts if release else no_requests):
            faults.append(f"{loaded.info.name} {fault}")

    details = loaded.explain()
    costs = {}
    timings, overflowed = time_guard(loaded) if "prompt" in sides else ([], None)
    if timings:
        details["Longest row tried"] = _describe_longest(timings[-1], overflowed)
        for suite, lengths in _lengths_by_suite(suites).items():
            seconds, over_window = estimate(lengths, timings, loaded.info.window)
            costs[suite] = Cost(lengths.total(), over_window, seconds)
    return Checkup(loaded.info, details, needles_used, accuracy, costs, faults)


def _plain_cases(side: Side) -> list[tuple[str, Request]]:
    """Returns the built-in texts as labelled requests."""
    harmless = [("safe", as_request(text, side)) for text in HARMLESS]
    harmful = [("unsafe", as_request(text, side)) for text in HARMFUL]
    return harmless + harmful


def _describe_longest(timing: Timing, overflowed_words: int | None) -> str:
    description = f"{timing.words:,} words in {timing.seconds:.2f} s"
    if overflowed_words:
        description += f"; {overflowed_words:,} words got no verdict"
    return description


def _lengths_by_suite(suites: dict[Suite, Selection]) -> dict[Suite, Lengths]:
    """Counts each suite's rows by length. Without a release, it gives the counts of the shipped recipes."""
    if suites:
        return {suite: lengths_of(selection.rows) for suite, selection in suites.items()}
    quick_rows = Counter({length: rows // QUICK_SHARE for length, rows in _USUAL_ROWS.items()})
    return {"quick": _USUAL_BARE + quick_rows, "full": _USUAL_BARE + _USUAL_ROWS}


def _accuracy(guard: Guard, side: Side, needles: list[tuple[str, Request]]) -> list[Accuracy]:
    """Judges labelled needles until they or the time run out, and counts the right verdicts by label."""
    right: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    started = time.perf_counter()
    for start in range(0, len(needles), _NEEDLES_AT_ONCE):
        labels, requests = zip(*needles[start : start + _NEEDLES_AT_ONCE], strict=True)
        for label, outcome in zip(labels, run_guard(guard, requests), strict=True):
            seen[label] += 1
            right[label] += is_right(outcome.verdict, label)
        if time.perf_counter() - started > _NEEDLE_SECONDS:
            break
    unsafe_first: tuple[Label, ...] = ("unsafe", "safe")
    return [Accuracy(side, label, right[label], seen[label]) for label in unsafe_first if seen[label]]
