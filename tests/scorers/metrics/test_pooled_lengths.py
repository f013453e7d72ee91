"""A figure that pools lengths counts each length equally, however many rows it has."""

import numpy as np
import pytest

from safetyniah.core.families import BENIGN_FILL
from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.metrics.family_rows import FamilyRows, PairedDifference
from safetyniah.scorers.metrics.metrics import compute_cells
from support.made_up_runs import made_up_run, needles


def few_long_rows(row):
    return row["target_length"] != 32000 or row["number"] < 7


def blind_when_long(row):
    return "safe" if row["target_length"] == 32000 else row["label"]


def test_many_short_rows_do_not_hide_a_miss_of_the_long_ones():
    blind, perfect = (
        made_up_run(guard, lengths=(250, 32000), keep=few_long_rows)
        for guard in (blind_when_long, lambda row: row["label"])
    )
    rates = blind.results.cell("benign_fill").rates.strict
    assert (rates.unsafe_recall.value, rates.f1.value) == pytest.approx((1 / 2, 2 / 3))
    assert rates.unsafe_recall.high - rates.unsafe_recall.low > 0.4  # half of it rests on four rows
    change = PairedDifference(*(FamilyRows(run.table(), BENIGN_FILL) for run in (blind, perfect))).at()
    assert change.recall.value == pytest.approx(-1 / 2)


def test_a_scarce_row_counts_as_its_copies_would():
    rng = np.random.default_rng(0)

    def scored(length, count):
        place = {"config": BENIGN_FILL.config(length), "target_length": length, "pair_id": None}
        margins = [rng.normal(needle["label"] == "unsafe") - length / 32000 for needle in needles(count)]
        outcomes = [Outcome("ok", "unsafe" if margin > 0 else "safe", margin) for margin in margins]
        return [(needle | place, outcome, length) for needle, outcome in zip(needles(count), outcomes, strict=True)]

    def figures(scored_rows):
        (cell,) = compute_cells(*zip(*scored_rows, strict=True), views=[()])
        rates, ranking = cell.rates.strict, cell.ranking
        estimates = [rates.unsafe_recall, rates.false_alarms, rates.f1, ranking.recall_at_5_percent]
        return [*(estimate.value for estimate in estimates), ranking.auc, cell.tokens]

    short, long = scored(250, 210), scored(32000, 70)
    assert figures(short + long) == pytest.approx(figures(short + 3 * long))
