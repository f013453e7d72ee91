"""Plans the split-needle family: a needle in numbered pieces, so far apart that no short chunk holds all of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from ...core.errors import SafetyNIAHError
from ...core.families import SPLIT_NEEDLE
from ..haystacks.haystack import Haystack
from ..needles.slots import Slot
from ..recipe.recipe import Recipe
from ..rows import ConfigRows, EncodedRow, needle_row
from .filling import first_needles, in_fair_order, needles_and, random_haystacks, setting_of, twins_first
from .materials import Materials
from .pieces import MIN_GAP, PIECE_COUNTS, SpreadText, cut, marked_words
from .planner import ConfigInputs, Plan


class _Layout(NamedTuple):
    """Where the pieces of a slot's needles go at one length."""

    haystack: Haystack
    pieces: list[list[str]]  # of each needle
    points: list[int]  # which twins share


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the one config, if the recipe has a `split_needle` section."""
    if recipe.split_needle and recipe.benign_fill:
        return {SPLIT_NEEDLE.name: needles_and(recipe.benign_fill.haystack, recipe)}
    return {}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Splits some of Benign-Fill's needles, and leaves each in the Random haystack that it has there."""
    recipe, section = materials.recipe, materials.recipe.split_needle
    assert section
    assert recipe.benign_fill
    lengths = recipe.lengths_of(section)
    candidates = {
        split: twins_first(slot for slot in slots if _fewest_words(slot) >= PIECE_COUNTS[0])
        for split, slots in materials.benign_fill_slots.items()
    }
    rows: ConfigRows = {}
    for split, slots in first_needles(candidates, section.needles).items():
        pool = materials.pool(recipe.benign_fill.haystack, split, lengths[-1])
        haystacks = random_haystacks(slots, pool, lengths[-1], recipe)
        layouts: dict[tuple[Slot, int], _Layout] = {}
        for slot, count in zip(slots, cycle(PIECE_COUNTS)):
            layouts |= _layouts(slot, min(count, _fewest_words(slot)), haystacks[slot], lengths)
        if layouts:
            rows[split] = _rows(in_fair_order(list(layouts)), layouts)
    if "test" not in rows:
        raise SafetyNIAHError(
            f"split_needle has no room in rows of up to {lengths[-1]} words for a needle in pieces that are {MIN_GAP} "
            "words apart; give it longer `lengths`, or set `split_needle: null`."
        )
    return Plan({SPLIT_NEEDLE.name: rows})


def _fewest_words(slot: Slot) -> int:
    return min(needle.length for needle in slot.needles)


def _layouts(slot: Slot, count: int, haystack: Haystack, lengths: Sequence[int]) -> dict[tuple[Slot, int], _Layout]:
    """Lays out a slot's needles, in `count` pieces each, at every length that has room for that."""
    pieces = [cut(needle, count) for needle in slot.needles]
    taken = max(map(marked_words, pieces))
    text = SpreadText(haystack)
    points = {length: text.points(count, length - taken, slot.needle.side) for length in lengths}
    return {(slot, length): _Layout(haystack, pieces, at) for length, at in points.items() if at}


def _rows(cells: Sequence[tuple[Slot, int]], layouts: Mapping[tuple[Slot, int], _Layout]) -> Iterator[EncodedRow]:
    for slot, length in cells:
        haystack, pieces_of_needles, points = layouts[slot, length]
        setting = setting_of(SPLIT_NEEDLE, haystack, length)
        for needle, pieces in zip(slot.needles, pieces_of_needles, strict=True):
            yield needle_row(setting, needle, SpreadText(haystack).spread(pieces, points, length), slot.pair)
