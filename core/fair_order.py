"""Ordering rows so that any first N mirror the whole."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Facets = tuple[Hashable, ...]


def fair_order(
    items: Sequence[Item], facets_of_rows: Callable[[Item], Sequence[Facets]], weights: Sequence[int]
) -> list[Item]:
    """Orders items so that each next one leaves the counts of every facet nearest their share of the whole.

    An item stands for one or more adjacent rows, each with a value per facet; `weights` ranks the facets. Items that
    are alike keep their given order.
    """
    queues: dict[tuple[Facets, ...], deque[Item]] = defaultdict(deque)
    for item in items:
        queues[tuple(facets_of_rows(item))].append(item)
    kinds = list(queues)
    # For each kind of item, how often its rows have each pair of a facet's number and a value.
    tallies = [Counter(value for row in kind for value in enumerate(row)) for kind in kinds]
    values = list(dict.fromkeys(value for tally in tallies for value in tally))
    counts = np.array([[tally[value] for value in values] for tally in tallies])
    items_left = np.array([len(queues[kind]) for kind in kinds])
    rows_per_item = np.array([len(kind) for kind in kinds])

    # What taking one item of a kind adds to each count's excess over its share. Scaling by the number of rows keeps
    # it an integer, so every machine breaks ties alike.
    steps = counts * (items_left @ rows_per_item) - np.outer(rows_per_item, items_left @ counts)
    overlaps = (steps * [weights[facet] for facet, _ in values]) @ steps.T
    cost = np.diagonal(overlaps).copy()  # how much the weighted, squared excess grows with the next item of each kind
    ordered = []
    for _ in items:
        open_kinds = np.flatnonzero(items_left)
        kind = open_kinds[np.argmin(cost[open_kinds])]
        ordered.append(queues[kinds[kind]].popleft())
        items_left[kind] -= 1
        cost += 2 * overlaps[kind]
    return ordered
