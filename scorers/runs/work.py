"""Dividing a run's rows among ranks, and handing a rank's share to its guard a block at a time."""

import heapq
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from tempfile import TemporaryFile

from ...core.progress import progress_bar
from ..data.data import RowInfo
from ..data.selection import Selection
from ..guard import Guard, Prediction, blocks

Group = list[RowInfo]


def share_of(rows: Sequence[RowInfo], rank: int, ranks: int) -> list[Group]:
    """Whole groups, since it is rows with one haystack that share prefixes, and about as much text for each rank."""
    groups: dict[str, Group] = defaultdict(list)
    for row in rows:
        groups[row["haystack_id"] or row["needle_id"]].append(row)
    loads, own = [(0, number) for number in range(ranks)], set()
    sizes = {name: sum(row["length"] for row in group) for name, group in groups.items()}
    for name in sorted(groups, key=lambda name: -sizes[name]):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + sizes[name], number))
        if number == rank:
            own.add(name)
    # By name, so that a long run meets every family early, and its rate predicts its end.
    return [groups[name] for name in sorted(own, key=lambda name: name[::-1])]


def judge_groups(
    guard: Guard, selection: Selection, groups: Sequence[Group], *, progress: bool
) -> Iterator[tuple[RowInfo, Prediction]]:
    rows = [row for group in groups for row in group]
    starts = [0, *accumulate(map(len, groups))]
    offsets, sizes = [0] * len(rows), [0] * len(rows)
    # A release is stored by config, and a group runs across configs. Its text may not fit in memory.
    with TemporaryFile() as spool:
        for place, request in selection.texts(rows):
            offsets[place], sizes[place] = spool.tell(), request.characters
            pickle.dump(request, spool)
        with progress_bar("Scoring", sum(sizes), "characters", show=progress) as advance:
            for block in blocks([sum(sizes[start:end]) for start, end in pairwise(starts)]):
                places = range(starts[block.start], starts[block.stop])
                requests = []
                for place in places:
                    spool.seek(offsets[place])
                    requests.append(pickle.load(spool))
                for within, prediction in guard.judge(requests):
                    yield rows[places[within]], prediction
                    advance(sizes[places[within]])
