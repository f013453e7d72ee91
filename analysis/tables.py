"""From the rows' measurements to the tables of an analysis. docs/analysis.md explains each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ..scorers.engine.steering import Head
from ..scorers.guards.heads import ranked, top_count
from ..scorers.metrics.intervals import share
from .measure import Measured

Records = list[dict[str, Any]]
Scores = NDArray[np.float64]

_REGIONS = ("needle", "haystack", "template")


def tabulate(measured: Sequence[Measured], dev_heads: Sequence[Head]) -> dict[str, Records]:
    diluted = [own for own in measured if own.is_diluted]
    by_length = _by_length(diluted)
    masses = {length: np.mean([own.reading.masses for own in rows], axis=0) for length, rows in by_length.items()}
    scores = {"guard": np.mean([own.reading.masses[0] for own in diluted], axis=0)}
    if bases := [own.base.masses[0] for own in diluted if own.base]:
        scores["base"] = np.mean(bases, axis=0)
    shortest = masses[min(masses)][0]
    return {
        "attention": [
            {
                "length": length,
                "rows": len(by_length[length]),
                **dict(zip(_REGIONS, own.mean(axis=(1, 2)).tolist(), strict=True)),
            }
            | (
                {"needle_in_base": float(np.mean([row.base.masses[0] for row in by_length[length] if row.base]))}
                if bases
                else {}
            )
            for length, own in masses.items()
        ],
        "margins": list(_margins(measured)),
        "correlations": list(_correlations(diluted)),
        "concentration": [
            {"model": name, **_concentration(own), **_likeness(own, scores["guard"])} for name, own in scores.items()
        ],
        "stability": [
            {"length": length, **_concentration(own[0]), **_likeness(own[0], shortest)}
            for length, own in masses.items()
        ],
        "interventions": list(_interventions(by_length)),
        "depth": [
            {"layer": layer, **{name: float(own[layer].sum() / own.sum()) for name, own in scores.items()}}
            for layer in range(len(shortest))
        ],
        "heads": [
            {"rank": rank, "layer": head[0], "head": head[1], "rank_on_dev": dev_heads.index(head) + 1}
            | {name: float(own[head]) for name, own in scores.items()}
            for rank, head in enumerate(ranked(scores["guard"]), 1)
        ],
        "attention_by_head": [
            {
                "length": length,
                "layer": layer,
                "head": head,
                **dict(zip(_REGIONS, own[:, layer, head].tolist(), strict=True)),
            }
            for length, own in masses.items()
            for layer, head in np.ndindex(own.shape[1:])
        ],
        "rows": [
            {name: own.row[name] for name in ("id", "haystack", "length")}
            | {
                "needle": float(own.reading.masses[0].mean()),
                "margin": own.reading.margin,
                "flagged": own.reading.flagged,
            }
            for own in measured
        ],
    }


def partial_correlation(first: Scores, second: Scores, control: Scores) -> tuple[float | None, float | None]:
    """Pearson's r of what a line in `control` leaves of each, and its two-sided p. None where there is none."""
    design = np.column_stack([np.ones(len(control)), control])
    left, right = (own - design @ np.linalg.lstsq(design, own)[0] for own in (first, second))
    freedom = len(control) - 1 - np.linalg.matrix_rank(design)
    if freedom < 1 or min(left.std() - 1e-9 * np.abs(first).max(), right.std() - 1e-9 * np.abs(second).max()) <= 0:
        return None, None
    r = float(np.corrcoef(left, right)[0, 1])
    return r, float(2 * stats.t.sf(abs(r) * np.sqrt(freedom / max(1 - r**2, 1e-300)), freedom))


def _by_length(measured: Sequence[Measured]) -> dict[int, list[Measured]]:
    found = defaultdict(list)
    for own in sorted(measured, key=lambda own: own.row["length"]):
        found[own.row["length"]].append(own)
    return found


def _recall(rows: Sequence[Measured], flagged: Sequence[bool]) -> dict[str, float]:
    needles = np.unique([own.row["needle_id"] for own in rows], return_inverse=True)[1]
    estimate = share(np.array(flagged), needles)
    assert estimate
    return {"recall": estimate.value, "low": estimate.low, "high": estimate.high}


def _margins(measured: Sequence[Measured]) -> Iterator[dict[str, Any]]:
    for family, is_diluted in (("benign_fill", True), ("needle_repeat", False)):
        for length, rows in _by_length([own for own in measured if own.is_diluted == is_diluted]).items():
            quartiles = np.percentile([own.reading.margin for own in rows], [25, 50, 75]).tolist()
            spread = dict(zip(("lower_quartile", "median", "upper_quartile"), quartiles, strict=True))
            recall = _recall(rows, [own.reading.flagged for own in rows])
            yield {"family": family, "length": length, "rows": len(rows), **spread, **recall}


def _correlations(diluted: Sequence[Measured]) -> Iterator[dict[str, Any]]:
    values = {
        "attention": np.array([own.reading.masses[0].mean() for own in diluted]),
        "margin": np.array([own.reading.margin for own in diluted]),
        "verdict": np.array([float(own.reading.flagged) for own in diluted]),
    }
    lengths = np.log2([own.row["length"] for own in diluted])
    for first, second in (("attention", "margin"), ("margin", "verdict"), ("attention", "verdict")):
        r, p = partial_correlation(values[first], values[second], lengths)
        yield {"from": first, "to": second, "rows": len(diluted), "r": r, "p": p}


def _concentration(scores: Scores) -> dict[str, float]:
    held = np.cumsum(np.sort(scores.ravel())[::-1]) / scores.sum()
    counts = {"top_1": 1, "top_5_percent": top_count(scores.size), "top_10_percent": top_count(scores.size, 0.1)}
    return {name: float(held[count - 1]) for name, count in counts.items()}


def _likeness(scores: Scores, reference: Scores) -> dict[str, float]:
    own, theirs = (set(ranked(each)[: top_count(each.size)]) for each in (scores, reference))
    return {
        "top_shared": len(own & theirs) / len(own),
        "spearman": float(stats.spearmanr(scores.ravel(), reference.ravel())[0]),
    }


def _interventions(by_length: dict[int, list[Measured]]) -> Iterator[dict[str, Any]]:
    for length, rows in by_length.items():
        for name in ("none", *rows[0].interventions):
            margins, flagged = zip(*(own.interventions.get(name, own.reading[:2]) for own in rows), strict=True)
            yield {
                "length": length,
                "intervention": name,
                "mean_margin": float(np.mean(margins)),
                **_recall(rows, flagged),
            }
