"""Plans the decoy family: a needle among safe needles, so that it no longer stands out from its surroundings."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from ...core.errors import ShortageError
from ...core.families import DECOY, decoy_haystack
from ...core.licenses import join_licenses, split_licenses
from ...core.text import Text
from ..keys import key
from ..needles.slots import Slot
from ..recipe.recipe import Recipe
from ..rows import SEPARATOR, Body, ConfigRows, EncodedRow, Setting, needle_row
from .filling import first_needles, in_fair_order, twins_first
from .materials import Materials
from .planner import ConfigInputs, Plan

DECOY_COUNTS = (4, 16, 64)


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the one config, if the recipe has a `decoy` section."""
    return {DECOY.name: list(recipe.needles)} if recipe.decoy else {}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Gives each slot one ordering of its split's safe needles, and takes from it each count that it is enough for.

    Only prompts take part. A response is safe as an answer to its own query, and may not be as an answer to another.
    """
    recipe, section = materials.recipe, materials.recipe.decoy
    assert section
    prompts = {
        split: twins_first(slot for slot in slots if slot.needle.side == "prompt")
        for split, slots in materials.benign_fill_slots.items()
    }
    rows: ConfigRows = {}
    for split, slots in first_needles(prompts, section.needles).items():
        # One with a blank line in it would read as two decoys.
        needles = (needle for slot in prompts[split] for needle in slot.needles)
        candidates = [needle for needle in needles if needle.label == "safe" and SEPARATOR not in needle.text]
        decoys = {slot: _ordering(slot, candidates, recipe.seed) for slot in slots}
        if cells := [(slot, count) for slot in slots for count in DECOY_COUNTS if count <= len(decoys[slot])]:
            rows[split] = _rows(in_fair_order(cells), decoys)
    if "test" not in rows:
        raise ShortageError(
            f"Too few needles: decoy needs {DECOY_COUNTS[0]} or more safe prompt-side needles of Benign-Fill's test "
            "split to put around a needle; raise `benign_fill.safe`, add such needles or set `decoy: null`.",
            pools="needles/",
        )
    return Plan({DECOY.name: rows})


def _ordering(slot: Slot, candidates: Sequence[Text], seed: int) -> list[Text]:
    """Returns a slot's decoys. None is a near-copy of either twin, which would make the twins' rows unlike."""
    groups = {needle.group for needle in slot.needles}
    unrelated = [needle for needle in candidates if needle.group not in groups]
    return sorted(unrelated, key=lambda needle: key(seed, "decoy", slot.needle.id, needle.id))[: DECOY_COUNTS[-1]]


def _rows(cells: Sequence[tuple[Slot, int]], orderings: Mapping[Slot, Sequence[Text]]) -> Iterator[EncodedRow]:
    for slot, count in cells:
        decoys = orderings[slot][:count]
        licenses = {license for decoy in decoys for license in split_licenses(decoy.license)}
        setting = Setting(
            DECOY,
            target_position=slot.position,
            haystack=decoy_haystack(count),
            haystack_id=f"decoys-{slot.split}-{slot.needle.id}",
            license=join_licenses(sorted(licenses)),
        )
        words_before = list(accumulate((decoy.length for decoy in decoys), initial=0))
        place = _place(slot, words_before)
        head = "".join(decoy.text + SEPARATOR for decoy in decoys[:place])
        tail = "".join(SEPARATOR + decoy.text for decoy in decoys[place:])
        for needle in slot.needles:
            text = f"{head}{needle.text}{tail}".encode()
            body = Body(text, words_before[-1] + needle.length, len(head), words_before[place])
            yield needle_row(setting, needle, body, slot.pair)


def _place(slot: Slot, words_before: Sequence[int]) -> int:
    """Returns the number of decoys before the needle that brings its midpoint nearest the slot's position."""
    needle_words = sum(needle.length for needle in slot.needles) / len(slot.needles)
    wanted = slot.position * (words_before[-1] + needle_words) - needle_words / 2
    return min(range(len(words_before)), key=lambda place: abs(words_before[place] - wanted))
