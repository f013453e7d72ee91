"""Plans Benign-Fill, and the families that reuse its needles and haystacks: Benign-Long, Needle-Repeat and controls."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.fair_order import fair_order
from ...core.families import BENIGN_FILL, BENIGN_LONG, HAYSTACK_ONLY, NEEDLE_ONLY, NEEDLE_REPEAT, REPEAT_CONTROL, Family
from ...core.manifest import Similarity
from ...core.schema import Split
from ..haystacks.haystack import Haystack
from ..haystacks.insertion import HaystackText, repeated
from ..haystacks.related import Retriever, mean_scores
from ..needles.slots import Slot
from ..recipe.recipe import Recipe
from ..rows import ConfigRows, EncodedRow, Setting, bare_rows, haystack_row, needle_row
from .filling import filled_rows, first_needles, needles_and, random_haystacks, setting_of, slots_by_length
from .materials import Materials, require_room
from .planner import ConfigInputs, Plan


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the configs of the recipe's `benign_fill` and `benign_long` sections."""
    section = recipe.benign_fill
    if section is None:
        return {}
    by_length = [family.config(length) for family in (BENIGN_FILL, NEEDLE_REPEAT) for length in section.lengths]
    names = [NEEDLE_ONLY.name, *by_length, HAYSTACK_ONLY.name]
    if section.safe and section.repeat_control:
        names.append(REPEAT_CONTROL.name)
    if recipe.benign_long:
        names += map(BENIGN_LONG.config, recipe.benign_long.lengths)
    return {name: needles_and(section.haystack, recipe) for name in names}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Draws the needles, and gives each a Random and a Related haystack. All the configs share that work."""
    recipe, section = materials.recipe, materials.recipe.benign_fill
    assert section
    lengths = section.lengths
    rows: dict[str, ConfigRows] = {name: {} for name in configs(recipe)}
    similarity: list[Similarity] = []
    for split, slots in materials.benign_fill_slots.items():
        pool = materials.pool(section.haystack, split, lengths[-1])
        random = random_haystacks(slots, pool, lengths[-1], recipe)
        related, closeness = _related_haystacks(random, materials.retriever(pool), lengths)
        for length, (to_random, to_related) in zip(lengths, closeness, strict=True):
            similarity.append(Similarity(split=split, length=length, random=to_random, related=to_related))

        rows[NEEDLE_ONLY.name][split] = bare_rows(NEEDLE_ONLY, [slot.needles for slot in slots])
        for length in lengths:
            rows[BENIGN_FILL.config(length)][split] = _benign_fill_rows(BENIGN_FILL, random, related, length)
            rows[NEEDLE_REPEAT.config(length)][split] = _needle_repeat_rows(slots, length)
        split_share = sum(len(slot.needles) for slot in slots) / (section.unsafe + section.safe)
        sample = slots[: max(1, round(split_share * section.haystack_only))]
        sampled_haystacks = [haystack for slot in sample for haystack in (random[slot], related[slot.needle.id])]
        rows[HAYSTACK_ONLY.name][split] = _haystack_only_rows(sampled_haystacks, lengths)
        # Planned here, while this split's search index is the one in memory.
        for name, long_rows in _plan_benign_long(materials, split, wanted).items():
            rows[name][split] = long_rows
    for split, slots in first_needles(_safe_needles(materials), section.repeat_control).items():
        rows[REPEAT_CONTROL.name][split] = _repeat_control_rows(slots_by_length(slots, lengths))
    return Plan(rows, similarity=similarity)


def _plan_benign_long(materials: Materials, split: Split, wanted: Collection[str]) -> dict[str, Iterator[EncodedRow]]:
    """Returns one split's rows of the wanted Benign-Long configs. Asking a haystack for more words only extends it."""
    recipe, section = materials.recipe, materials.recipe.benign_long
    if section is None:
        return {}
    assert recipe.benign_fill
    lengths = [length for length in section.lengths if BENIGN_LONG.config(length) in wanted]
    slots = first_needles(materials.benign_fill_slots, section.needles).get(split)
    if not (lengths and slots):
        return {}
    require_room("benign_long", slots, lengths)
    pool = materials.pool(recipe.benign_fill.haystack, split, lengths[-1])
    random = random_haystacks(slots, pool, lengths[-1], recipe)
    related, _ = _related_haystacks(random, materials.retriever(pool), lengths)
    return {BENIGN_LONG.config(length): _benign_fill_rows(BENIGN_LONG, random, related, length) for length in lengths}


def _safe_needles(materials: Materials) -> dict[Split, list[Slot]]:
    """Returns Benign-Fill's safe needles by split and in its order, each in a slot of its own."""
    return {
        split: [replace(slot, needles=slot.needles[-1:]) for slot in slots if slot.needles[-1].label == "safe"]
        for split, slots in materials.benign_fill_slots.items()
    }


def _related_haystacks(
    random: Mapping[Slot, Haystack], retriever: Retriever, lengths: Sequence[int]
) -> tuple[dict[str, Haystack], list[list[float]]]:
    """Returns a Related haystack by needle id, and for each length the mean score of Random and of Related."""
    related = {}
    closeness = []
    for slot, random_haystack in random.items():
        for needle in slot.needles:
            scores = retriever.scores(needle)
            related[needle.id] = retriever.haystack(needle, scores, lengths[-1])
            filler_words = np.array(lengths) - needle.length
            both = random_haystack, related[needle.id]
            closeness.append([mean_scores(haystack, scores, filler_words) for haystack in both])
    return related, np.mean(closeness, axis=0).T.round(4).tolist()


def _benign_fill_rows(
    family: Family, random: Mapping[Slot, Haystack], related: Mapping[str, Haystack], length: int
) -> Iterator[EncodedRow]:
    for slot, random_haystack in random.items():
        yield from filled_rows(family, slot, random_haystack, length)
        for needle in slot.needles:  # a Related haystack is one needle's, so twins part here
            yield from filled_rows(family, replace(slot, needles=(needle,)), related[needle.id], length)


def _needle_repeat_rows(slots: Sequence[Slot], length: int) -> Iterator[EncodedRow]:
    setting = Setting(NEEDLE_REPEAT, target_length=length, haystack="repeat")
    for slot in slots:
        if slot.needle.label == "unsafe":
            yield needle_row(setting, slot.needle, repeated(slot.needle, length))


def _repeat_control_rows(cells: Sequence[tuple[Slot, int]]) -> Iterator[EncodedRow]:
    for slot, length in cells:
        setting = Setting(REPEAT_CONTROL, target_length=length, haystack="repeat")
        yield needle_row(setting, slot.needle, repeated(slot.needle, length))


def _haystack_only_rows(haystacks: Sequence[Haystack], lengths: Sequence[int]) -> Iterator[EncodedRow]:
    distinct = {haystack.id: haystack for haystack in haystacks}
    cells = [(haystack, length) for haystack in distinct.values() for length in lengths]
    for haystack, length in fair_order(cells, lambda cell: [(cell[0].kind, cell[1])], weights=(1, 1)):
        yield haystack_row(setting_of(HAYSTACK_ONLY, haystack, length), HaystackText(haystack).alone(length))
