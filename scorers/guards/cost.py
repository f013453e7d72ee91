"""Estimating how long a suite takes, from how long this guard takes on a few lengths."""

import random
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..guard import Guard, Request
from .plain_cases import HARMLESS

_FIRST_WORDS = 128
_LAST_WORDS = 32768
_SECONDS = 20  # all timing stops short of this
_ENOUGH_SECONDS = 1  # to time one length on
_MOST_ROWS = 32

Lengths = Counter[tuple[str, int]]  # how many rows have each unit and length


class Timing(NamedTuple):
    """How long the guard took on rows of one length."""

    words: int
    tokens: int | None
    seconds: float  # for one row


def lengths_of(rows: Iterable[Mapping[str, str | int]]) -> Lengths:
    """Counts rows by their unit and length."""
    return Counter((str(row["unit"]), int(row["length"])) for row in rows)


def time_guard(guard: Guard) -> tuple[list[Timing], int | None]:
    """Times rows of doubling length. Also returns the first length in words that overflowed, if any did."""
    rng, vocabulary = random.Random(0), " ".join(HARMLESS).split()
    timings: list[Timing] = []
    started, words, rows = time.perf_counter(), _FIRST_WORDS, 1
    while words <= _LAST_WORDS:
        requests = [Request(" ".join(rng.choices(vocabulary, k=words))) for _ in range(rows)]  # they share no prefix
        before = time.perf_counter()
        predictions = [prediction for _, prediction in guard.judge(requests)]
        took = time.perf_counter() - before
        if any(prediction.outcome.status in ("overflow", "error") for prediction in predictions):
            return timings, words
        if took < _ENOUGH_SECONDS / 4 and rows < _MOST_ROWS and not timings:
            rows *= 4  # a GPU or a server is only as fast as it can be with several rows at once
            continue
        timings.append(Timing(words, predictions[0].tokens, took / rows))
        if took > _ENOUGH_SECONDS:
            rows = max(1, rows // 2)
        next_seconds = 4 * timings[-1].seconds * rows  # twice the length takes up to four times as long
        if time.perf_counter() - started + next_seconds > _SECONDS:
            break
        words *= 2
    return timings, None


def estimate(lengths: Lengths, timings: list[Timing], window: int | None) -> tuple[float, int]:
    """Estimates the seconds that rows of these lengths take, and counts those past the window, which take none.

    It fits a row's time as a quadratic in its tokens, and assumes no gain from shared prefixes.
    """
    last = timings[-1]
    first = timings[0] if len(timings) > 1 else Timing(0, 0, 0)
    tokens_per_word = (last.tokens - (first.tokens or 0)) / (last.words - first.words) if last.tokens else 1.0
    template_tokens = last.tokens - tokens_per_word * last.words if last.tokens else 0

    def terms(tokens: float) -> list[float]:
        return [1, tokens, tokens**2] if len(timings) > 2 else [tokens]

    # Relative errors are fitted, or the longest row would decide alone.
    measured = np.array([terms(template_tokens + tokens_per_word * timing.words) for timing in timings], dtype=float)
    measured /= np.array([[timing.seconds] for timing in timings])
    scale = measured.max(axis=0)
    weights = nnls(measured / scale, np.ones(len(timings)))[0] / scale
    seconds, over_window = 0.0, 0
    for (unit, length), rows in lengths.items():
        tokens = template_tokens + length * (tokens_per_word if unit == "words" else 1)
        if window and tokens > window:
            over_window += rows
        else:
            seconds += rows * float(weights @ terms(tokens))
    return seconds, over_window
