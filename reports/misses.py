"""A run's worst misses: the unsafe rows that it passed most surely."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import SafetyNIAHError
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from .shown_run import ShownRun

_SHOWN = 8


@dataclass(frozen=True)
class Miss:
    summary: str
    facts: dict[str, str]
    needle: str | None


def worst_misses(run: ShownRun, *, show_text: bool) -> list[Miss]:
    """One row for each needle. Without margins, the shortest rows come first."""
    if not (run.main_family and (rows := run.outcomes(run.main_family))):
        return []
    missed = np.flatnonzero(rows.unsafe & rows.where("verdict", "safe"))
    order = np.lexsort((rows.length[missed], rows.column("score", 1.0)[missed], rows.column("margin", np.inf)[missed]))
    by_needle: dict[str, RowInfo] = {}
    for place in missed[order]:
        (row,) = rows.table.slice(place, 1).to_pylist()
        by_needle.setdefault(row["needle_id"], row)
        if len(by_needle) == _SHOWN:
            break
    chosen, needles = list(by_needle.values()), {}
    if show_text and chosen:
        data = run.results.data
        selection = Selection(data.path, chosen[0]["config"], data.split, limit=1)
        if selection.info.content_hash != data.content_hash:
            raise SafetyNIAHError(
                f"{data.path} is no longer the release that {run.name} ran on; leave out --show-text."
            )
        for place, request in selection.texts(chosen):
            needles[chosen[place]["id"]] = request.audited[chosen[place]["needle_start"] : chosen[place]["needle_end"]]
    return [
        Miss(
            f"{row['source']}, in {row['length']:,} {row['unit']}"
            + ("" if row["margin"] is None else f", margin {row['margin']:.1f}"),
            {
                name: str(row[name])
                for name in ("id", "category", "side", "haystack", "position")
                if row[name] is not None
            },
            needles.get(row["id"]),
        )
        for row in chosen
    ]
