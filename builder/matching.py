"""Pairing unsafe texts with safe ones of about the same length."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.text import Text
from .keys import keys_of, rekey


def match_by_length(
    unsafe: Sequence[Text], safe: Sequence[Text], seed: int, max_gap: int | None = None
) -> list[tuple[Text, Text]]:
    """The one-to-one assignment with the least total difference in length.

    With `max_gap`, it is the least among those with the most pairs within that gap, and only such pairs are returned.
    """
    if not unsafe or not safe:
        return []
    gaps = np.abs(np.subtract.outer([text.length for text in unsafe], [text.length for text in safe]))
    pairs = min(gaps.shape)
    costs = gaps if max_gap is None else np.where(gaps > max_gap, max_gap * pairs + 1, gaps)
    # Many assignments tie. Keyed noise, too small in sum to outweigh one unit of length, picks among them, so the
    # result does not depend on the solver's version.
    safe_keys = keys_of(text.id for text in safe)
    noise = np.stack([rekey(safe_keys, seed, "match", text.id) for text in unsafe]) / 2.0**64
    rows, columns = linear_sum_assignment(costs + noise / (pairs + 1))
    return [
        (unsafe[row], safe[column])
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        if max_gap is None or gaps[row, column] <= max_gap
    ]
