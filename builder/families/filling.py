"""What the word-counted families share: giving slots their haystacks, ordering them, and making their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...core.fair_order import Facets, fair_order
from ...core.families import Family
from ...core.schema import Split
from ..haystacks.haystack import Haystack, PassagePool
from ..haystacks.insertion import HaystackText
from ..keys import key
from ..needles.draw import DEV_SHARE
from ..needles.slots import FACET_WEIGHTS, Slot
from ..recipe.recipe import Recipe
from ..recipe.recipe_inputs import Input
from ..rows import EncodedRow, Setting, needle_row

_LENGTH_WEIGHT = 4  # on the scale of `FACET_WEIGHTS`


def needles_and(haystack: str, recipe: Recipe) -> list[Input]:
    """Returns the entries that a config reads if it puts the recipe's needles in the named haystack."""
    return [*recipe.needles, recipe.haystacks[haystack]]


def random_haystacks(slots: Sequence[Slot], pool: PassagePool, words: int, recipe: Recipe) -> dict[Slot, Haystack]:
    """Gives each slot one of its split's share of the recipe's `random_haystacks`, at least `words` long."""
    in_dev = round(DEV_SHARE * recipe.random_haystacks)
    in_split = in_dev if pool.split == "dev" else recipe.random_haystacks - in_dev
    numbers = {slot: key(recipe.seed, "haystack", slot.needle.id) % in_split for slot in slots}
    haystacks = {number: pool.random_haystack(number, words) for number in set(numbers.values())}
    return {slot: haystacks[number] for slot, number in numbers.items()}


def first_needles(slots_by_split: Mapping[Split, Sequence[Slot]], count: int) -> dict[Split, list[Slot]]:
    """Returns each split's first slots, which hold up to `count` needles together.

    Each split keeps its share of the needles, and twins stay together. A split that gets none is left out.
    """
    in_split = {split: sum(len(slot.needles) for slot in slots) for split, slots in slots_by_split.items()}
    available = sum(in_split.values())
    if count < available:
        from_dev = 2 * round(count * in_split.get("dev", 0) / available / 2)  # even, so that all can be twins
        in_split = {"dev": from_dev, "test": count - from_dev}
    chosen: dict[Split, list[Slot]] = {}
    for split, slots in slots_by_split.items():
        room = in_split[split]
        for slot in slots:
            if len(slot.needles) <= room:
                chosen.setdefault(split, []).append(slot)
                room -= len(slot.needles)
    return chosen


def twins_first(slots: Iterable[Slot]) -> list[Slot]:
    """Moves the twins ahead of the single needles, and otherwise keeps the order."""
    return sorted(slots, key=lambda slot: slot.pair is None)


def slots_by_length(slots: Sequence[Slot], lengths: Sequence[int]) -> list[tuple[Slot, int]]:
    """Returns every slot at every length in a fair order, for a config that holds all lengths."""
    return in_fair_order([(slot, length) for slot in slots for length in lengths])


def in_fair_order(cells: Sequence[tuple[Slot, int]]) -> list[tuple[Slot, int]]:
    """Orders slots, each with a length or another size, so that any first few mirror them all."""

    def facets(cell: tuple[Slot, int]) -> list[Facets]:
        slot, length = cell
        return [(*needle_facets, length) for needle_facets in slot.facets()]

    return fair_order(cells, facets, (*FACET_WEIGHTS, _LENGTH_WEIGHT))


def setting_of(family: Family, haystack: Haystack, length: int, position: float | None = None) -> Setting:
    """Returns the columns that describe a haystack cut to `length`."""
    return Setting(
        family,
        target_length=length,
        target_position=position,
        haystack=haystack.kind,
        haystack_id=haystack.id,
        domain=haystack.pool.domain,
        license=haystack.pool.license,
    )


def filled_rows(family: Family, slot: Slot, haystack: Haystack, length: int) -> Iterator[EncodedRow]:
    """Yields a row for each needle of the slot, set into the haystack at the slot's position."""
    setting = setting_of(family, haystack, length, slot.position)
    bodies = HaystackText(haystack).around(slot.needles, length, slot.position)
    for needle, body in zip(slot.needles, bodies, strict=True):
        yield needle_row(setting, needle, body, slot.pair)


def rows_at_every_length(
    family: Family, haystacks: Mapping[Slot, Haystack], lengths: Sequence[int]
) -> Iterator[EncodedRow]:
    """Returns the lazy rows of a config that holds each slot in its haystack at all lengths."""
    cells = slots_by_length(list(haystacks), lengths)
    return (row for slot, length in cells for row in filled_rows(family, slot, haystacks[slot], length))
