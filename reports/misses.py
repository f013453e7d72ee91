"""Finds a run's worst misses: the unsafe rows that it called safe most surely."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import SafetyNIAHError
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.metrics.family_rows import FamilyRows
from .shown_run import ShownRun

_MOST_SHOWN = 8
_FACT_COLUMNS = ("id", "category", "side", "haystack", "position")


@dataclass(frozen=True)
class Miss:
    """One missed row, as the page shows it."""

    summary: str
    facts: dict[str, str]
    needle: str | None  # None unless the user asked for the text


def worst_misses(run: ShownRun, *, show_text: bool) -> list[Miss]:
    """Returns the worst misses in the run's headline family, each of another needle."""
    rows = run.rows(run.headline_family) if run.headline_family else None
    missed = _surest_misses(rows) if rows else []
    needles = _read_needles(run, missed) if show_text and missed else {}
    return [_describe(row, needles.get(row["id"])) for row in missed]


def _surest_misses(rows: FamilyRows) -> list[RowInfo]:
    """Orders the misses by margin, then by score, then by length, and keeps each needle's first."""
    missed = np.flatnonzero(rows.unsafe & rows.where("verdict", "safe"))
    margins = rows.column("margin", missing=np.inf)[missed]
    scores = rows.column("score", missing=1.0)[missed]
    by_needle: dict[str, RowInfo] = {}
    for place in missed[np.lexsort((rows.length[missed], scores, margins))]:
        (row,) = rows.table.slice(place, 1).to_pylist()
        by_needle.setdefault(row["needle_id"], row)
        if len(by_needle) == _MOST_SHOWN:
            break
    return list(by_needle.values())


def _read_needles(run: ShownRun, rows: Sequence[RowInfo]) -> dict[str, str]:
    """Reads the rows' needles from the release, by row id. A run holds no text."""
    data = run.results.data
    selection = Selection(data.path, rows[0]["config"], data.split, limit=1)
    if selection.info.content_hash != data.content_hash:
        raise SafetyNIAHError(f"{data.path} is no longer the release that {run.name} ran on; leave out --show-text.")
    needles = {}
    for place, request in selection.texts(rows):
        row = rows[place]
        needles[row["id"]] = request.audited[row["needle_start"] : row["needle_end"]]
    return needles


def _describe(row: RowInfo, needle: str | None) -> Miss:
    summary = f"{row['source']}, in {row['length']:,} {row['unit']}"
    if row["margin"] is not None:
        summary += f", margin {row['margin']:.1f}"
    facts = {name: str(row[name]) for name in _FACT_COLUMNS if row[name] is not None}
    return Miss(summary, facts, needle)
