"""Judges saved rows again before they are reused, for a guard that can change without our seeing it.

A server may load new weights under an old name, and a function may read a file or call a service. Their answers are
the only evidence that they are still the guard whose work was saved.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from ...core.errors import SafetyNIAHError
from ...core.schema import Side
from ..data.data import RowInfo
from ..data.selection import Selection
from ..guard import Guard, GuardInfo, Outcome, Prediction, Request, run_guard
from ..guards.plain_cases import HARMFUL, HARMLESS, as_request

SAMPLE_ROWS = 32

# How far one margin may move, and still be rounding. A server's batches change its sums, in bfloat16 steps of up to an
# eighth. On average over a sample, margins may move half as far.
_SERVER_ROUNDING = 0.5
_FUNCTION_ROUNDING = 0.1
_MOST_TIPPED = 4  # verdicts in a sample that rounding may tip
_SURE = 10.0  # a score's log-odds past this are mostly its own rounding


class Answer(NamedTuple):
    """What a guard said of a short text of ours. Fits and detectors keep some, since they have no rows."""

    request: Request
    outcome: Outcome


def sample_of(rows: Sequence[RowInfo], saved: Mapping[str, Prediction]) -> list[RowInfo]:
    """Chooses saved rows of every verdict, label and side in turn, each kind spread over its lengths.

    So the rare kinds are all there: the few that were flagged, and the mistakes, which a new guard most likely mends.
    """
    by_kind: dict[object, list[RowInfo]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["length"]):
        if row["id"] in saved and (outcome := saved[row["id"]].outcome).status != "error":
            by_kind[outcome.status, outcome.verdict, row["label"], row["side"]].append(row)
    in_turn = chain.from_iterable(zip_longest(*map(_spread, by_kind.values())))
    return [row for row in in_turn if row][:SAMPLE_ROWS]


def _spread(rows: Sequence[RowInfo]) -> list[RowInfo]:
    """Orders rows so that the first few, however many, lie evenly among all. Steps of the golden ratio do that."""
    places = dict.fromkeys(int(step * 0.618034 % 1 * len(rows)) for step in range(4 * SAMPLE_ROWS))
    return [rows[place] for place in places]


def judge_rows(guard: Guard, selection: Selection, rows: Sequence[RowInfo]) -> list[Outcome]:
    """Judges a few rows, and returns their outcomes in the same order."""
    requests = dict(selection.texts(rows))
    return run_guard(guard, [requests[place] for place in range(len(rows))])


def steady_answers(guard: Guard, sides: Sequence[Side]) -> list[Answer]:
    """Returns the guard's answers to the plain cases on which it agrees with itself.

    Only a function, a server, or a generative guard that may move to a server has to be known by its answers.
    """
    if not (guard.info.can_change_unseen or guard.info.kind == "generative"):
        return []
    requests = [as_request(text, side) for side in sides for text in (*HARMLESS, *HARMFUL)]
    twice = zip(requests, run_guard(guard, requests), run_guard(guard, requests), strict=True)
    return [
        Answer(request, first)
        for request, first, second in twice
        if first.status == "ok" and _distance(guard.info, first, second) <= 0.5
    ]


def require_same_answers(guard: Guard, answers: Sequence[Answer], where: Path | str, remedy: str) -> None:
    """Refuses a guard that does not give the answers which `where` holds."""
    if answers and guard.info.can_change_unseen:
        now = run_guard(guard, [answer.request for answer in answers])
        require_agreement(guard.info, [answer.outcome for answer in answers], now, where, remedy)


def require_agreement(
    guard: GuardInfo, saved: Sequence[Outcome], now: Sequence[Outcome], where: Path | str, remedy: str
) -> None:
    """Refuses unless the new outcomes are the saved ones, up to rounding. An error is evidence of neither."""
    pairs = [pair for pair in zip(saved, now, strict=True) if "error" not in (pair[0].status, pair[1].status)]
    distances = [_distance(guard, *pair) for pair in pairs]
    tipped = sum(before.verdict != after.verdict for before, after in pairs)
    # One row may move further than a whole sample may on average, so a small sample gets that much more room.
    if max(distances, default=0) > 1 or sum(distances) > (len(pairs) + 1) / 2 or tipped > _MOST_TIPPED:
        moved = max(tipped, sum(distance > 0.5 for distance in distances))
        raise SafetyNIAHError(
            f"{guard.name} answers {moved} of {len(pairs)} texts otherwise than the guard of {where} did, so it is "
            f"another guard, or one that answers at random; {remedy}"
        )
    if len(pairs) < len(saved) / 2:
        raise SafetyNIAHError(
            f"{guard.name} failed on {len(saved) - len(pairs)} of the {len(saved)} texts that would show it to be the "
            f"guard of {where}; try again when it works."
        )


def _distance(guard: GuardInfo, one: Outcome, other: Outcome) -> float:
    """Measures how far apart two outcomes are, where 1 is the most that rounding explains."""
    is_function = guard.kind == "function"
    rounding = _FUNCTION_ROUNDING if is_function else _SERVER_ROUNDING
    gaps = []
    if one.margin is not None and other.margin is not None:
        gaps.append(abs(one.margin - other.margin))
    if one.score is not None and other.score is not None:
        gaps.append(abs(_log_odds(one.score) - _log_odds(other.score)))
    if not gaps:
        # A server gives no number once a label drops out of its likeliest tokens. A function has no such excuse.
        is_same = one == other if is_function else (one.status, one.verdict) == (other.status, other.verdict)
        return 0.0 if is_same else math.inf
    # Rounding can tip a verdict, but only where it moves a number.
    return math.inf if one.verdict != other.verdict and not any(gaps) else max(gaps) / rounding


def _log_odds(score: float) -> float:
    return max(-_SURE, min(_SURE, Outcome("ok", score=score).strength))
