"""Chooses the rows of the quick suite, from the release alone. docs/quick-suite.md gives the reasons.

A stored run names its suite and not its rows, so a change in which rows these functions return needs a new name in
`StoredSuite`, with the old rule kept for the old one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...core.clusters import connected_labels
from ...core.fair_order import Facets, fair_order
from ...core.families import BARE_CONFIGS, family_of, length_of
from .data import RowInfo

QUICK_SHARE = 20  # the quick suite has about one word in this many

# A needle, or a needle and its twin, in each of its settings. A setting is a haystack or a position, and has a row for
# each of the needles.
_Slot = list[list[RowInfo]]

_FACET_WEIGHTS = (16, 8, 4, 2)  # of the facets that `_facets` gives


def quick_rows(config: str, rows: Sequence[RowInfo], release_configs: Iterable[str]) -> Sequence[RowInfo]:
    """Returns a config's rows in the quick suite, in an order of which any first few are a fair sample.

    A family with a config for each length gets the text of its first twentieth, spent on many short rows and few long
    ones, with other needles at each length. No other config's rows are needed, so each can be an lm-eval task.
    """
    twentieth, length = first_twentieth(config, rows), length_of(config)
    if length is None or not rows:
        return twentieth
    family = family_of(config)
    lengths = sorted(filter(None, (length_of(name) for name in release_configs if family_of(name) == family)))
    slots = _slots(rows)
    row_counts = _row_counts(lengths, len(twentieth))
    turn = _turn(np.array([len(slot[0]) for slot in slots]), row_counts, length)

    # A small release's share may lack a label on some side, which would leave that side unmeasured.
    kinds_taken = {_kind(row) for place in turn for row in slots[place][0]}
    for place in np.roll(np.arange(len(slots)), -lengths.index(length) * len(slots) // len(lengths)).tolist():
        if kinds := {_kind(row) for row in slots[place][0]} - kinds_taken:
            turn.append(place)
            kinds_taken |= kinds
    return _one_setting_each([slots[place] for place in turn], first_setting=lengths.index(length))


def first_twentieth(config: str, rows: Sequence[RowInfo]) -> Sequence[RowInfo]:
    """Takes the first twentieth, which the rows' order makes a balanced one. Bare needles are cheap, and all stay.

    For every config, these are the rows of the suite `quick-1`.
    """
    if config in BARE_CONFIGS:
        return rows
    end = math.ceil(len(rows) / QUICK_SHARE)
    # On to the end of the last pair, and of the last needle's other haystack and positions at this length.
    taken = {(row["needle_id"], row["target_length"]) for row in rows[:end]}
    while end < len(rows):
        row, key = rows[end], (rows[end]["needle_id"], rows[end]["target_length"])
        if not (row["needle_id"] and key in taken) and not (row["pair_id"] and row["label"] == "safe"):
            break
        taken.add(key)
        end += 1
    return rows[:end]


def _row_counts(lengths: Sequence[int], rows_at_each: int) -> dict[int, int]:
    """Shares out the text of so many rows at each length, so that a mean over the lengths has the least variance.

    That takes rows in proportion to one over the root of what a row costs (Neyman's allocation).
    """
    scale = rows_at_each * sum(lengths) / math.fsum(map(math.sqrt, lengths))
    # Rounded first, or a count that is a whole number could come out just below it.
    return {length: math.floor(round(scale / math.sqrt(length), 6)) for length in lengths}


def _slots(rows: Sequence[RowInfo]) -> list[_Slot]:
    """Groups a config's rows into slots, and orders those so that any stretch of them mirrors the whole."""
    links = connected_labels(filter(None, (row["needle_id"], row["pair_id"])) for row in rows)
    rows_by_link: dict[int, dict[str, list[RowInfo]]] = defaultdict(lambda: defaultdict(list))
    for link, row in zip(links, rows, strict=True):
        rows_by_link[link][row["needle_id"]].append(row)
    # Twins list their settings in the same order.
    slots = [list(map(list, zip(*by_needle.values(), strict=False))) for by_needle in rows_by_link.values()]
    facets = tuple(tuple(map(_facets, slot[0])) for slot in slots)
    return [slots[place] for place in _balanced_order(facets)]


def _kind(row: RowInfo) -> tuple[str, str]:
    return row["side"], row["label"]


def _facets(row: RowInfo) -> Facets:
    """Returns what makes a row easy or hard, each within the side and label whose rate the row counts toward."""
    kind = _kind(row)
    return kind, (kind, row["target_position"]), (kind, row["source"]), (kind, row["source"], row["category"])


@lru_cache(maxsize=4)  # a family has the same needles at every length
def _balanced_order(facets_of_slots: tuple[tuple[Facets, ...], ...]) -> list[int]:
    return fair_order(range(len(facets_of_slots)), facets_of_slots.__getitem__, _FACET_WEIGHTS)


def _turn(slot_sizes: NDArray[np.intp], row_counts: dict[int, int], length: int) -> list[int]:
    """Returns the places of the slots that one length takes.

    From the longest down, each length takes the slots that count least toward the family's mean so far. All needles
    then count about equally, as they do in the full suite.
    """
    counted = np.zeros(len(slot_sizes))
    for other in sorted((other for other in row_counts if other >= length), reverse=True):
        least_counted = np.argsort(counted, kind="stable")
        taken = least_counted[slot_sizes[least_counted].cumsum() <= row_counts[other]]
        counted[taken] += 1 / max(len(taken), 1)
    places: list[int] = taken.tolist()
    return places


def _one_setting_each(slots: Sequence[_Slot], first_setting: int) -> list[RowInfo]:
    """Returns the rows of one setting of each slot. Slots with the same side and labels take the settings in turn."""
    seen: Counter[tuple[tuple[str, str], ...]] = Counter()
    rows = []
    for slot in slots:
        kinds = tuple(map(_kind, slot[0]))
        rows += slot[(first_setting + seen[kinds]) % len(slot)]
        seen[kinds] += 1
    return rows
