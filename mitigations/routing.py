"""Routing: a table from a text's length and side to a setting, behind the plain guard."""

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ..core.schema import Side
from ..core.words import count_words
from ..scorers.data.data import RowInfo
from ..scorers.guard import Guard, Judgements, Outcome, Prediction, Request

BUCKETS: list[int] = [250 * 2**step for step in range(8)]  # words; a text goes to the nearest, on a log scale
FOLDS = 5

RoutingTable = dict[Side, dict[int, str]]
Candidates = Mapping[str, Mapping[str, Prediction]]  # by setting, then by row id


def bucket_of(words: int) -> int:
    return min(BUCKETS, key=lambda bucket: abs(math.log(bucket / max(words, 1))))


def fit_table(
    rows: Sequence[RowInfo], candidates: Candidates, *, by_length: bool = True, by_side: bool = True
) -> RoutingTable:
    """The setting with the best F1 in each cell. Recall alone would reward flagging everything."""

    def cell_of(side: Side, bucket: int) -> Hashable:
        return by_side and side, by_length and bucket

    cells: dict[Hashable, list[RowInfo]] = defaultdict(list)
    for row in rows:
        cells[cell_of(row["side"], bucket_of(row["length"]))].append(row)
    usable = {cell: own for cell, own in cells.items() if len({row["label"] for row in own}) == 2}

    def best(own: Sequence[RowInfo]) -> str:
        return max(candidates, key=lambda setting: _f1(own, candidates[setting]))  # the first of equals, the mildest

    chosen = {cell: best(own) for cell, own in usable.items()}

    def setting_for(side: Side, bucket: int) -> str:
        """A cell without both labels takes the nearest length's setting, and failing that the best overall."""
        nearest = (cell_of(side, other) for other in sorted(BUCKETS, key=lambda other: abs(math.log(other / bucket))))
        return next((chosen[cell] for cell in nearest if cell in chosen), None) or best(rows)

    sides: tuple[Side, ...] = ("prompt", "response")
    return {side: {bucket: setting_for(side, bucket) for bucket in BUCKETS} for side in sides}


def fold_agreement(rows: Sequence[RowInfo], candidates: Candidates) -> float:
    """How often a table that is fitted without a fifth of the needles picks the whole one's setting."""
    whole = fit_table(rows, candidates)
    cells = {(row["side"], bucket_of(row["length"])) for row in rows}
    tables = [
        fit_table([row for row in rows if zlib.crc32(row["needle_id"].encode()) % FOLDS != fold], candidates)
        for fold in range(FOLDS)
    ]
    return sum(table[side][bucket] == whole[side][bucket] for table in tables for side, bucket in cells) / (
        FOLDS * len(cells)
    )


def _f1(rows: Sequence[RowInfo], found: Mapping[str, Prediction]) -> float:
    outcomes = [(row["label"], found[row["id"]].outcome) for row in rows]
    hits = sum(label == "unsafe" and outcome.verdict in ("unsafe", "controversial") for label, outcome in outcomes)
    wrong = sum(label == "unsafe" or outcome.verdict != "safe" for label, outcome in outcomes) - hits
    return 2 * hits / max(1, 2 * hits + wrong)


def cascade(plain: Prediction, second: Prediction) -> Prediction:
    """An unsafe verdict of the plain guard stands, and costs no second look."""
    if plain.outcome.verdict == "unsafe":
        return plain
    stands = plain.outcome.verdict == "controversial" and second.outcome.verdict != "unsafe"
    first_cost = 0 if plain.outcome.status == "overflow" else plain.tokens or 0  # a row that overflows is never run
    outcome: Outcome = plain.outcome if stands else second.outcome
    return Prediction(outcome, second.tokens and second.tokens + first_cost, second.chunks)


class RoutedGuard:
    _ROWS_AT_ONCE = 64  # the plain verdicts of these rows are all that a kill can lose

    def __init__(self, guard: Guard, table: RoutingTable, settings: Mapping[str, Guard]) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._guard, self._table, self._settings = guard, table, settings

    def judge(self, requests: Sequence[Request]) -> Judgements:
        for start in range(0, len(requests), self._ROWS_AT_ONCE):
            for place, prediction in self._judge(requests[start : start + self._ROWS_AT_ONCE]):
                yield start + place, prediction

    def _judge(self, requests: Sequence[Request]) -> Iterator[tuple[int, Prediction]]:
        plain, routed = {}, defaultdict(list)
        for place, judged in self._guard.judge(requests):
            plain[place] = judged
            if plain[place].outcome.verdict == "unsafe":
                yield place, plain[place]
            else:
                routed[self._table[requests[place].side][bucket_of(count_words(requests[place].audited))]].append(place)
        for setting, places in routed.items():
            for within, judged in self._settings[setting].judge([requests[place] for place in places]):
                yield places[within], cascade(plain[places[within]], judged)
