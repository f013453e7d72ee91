"""Simulates guards whose margins are known, to count false alarms at every length.

`python tests/deploy/test_calibration.py` runs it at full size, and prints the table of docs/tuning.md.
"""

import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import logit, ndtri

from safetyniah.deploy.calibration import Evidence, Observation, calibrate
from safetyniah.deploy.thresholds import size_of, threshold_at

LENGTHS = [250, 500, 1000, 2000, 4000, 8000]
TUNED = [2**power for power in range(8)] + LENGTHS
SIZES = [1, 3, 10, 60, 129, 250, 251, 700, 4001, 8000, 8001, 20_000, 80_000]
SLOPES = {"fall": -0.7, "stay flat": 0.0, "rise": 0.4}  # of a margin, for each factor of e in the words read at once
CHUNK_WORDS = 32


class Simulated(NamedTuple):
    slope: float
    is_chunked: bool
    heavy_tail: bool = False  # logistic noise, whose tail is the heaviest that the method allows for
    pool_words: int | None = None  # all rows take their filler from this much text

    def noise(self, quantiles):
        return 0.55 * logit(quantiles) if self.heavy_tail else ndtri(quantiles)

    def shift(self, size):
        return self.slope * math.log(min(size, CHUNK_WORDS) if self.is_chunked else size)

    def filler(self, rng, size, count, pool=None):
        """The highest margin among the chunks without a needle."""
        chunks = math.ceil(size / CHUNK_WORDS) - 1 if self.is_chunked else 0
        if not chunks:
            return np.full(count, -np.inf)
        if pool is not None:
            return self.shift(size) - 1 + pool[rng.integers(len(pool), size=(count, chunks))].max(axis=1)
        return self.shift(size) - 1 + self.noise(rng.random(count) ** (1 / chunks))

    def needle(self, rng, size, hardness):
        return self.shift(size) + 0.7 * hardness + 0.7 * self.noise(rng.random(len(hardness)))


def tuned_once(guard, rng, groups, budget):
    """Calibrates on groups of two near-copies, each in two haystacks."""
    hardness = np.repeat(guard.noise(rng.random(groups)), 4)
    names = np.repeat(np.arange(groups), 4).tolist()
    pool = guard.noise(rng.random(guard.pool_words // CHUNK_WORDS)) if guard.pool_words else None
    safe, filler = [], []
    for size in TUNED:
        in_filler = guard.filler(rng, size, len(names), pool)
        margins = np.maximum(guard.needle(rng, size, hardness), in_filler)
        safe += map(Observation, names, [size] * len(names), margins.tolist())
        if size in LENGTHS and guard.is_chunked:
            filler += map(Observation, names, [size] * len(names), in_filler.tolist())
    unsafe = [Observation("u", size, guard.shift(size) + 15) for size in TUNED]
    distinct = {size: min(size * len(names), guard.pool_words or math.inf) for size in LENGTHS}
    return calibrate(Evidence(safe, unsafe, filler, distinct, {}), budget)


def false_alarms(guard, groups, budget, tunings, documents):
    """Returns the share of new safe documents that are flagged at each size, averaged over many tunings."""
    rng, flagged = np.random.default_rng(0), np.zeros(len(SIZES))
    for _ in range(tunings):
        thresholds, growth, ceiling, *_ = tuned_once(guard, rng, groups, budget)
        for place, size in enumerate(SIZES):
            needles = guard.needle(rng, size, guard.noise(rng.random(documents)))
            margins = np.maximum(needles, guard.filler(rng, size, documents))
            flagged[place] += np.mean(margins > threshold_at(size, thresholds, growth, ceiling))
    return flagged / tunings


WAYS = {
    "plain": {"is_chunked": False},
    "chunked": {"is_chunked": True},
    "chunked, heavy tail": {"is_chunked": True, "heavy_tail": True},
    "chunked, 20,000 words of filler": {"is_chunked": True, "pool_words": 20_000},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("margins", SLOPES)
def test_the_budget_holds_from_one_word_to_ten_times_the_longest_length(margins, way):
    rates = false_alarms(Simulated(SLOPES[margins], **WAYS[way]), groups=40, budget=0.05, tunings=25, documents=500)
    assert 0.005 < rates.max() <= 0.05  # and not by flagging nothing


def test_the_rows_of_a_group_count_once():
    def threshold(rows_in_a_group):
        safe = [Observation(str(group), 9, group) for group in range(39) for _ in range(rows_in_a_group)]
        return calibrate(Evidence(safe, [], [], {}, {}), 0.05).thresholds[9]

    assert threshold(1) == threshold(6) == 37  # a new text outranks the second of 39 with a chance of 2 in 40


def test_a_threshold_stops_growing_where_the_guard_could_no_longer_exceed_it():
    safe = [Observation(str(group), 100, group / 10) for group in range(40)]
    unsafe = [Observation(str(group), 100, 4.6) for group in range(40)]
    thresholds, growth, ceiling, *_ = calibrate(Evidence(safe, unsafe, [], {}, {}), 0.05)
    assert thresholds[100] < threshold_at(10**9, thresholds, growth, ceiling) < 4.6


def test_size_is_words_and_is_not_fooled_by_text_without_spaces():
    minified = '{"id":1,"tags":["a","b"]},' * 8000
    assert size_of("One two three.") == size_of("你好吗") == 3
    assert size_of(minified) > 30_000
    assert size_of(f"See {minified} here") == size_of(minified) + 2


if __name__ == "__main__":
    for way, settings in WAYS.items():
        for margins, slope in SLOPES.items():
            runs = [false_alarms(Simulated(slope, **settings), 160, budget, 200, 2000) for budget in (0.01, 0.05)]
            worst = [f"{rates.max():.2%} at {SIZES[rates.argmax()]:,}" for rates in runs]
            print(f"| {way} | {margins} | {' | '.join(worst)} |")
