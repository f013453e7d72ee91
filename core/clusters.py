"""Grouping items that are linked by what they share."""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def connected_labels(traits_of_items: Iterable[Iterable[Hashable]]) -> list[int]:
    """Returns a number for each item, equal for items that share a trait directly or through other items."""
    first_item_with: dict[Hashable, int] = {}
    links = []  # for each item: itself, and the first item that had each of its traits
    for item, traits in enumerate(traits_of_items):
        links.append({item, *(first_item_with.setdefault(trait, item) for trait in traits)})
    starts = [item for item, others in enumerate(links) for _ in others]
    ends = [other for others in links for other in others]
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(links), len(links)))
    labels: list[int] = connected_components(graph, directed=False)[1].tolist()
    return labels
