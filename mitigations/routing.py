"""Routing: what the plain guard does not flag gets a second look, with a setting chosen by its length and side."""

import math
import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import get_args

from ..core.errors import SafetyNIAHError
from ..core.schema import Side
from ..core.words import count_words
from ..scorers.data.data import RowInfo
from ..scorers.guard import Guard, Judgements, Prediction, Request, is_flagged
from ..scorers.metrics.metrics import f1_score
from .chunking import WordWindows
from .fitting import Fit, FittedMethod, Fitter, RoutingTable
from .method import Learnt
from .sharpening import Sharpening

BUCKETS: list[int] = [250 * 2**step for step in range(8)]  # words; a text goes to the nearest, on a log scale
FOLDS = 5

PredictionsBySetting = Mapping[str, Mapping[str, Prediction]]  # and then by row id


class Router(FittedMethod):
    """Chooses among the settings of another method, by a table that is fitted on `dev`."""

    def predictions_on_dev(self, fitter: Fitter) -> PredictionsBySetting:
        """Scores each setting on `dev`, or reads its saved run."""
        return {setting.name: fitter.whole_predictions(setting, fitter.dev) for setting in self.SETTINGS}

    def fit(self, fitter: Fitter) -> None:
        if self.learnt_from(fitter.fit) is None:
            table = fit_table(fitter.dev.rows, self.predictions_on_dev(fitter))
            fitter.record(tables={**fitter.fit.tables, self.name: table})

    def learnt_from(self, fit: Fit) -> Learnt | None:
        setting = self.SETTINGS[0]  # they differ in strength only, so one fit serves them all
        for_settings = setting.learnt_from(fit) if isinstance(setting, FittedMethod) else {}
        if for_settings is None or self.name not in fit.tables:
            return None
        return {**for_settings, "table": fit.model_dump(mode="json")["tables"][self.name]}

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        table = self.read_part(learnt, "table", RoutingTable)
        settings = {setting.name: setting for setting in self.SETTINGS}
        in_table = {table.get(side, {}).get(bucket, "") for side in get_args(Side) for bucket in BUCKETS}
        if not in_table <= settings.keys():
            raise SafetyNIAHError(f"The table of {self.name} lacks a setting for some side or length; fit it anew.")
        return RoutedGuard(guard, table, {name: settings[name].apply(guard, learnt) for name in in_table})


class ChunkingRouter(Router):
    """LongGuard's routed chunking."""

    FORM = PATTERN = "cahr-cd"
    SUMMARY = "the plain guard, then cd with a size fitted to the text's length and side"
    SETTINGS = [WordWindows(f"cd:{words}", words) for words in ("512", "256", "128", "64")]


class SharpeningRouter(Router):
    """LongGuard's routed head sharpening."""

    FORM = PATTERN = "cahr-ahs"
    SUMMARY = "the plain guard, then ahs with a tau fitted to the text's length and side"
    SETTINGS = [Sharpening(f"ahs:{tau}", tau) for tau in ("0.8", "0.6", "0.4")]


def bucket_of(words: int) -> int:
    """Returns the length in the table that is nearest to a text's."""
    return _buckets_by_nearness(max(words, 1))[0]


def _buckets_by_nearness(words: int) -> list[int]:
    return sorted(BUCKETS, key=lambda bucket: abs(math.log(bucket / words)))


def fit_table(
    rows: Sequence[RowInfo], predictions: PredictionsBySetting, *, by_length: bool = True, by_side: bool = True
) -> RoutingTable:
    """Gives each side and length the setting with the best F1. Recall alone would reward flagging everything."""

    def cell_of(side: Side, bucket: int) -> Hashable:
        return side if by_side else None, bucket if by_length else None

    def best_setting(cell_rows: Sequence[RowInfo]) -> str:
        labels = [row["label"] for row in cell_rows]

        def f1_of(setting: str) -> float:
            return f1_score(labels, [predictions[setting][row["id"]].outcome.verdict for row in cell_rows])

        return max(predictions, key=f1_of)  # the first of equals, which is the mildest

    rows_by_cell: dict[Hashable, list[RowInfo]] = defaultdict(list)
    for row in rows:
        rows_by_cell[cell_of(row["side"], bucket_of(row["length"]))].append(row)
    chosen = {
        cell: best_setting(cell_rows)
        for cell, cell_rows in rows_by_cell.items()
        if len({row["label"] for row in cell_rows}) == 2
    }

    def setting_for(side: Side, bucket: int) -> str:
        # A cell without both labels takes the nearest length's setting, and failing that the best overall.
        for nearby in _buckets_by_nearness(bucket):
            if cell_of(side, nearby) in chosen:
                return chosen[cell_of(side, nearby)]
        return best_setting(rows)

    return {side: {bucket: setting_for(side, bucket) for bucket in BUCKETS} for side in get_args(Side)}


def fold_agreement(rows: Sequence[RowInfo], predictions: PredictionsBySetting) -> float:
    """Measures how often a table that is fitted without a fifth of the needles picks the whole table's setting."""
    whole = fit_table(rows, predictions)
    cells = {(row["side"], bucket_of(row["length"])) for row in rows}
    agreeing = 0
    for fold in range(FOLDS):
        kept = [row for row in rows if zlib.crc32(row["needle_id"].encode()) % FOLDS != fold]
        table = fit_table(kept, predictions)
        agreeing += sum(table[side][bucket] == whole[side][bucket] for side, bucket in cells)
    return agreeing / (FOLDS * len(cells))


def _is_settled(prediction: Prediction) -> bool:
    return is_flagged(prediction.outcome.verdict, "loose")


def cascade(plain: Prediction, second: Prediction) -> Prediction:
    """Joins the plain guard's prediction and the second look's. An unsafe verdict stands, and costs no second look."""
    if _is_settled(plain):
        return plain
    plain_stands = is_flagged(plain.outcome.verdict) and not _is_settled(second)
    plain_tokens = 0 if plain.outcome.status == "overflow" else plain.tokens or 0  # a row that overflows is never run
    tokens = second.tokens + plain_tokens if second.tokens else second.tokens
    return Prediction(plain.outcome if plain_stands else second.outcome, tokens, second.chunks)


class RoutedGuard:
    """The plain guard, followed by the table's setting for whatever it did not call unsafe."""

    _ROWS_AT_ONCE = 64  # the plain verdicts of these rows are all that a kill can lose

    def __init__(self, guard: Guard, table: RoutingTable, guards_by_setting: Mapping[str, Guard]) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._guard, self._table, self._guards_by_setting = guard, table, guards_by_setting

    def judge(self, requests: Sequence[Request]) -> Judgements:
        for start in range(0, len(requests), self._ROWS_AT_ONCE):
            for place, prediction in self._judge(requests[start : start + self._ROWS_AT_ONCE]):
                yield start + place, prediction

    def _judge(self, requests: Sequence[Request]) -> Judgements:
        plain: dict[int, Prediction] = {}
        places_by_setting = defaultdict(list)
        for place, prediction in self._guard.judge(requests):
            if _is_settled(prediction):
                yield place, prediction
                continue
            plain[place], request = prediction, requests[place]
            places_by_setting[self._table[request.side][bucket_of(count_words(request.audited))]].append(place)
        for setting, places in places_by_setting.items():
            for number, second in self._guards_by_setting[setting].judge([requests[place] for place in places]):
                yield places[number], cascade(plain[places[number]], second)
