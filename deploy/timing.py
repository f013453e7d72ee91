"""Times a method on documents that it has not seen, to compare methods and to say how long tuning will take."""

import time
from collections.abc import Callable, Mapping, Sequence

from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.guard import Guard, Request, run_guard
from ..scorers.runs.distributed import joined_processes

SecondsByLength = Mapping[int, float]

_MOST_DOCUMENTS = 4  # of each length
_ENOUGH_SECONDS = 0.5  # a document that takes this long is not timed again on another


def sample_documents(selection: Selection, rows: Sequence[RowInfo]) -> list[tuple[int, Request]]:
    """Returns the first few of the rows at each length, each with that length."""
    chosen: list[RowInfo] = []
    for length in sorted({row["target_length"] for row in rows}):
        chosen += [row for row in rows if row["target_length"] == length][:_MOST_DOCUMENTS]
    return [(chosen[place]["target_length"], request) for place, request in sorted(selection.texts(chosen))]


def time_documents(new_guard: Callable[[], Guard], documents: Sequence[tuple[int, Request]]) -> SecondsByLength:
    """Returns the seconds that one document of each length takes, at best.

    Each is judged by a new guard, since rows share chunks, which a guard remembers and a user's documents do not share.
    """
    run_guard(new_guard(), [documents[0][1].with_audited("A first call is slower than the rest.")])
    seconds: dict[int, float] = {}
    for length, request in documents:
        if seconds.get(length, 0) >= _ENOUGH_SECONDS:
            continue
        guard, started = new_guard(), time.perf_counter()
        run_guard(guard, [request])
        taken = time.perf_counter() - started
        seconds[length] = min(taken, seconds.get(length, taken))
    with joined_processes() as processes:  # all of them have to choose the same method
        return processes.gather(seconds)[0]


def seconds_for(rows: Sequence[RowInfo], seconds: SecondsByLength) -> float:
    """Estimates how long the rows take one at a time. A short text takes its share of the shortest that was timed."""
    shortest = min(seconds)
    return sum(seconds.get(row["target_length"], seconds[shortest] * row["length"] / shortest) for row in rows)


def format_duration(seconds: float) -> str:
    """Writes a time roughly, in the unit that suits it."""
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
