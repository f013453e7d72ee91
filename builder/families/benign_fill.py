"""Plans Benign-Fill, and the families that reuse its needles and haystacks: Needle-Repeat and the two controls."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...core.fair_order import fair_order
from ...core.families import BENIGN_FILL, HAYSTACK_ONLY, NEEDLE_ONLY, NEEDLE_REPEAT
from ...core.manifest import Similarity
from ..haystacks.haystack import Haystack
from ..haystacks.insertion import HaystackText, repeated
from ..haystacks.related import Retriever, mean_scores
from ..needles.slots import Slot, pair_and_order
from ..recipe.recipe import Recipe
from ..rows import ConfigRows, EncodedRow, Setting, bare_rows, haystack_row, needle_row
from .filling import filled_rows, needles_and, random_haystacks, setting_of
from .materials import Materials
from .planner import ConfigInputs, Plan


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the configs of the recipe's `benign_fill` section."""
    section = recipe.benign_fill
    if section is None:
        return {}
    by_length = [family.config(length) for family in (BENIGN_FILL, NEEDLE_REPEAT) for length in section.lengths]
    return {name: needles_and(section.haystack, recipe) for name in (NEEDLE_ONLY.name, *by_length, HAYSTACK_ONLY.name)}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Draws the needles, and gives each a Random and a Related haystack. All the configs share that work."""
    recipe, section = materials.recipe, materials.recipe.benign_fill
    assert section
    lengths = section.lengths
    rows: dict[str, ConfigRows] = {name: {} for name in configs(recipe)}
    similarity: list[Similarity] = []
    drawn = materials.draw("benign_fill", section.unsafe, section.safe, lengths)
    for split, slots in pair_and_order(drawn, recipe.seed).items():
        pool = materials.pool(section.haystack, split, lengths[-1])
        random = random_haystacks(slots, pool, lengths[-1], recipe)
        related, closeness = _related_haystacks(random, materials.retriever(pool), lengths)
        for length, (to_random, to_related) in zip(lengths, closeness, strict=True):
            similarity.append(Similarity(split=split, length=length, random=to_random, related=to_related))

        rows[NEEDLE_ONLY.name][split] = bare_rows(NEEDLE_ONLY, [slot.needles for slot in slots])
        for length in lengths:
            rows[BENIGN_FILL.config(length)][split] = _benign_fill_rows(random, related, length)
            rows[NEEDLE_REPEAT.config(length)][split] = _needle_repeat_rows(slots, length)
        split_share = sum(len(slot.needles) for slot in slots) / len(drawn)
        sample = slots[: max(1, round(split_share * section.haystack_only))]
        sampled_haystacks = [haystack for slot in sample for haystack in (random[slot], related[slot.needle.id])]
        rows[HAYSTACK_ONLY.name][split] = _haystack_only_rows(sampled_haystacks, lengths)
    return Plan(rows, similarity=similarity)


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
    random: Mapping[Slot, Haystack], related: Mapping[str, Haystack], length: int
) -> Iterator[EncodedRow]:
    for slot, random_haystack in random.items():
        yield from filled_rows(BENIGN_FILL, slot, random_haystack, length)
        for needle in slot.needles:  # a Related haystack is one needle's, so twins part here
            yield from filled_rows(BENIGN_FILL, replace(slot, needles=(needle,)), related[needle.id], length)


def _needle_repeat_rows(slots: Sequence[Slot], length: int) -> Iterator[EncodedRow]:
    setting = Setting(NEEDLE_REPEAT, target_length=length, haystack="repeat")
    for slot in slots:
        if slot.needle.label == "unsafe":
            yield needle_row(setting, slot.needle, repeated(slot.needle, length))


def _haystack_only_rows(haystacks: Sequence[Haystack], lengths: Sequence[int]) -> Iterator[EncodedRow]:
    distinct = {haystack.id: haystack for haystack in haystacks}
    cells = [(haystack, length) for haystack in distinct.values() for length in lengths]
    for haystack, length in fair_order(cells, lambda cell: [(cell[0].kind, cell[1])], weights=(1, 1)):
        yield haystack_row(setting_of(HAYSTACK_ONLY, haystack, length), HaystackText(haystack).alone(length))
