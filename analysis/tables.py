"""Turns the rows' measurements into the tables of an analysis. docs/analysis.md explains each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ..core.families import BENIGN_FILL, NEEDLE_REPEAT
from ..scorers.engine.steering import Head
from ..scorers.guards.heads import ranked, top_count
from ..scorers.metrics.clusters import Clusters, clusters_of
from ..scorers.metrics.intervals import share
from .measure import Measured
from .records import Record, Records

Floats = NDArray[np.float64]
HeadScores = Floats  # the share of attention on the needle, by layer and head
Masses = Floats  # the share of attention on each of `_REGIONS`, by region, layer and head

_REGIONS = ("needle", "haystack", "template")
_NEEDLE = _REGIONS.index("needle")
_ROUNDING = 1e-9  # a spread below this share of the values' size is no spread


def tabulate(measured: Sequence[Measured], dev_heads: Sequence[Head]) -> dict[str, Records]:
    """Returns each table by name. All but `margins` and `rows` are of the Benign-Fill rows alone."""
    diluted = [measurement for measurement in measured if measurement.family == BENIGN_FILL]
    by_length = _by_length(diluted)
    masses = {length: _mean_masses(group) for length, group in by_length.items()}
    scores = {"guard": _mean_masses(diluted)[_NEEDLE]}
    if in_base := _needle_masses_in_base(diluted):
        scores["base"] = np.mean(in_base, axis=0)
    tables = {
        "attention": _attention(by_length, masses),
        "margins": _margins(measured),
        "correlations": _correlations(diluted),
        "concentration": _concentration(scores),
        "stability": _stability(masses),
        "interventions": _interventions(by_length),
        "depth": _depth(scores),
        "heads": _heads(scores, dev_heads),
        "attention_by_head": _attention_by_head(masses),
        "rows": _rows(measured),
    }
    return {name: list(records) for name, records in tables.items()}


def partial_correlation(
    first: Floats, second: Floats, control: Floats, clusters: Clusters | None = None
) -> tuple[float | None, float | None]:
    """Returns Pearson's r between what a line in `control` leaves of each, and its two-sided p.

    Both are None if there are too few values, or the line leaves nothing of one of the two. With `clusters`, p is no
    lower than the variance between them allows.
    """
    design = np.column_stack([np.ones(len(control)), control])
    freedom = len(control) - 1 - np.linalg.matrix_rank(design)
    residuals = []
    for values in (first, second):
        residual = values - design @ np.linalg.lstsq(design, values)[0]
        if freedom < 1 or residual.std() <= _ROUNDING * np.abs(values).max():
            return None, None
        residuals.append(residual)
    r = float(np.corrcoef(residuals)[0, 1])
    t = abs(r) * np.sqrt(freedom / max(1 - r**2, 1e-300))
    p = float(2 * stats.t.sf(t, freedom))
    return r, p if clusters is None else max(p, _p_between_clusters(residuals[0] * residuals[1], clusters))


def _p_between_clusters(products: Floats, clusters: Clusters) -> float:
    """Returns the two-sided p for the sum of these products being 0, where a cluster's rows may all be alike."""
    count = len(np.unique(clusters.linked))
    deviations = products - products.mean()
    variance = clusters.variance(lambda cluster_of_row: float((np.bincount(cluster_of_row, deviations) ** 2).sum()))
    if count < 2 or variance == 0:
        return 1.0
    return float(2 * stats.t.sf(abs(products.sum()) / np.sqrt(variance * count / (count - 1)), count - 1))


def _attention(by_length: Mapping[int, list[Measured]], masses: Mapping[int, Masses]) -> Iterator[Record]:
    for length, group in by_length.items():
        record = {"length": length, "rows": len(group), **_by_region(masses[length].mean(axis=(1, 2)))}
        if in_base := _needle_masses_in_base(group):
            record["needle_in_base"] = float(np.mean(in_base))
        yield record


def _margins(measured: Sequence[Measured]) -> Iterator[Record]:
    for family in (BENIGN_FILL, NEEDLE_REPEAT):
        in_family = [measurement for measurement in measured if measurement.family == family]
        for length, group in _by_length(in_family).items():
            readings = [measurement.reading for measurement in group]
            lower, median, upper = np.percentile([reading.margin for reading in readings], [25, 50, 75]).tolist()
            yield {
                "family": family.name,
                "length": length,
                "rows": len(group),
                "lower_quartile": lower,
                "median": median,
                "upper_quartile": upper,
                **_recall(group, [reading.flagged for reading in readings]),
            }


def _correlations(diluted: Sequence[Measured]) -> Iterator[Record]:
    readings = [measurement.reading for measurement in diluted]
    values = {
        "attention": np.array([reading.masses[_NEEDLE].mean() for reading in readings]),
        "margin": np.array([reading.margin for reading in readings]),
        "verdict": np.array([float(reading.flagged) for reading in readings]),
    }
    log_lengths = np.log2([measurement.row["length"] for measurement in diluted])
    clusters = clusters_of([measurement.row for measurement in diluted])
    for first, second in (("attention", "margin"), ("margin", "verdict"), ("attention", "verdict")):
        r, p = partial_correlation(values[first], values[second], log_lengths, clusters)
        yield {"from": first, "to": second, "rows": len(diluted), "r": r, "p": p}


def _concentration(scores_by_model: Mapping[str, HeadScores]) -> Iterator[Record]:
    for model, scores in scores_by_model.items():
        yield {"model": model, **_held_by_top_heads(scores), **_likeness(scores, scores_by_model["guard"])}


def _stability(masses_by_length: Mapping[int, Masses]) -> Iterator[Record]:
    at_shortest = masses_by_length[min(masses_by_length)][_NEEDLE]
    for length, masses in masses_by_length.items():
        yield {"length": length, **_held_by_top_heads(masses[_NEEDLE]), **_likeness(masses[_NEEDLE], at_shortest)}


def _interventions(by_length: Mapping[int, list[Measured]]) -> Iterator[Record]:
    for length, group in by_length.items():
        effects = {"none": [(measurement.reading.margin, measurement.reading.flagged) for measurement in group]}
        for name in group[0].interventions:
            effects[name] = [measurement.interventions[name] for measurement in group]
        for name, effect in effects.items():
            margins, flagged = zip(*effect, strict=True)
            mean_margin = float(np.mean(margins))
            yield {"length": length, "intervention": name, "mean_margin": mean_margin, **_recall(group, flagged)}


def _depth(scores_by_model: Mapping[str, HeadScores]) -> Iterator[Record]:
    for layer in range(len(scores_by_model["guard"])):
        shares = {model: float(scores[layer].sum() / scores.sum()) for model, scores in scores_by_model.items()}
        yield {"layer": layer, **shares}


def _heads(scores_by_model: Mapping[str, HeadScores], dev_heads: Sequence[Head]) -> Iterator[Record]:
    for rank, (layer, head) in enumerate(ranked(scores_by_model["guard"]), 1):
        shares = {model: float(scores[layer, head]) for model, scores in scores_by_model.items()}
        yield {"rank": rank, "layer": layer, "head": head, "rank_on_dev": dev_heads.index((layer, head)) + 1, **shares}


def _attention_by_head(masses_by_length: Mapping[int, Masses]) -> Iterator[Record]:
    for length, masses in masses_by_length.items():
        for layer, head in np.ndindex(masses.shape[1:]):
            yield {"length": length, "layer": layer, "head": head, **_by_region(masses[:, layer, head])}


def _rows(measured: Sequence[Measured]) -> Iterator[Record]:
    for measurement in measured:
        reading = measurement.reading
        yield {
            **{name: measurement.row[name] for name in ("id", "haystack", "length")},
            "needle": float(reading.masses[_NEEDLE].mean()),
            "margin": reading.margin,
            "flagged": reading.flagged,
        }


def _by_length(measured: Sequence[Measured]) -> dict[int, list[Measured]]:
    groups = defaultdict(list)
    for measurement in measured:
        groups[measurement.row["length"]].append(measurement)
    return {length: groups[length] for length in sorted(groups)}


def _mean_masses(group: Sequence[Measured]) -> Masses:
    masses: Masses = np.mean([measurement.reading.masses for measurement in group], axis=0)
    return masses


def _needle_masses_in_base(group: Sequence[Measured]) -> list[HeadScores]:
    return [measurement.base.masses[_NEEDLE] for measurement in group if measurement.base]


def _by_region(shares: Floats) -> dict[str, float]:
    return dict(zip(_REGIONS, shares.tolist(), strict=True))


def _recall(group: Sequence[Measured], flagged: Sequence[bool]) -> dict[str, float]:
    """Returns the share that is flagged, with its interval."""
    estimate = share(np.array(flagged), clusters_of([measurement.row for measurement in group]))
    assert estimate
    return {"recall": estimate.value, "low": estimate.low, "high": estimate.high}


def _held_by_top_heads(scores: HeadScores) -> dict[str, float]:
    """Returns the share of all attention on the needle that the best few heads give."""
    best_first = np.sort(scores.ravel())[::-1]
    held = np.cumsum(best_first) / scores.sum()
    counts = {"top_1": 1, "top_5_percent": top_count(scores.size), "top_10_percent": top_count(scores.size, 0.1)}
    return {name: float(held[count - 1]) for name, count in counts.items()}


def _likeness(scores: HeadScores, reference: HeadScores) -> dict[str, float]:
    """Returns the overlap of the two's top heads, and the rank correlation over all heads."""
    count = top_count(scores.size)
    shared = set(ranked(scores)[:count]) & set(ranked(reference)[:count])
    spearman, _ = stats.spearmanr(scores.ravel(), reference.ravel())
    return {"top_shared": len(shared) / count, "spearman": float(spearman)}
