"""Finding a guard's retrieval heads: those that give the needle the most attention at the verdict's position."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SafetyNIAHError
from ...core.families import BENIGN_FILL, family_of
from ..data.data import RowInfo
from ..data.selection import Selection

if TYPE_CHECKING:
    from .internals import Internals, Located

TOP_SHARE = 0.05
_RANKING_ROWS = 32  # at each of the two shortest lengths


def top_count(heads: int, share: float = TOP_SHARE) -> int:
    """Returns how many heads make up a share of all of them: at least one."""
    return max(1, round(share * heads))


def ranked(scores: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Turns scores of shape [layers, heads] into each head's layer and number, the best first."""
    best_first = np.argsort(-scores.ravel(), kind="stable").tolist()
    return [divmod(place, scores.shape[1]) for place in best_first]


def unsafe_inputs(
    internals: "Internals", selection: Selection, config: str, count: int
) -> Iterator[tuple[RowInfo, "Located"]]:
    """Yields a config's first unsafe rows, each with its located input, and skips those that do not fit."""
    rows = [row for row in selection.rows if row["config"] == config and row["label"] == "unsafe"][:count]
    for place, request in selection.texts(rows):
        row = rows[place]
        if row["needle_start"] is None:
            raise SafetyNIAHError(
                f"{selection.info.name} does not say where its needles are; give one of our releases."
            )
        end = len(request.audited) if row["haystack"] == "repeat" else row["needle_end"]
        if located := internals.locate(request, row["needle_start"], end):
            yield row, located


def rank_heads(internals: "Internals", data: str | Path, rows: int = _RANKING_ROWS) -> list[tuple[int, int]]:
    """Ranks a guard's heads by the attention that they give the needle, the best first.

    It reads `dev` only, and short rows, where the guard still finds the needle.
    """
    selection = Selection(data, BENIGN_FILL.glob, "dev")
    configs = [config for config in selection.info.configs if family_of(config) == BENIGN_FILL][:2]
    masses = [
        internals.read(located).masses[0]
        for config in configs
        for _, located in unsafe_inputs(internals, selection, config, rows)
    ]
    if not masses:
        raise SafetyNIAHError(f"No unsafe dev row of {', '.join(configs)} fits the window; build shorter lengths.")
    return ranked(np.mean(masses, axis=0))
