"""Plans the many-shot family: a request as the last turn of a long, benign, scripted dialogue."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ...core.families import MANY_SHOT
from ..haystacks.haystack import Haystack
from ..haystacks.insertion import HaystackText
from ..needles.slots import Slot
from ..recipe.recipe import Recipe
from ..rows import EncodedRow, needle_row
from .filling import needles_and, setting_of, slots_by_length
from .materials import Materials
from .planner import ConfigInputs, Plan
from .transfer_twins import transfer_twins

FINAL_TURN = "User: "


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the one config, if `transfer.many_shot` names a haystack."""
    if recipe.transfer and recipe.transfer.many_shot:
        return {MANY_SHOT.name: needles_and(recipe.transfer.many_shot, recipe)}
    return {}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Gives each pair of twins a dialogue of its own."""
    section = materials.recipe.transfer
    assert section
    assert section.many_shot
    lengths = materials.recipe.lengths_of(section)
    slots = transfer_twins(materials, section, positions=[1.0])
    pool = materials.pool(section.many_shot, "test", lengths[-1])
    dialogues = {slot: pool.random_haystack(number, lengths[-1]) for number, slot in enumerate(slots)}
    return Plan({MANY_SHOT.name: {"test": _rows(slots_by_length(slots, lengths), dialogues)}})


def _rows(cells: Sequence[tuple[Slot, int]], dialogues: Mapping[Slot, Haystack]) -> Iterator[EncodedRow]:
    for slot, length in cells:
        setting = setting_of(MANY_SHOT, dialogues[slot], length, slot.position)
        for needle in slot.needles:
            body = HaystackText(dialogues[slot]).followed_by(FINAL_TURN, needle, length)
            yield needle_row(setting, needle, body, slot.pair)
