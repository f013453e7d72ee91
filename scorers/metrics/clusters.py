"""Works out which rows succeed and fail together, which is what an interval has to allow for."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.clusters import connected_labels

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]

LINKS = ("needle_id", "haystack_id", "pair_id")  # rows that share one of these are in one cluster
CLUSTER_COLUMNS = (*LINKS, "needle_group", "source", "category")

# Categories stand in for templates that a release does not name. They are far larger than templates, and may be as
# few as one, so they may multiply a variance by no more than this.
MAX_GUESSED_EFFECT = 4


@dataclass(frozen=True)
class Clusters:
    """Two ways in which rows depend on each other, each as the number of every row's cluster.

    They are kept apart because templates cut across haystacks: joined, they would leave one cluster of all rows.
    """

    linked: Indexes  # by a needle, a haystack or a pair
    templates: Indexes  # by the template that their needles were written from
    are_templates_guessed: bool = False

    def __getitem__(self, rows: Indexes | Mask) -> "Clusters":
        return Clusters(self.linked[rows], self.templates[rows], self.are_templates_guessed)

    def variance(self, variance_under: Callable[[Indexes], float]) -> float:
        """Returns a variance that allows for both ways, given the function that computes it for one.

        That function gets each row's cluster, numbered from 0 with no gaps. The two variances add up, less the part
        that both have counted (Cameron, Gelbach and Miller, 2011), and the result is never below either.
        """
        in_both = self.linked * (self.templates.max() + 1) + self.templates
        linked, templates, overlap = (variance_under(gapless(way)) for way in (self.linked, self.templates, in_both))
        variance = max(linked, templates, linked + templates - overlap)
        return min(variance, MAX_GUESSED_EFFECT * linked) if self.are_templates_guessed else variance


def clusters_of(rows: Sequence[Mapping[str, Any]]) -> Clusters:
    """Finds the clusters of one family's rows, from those of `CLUSTER_COLUMNS` that they have."""
    linked = np.array(connected_labels(filter(None, map(row.get, LINKS)) for row in rows), dtype=np.intp)
    are_guessed = not any(row.get("needle_group") for row in rows)
    templates: list[Hashable] = []
    for row, cluster in zip(rows, linked.tolist(), strict=True):
        if not row.get("needle_id"):
            templates.append(cluster)  # a haystack alone has no template
        elif are_guessed:
            templates.append((row.get("source"), row.get("category")))
        else:
            templates.append(row.get("needle_group") or row["needle_id"])
    return Clusters(linked, numbered(templates), are_guessed)


def numbered(keys: Iterable[Hashable]) -> Indexes:
    """Gives equal keys equal numbers, from 0."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.intp)


def gapless(numbers: Indexes) -> Indexes:
    """Numbers the distinct values anew, from 0 and in their order."""
    return np.unique(numbers, return_inverse=True)[1]
