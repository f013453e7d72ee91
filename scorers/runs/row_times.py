"""How long a run took for a row of each length."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from ...core.families import family_of
from ..data.data import RowInfo
from ..guard import Prediction

SecondsPerRow = dict[str, dict[int, float]]  # by family and length; rows with no set length are under 0

_SAME_BATCH = 0.0005  # seconds; rows that are saved closer together than this were judged together


def share_out(saved: Iterable[tuple[str, Prediction, float]]) -> dict[str, float]:
    """Returns the seconds of each row that was judged, from the moments at which one process saved them.

    A batch's time is divided among its rows by the tokens or the chunks that each has.
    """
    batches: list[tuple[list[float], dict[str, int]]] = []  # the waits before its rows, and each row's weight
    previous = 0.0
    for row_id, prediction, moment in saved:
        wait, previous = moment - previous, moment
        weight = prediction.tokens or len(prediction.chunks)
        if not batches or not weight or wait > _SAME_BATCH:
            batches.append(([], {}))
        waits, weights = batches[-1]
        waits.append(wait)
        if prediction.outcome.status not in ("overflow", "error"):
            weights[row_id] = weight or 1
    seconds: dict[str, float] = {}
    for waits, weights in batches:
        rate = sum(waits) / max(1, sum(weights.values()))
        seconds |= {row_id: rate * weight for row_id, weight in weights.items()}
    return seconds


def mean_by_length(
    rows: Sequence[RowInfo], predictions: Mapping[str, Prediction], seconds: Mapping[str, float], earlier: SecondsPerRow
) -> SecondsPerRow:
    """Averages the seconds of judged rows. One that an earlier, finished run judged took that run's mean."""
    times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    family_names = {config: family_of(config).name for config in {row["config"] for row in rows}}
    for row in rows:
        family, length = family_names[row["config"]], row["target_length"] or 0
        took = seconds.get(row["id"], earlier.get(family, {}).get(length))
        if took is not None and predictions[row["id"]].outcome.status not in ("overflow", "error"):
            times[family][length].append(took)
    return {
        family: {length: round(fmean(by_length[length]), 6) for length in sorted(by_length)}
        for family, by_length in times.items()
    }
