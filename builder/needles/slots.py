"""Slots, which say where needles go, and deciding which needles share one as twins."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...core.fair_order import Facets, fair_order
from ...core.schema import SPLITS, Split
from ...core.text import Text
from ..keys import key
from .forms import Layout, layout_of
from .matching import by_label, match_by_length

MAX_TWIN_GAP = 3  # words
FACET_WEIGHTS = (64, 16, 4, 8, 2, 2, 1, 1)  # for `Slot.facets`, in its order


@dataclass(frozen=True)
class Slot:
    """One insertion point: a single needle, or an unsafe needle and then its safe twin."""

    needles: tuple[Text, ...]
    split: Split
    position: float  # of the needle's midpoint, as a share of the row

    @property
    def needle(self) -> Text:
        """The only needle, or the unsafe one of twins."""
        return self.needles[0]

    @property
    def pair(self) -> str | None:
        """The id that names the pair, if the slot holds twins."""
        return self.needle.id if len(self.needles) == 2 else None

    def facets(self) -> list[Facets]:
        """Returns, for each needle, the traits that any first rows of a config should have in fair shares."""
        facets: list[Facets] = []
        for needle in self.needles:
            label, side, source, position = needle.label, needle.side, needle.source, self.position
            # The joint facets keep the order fair for configs that hold only the unsafe needles.
            joint = (label, side), (label, side, source), (label, position)
            facets.append((label, side, source, position, *joint, self.pair is None))
        return facets


def pair_and_order(singles: Sequence[Slot], seed: int) -> dict[Split, list[Slot]]:
    """Joins single needles into twins where it can, and returns the slots of each split that has any, in a fair order.

    Twins are prompt-side, have one split, position and layout, and differ in length by at most `MAX_TWIN_GAP`.
    """
    alike: dict[tuple[Split, float, Layout], list[Text]] = defaultdict(list)
    for slot in singles:
        alike[slot.split, slot.position, layout_of(slot.needle.text)].append(slot.needle)

    slots: dict[Split, list[Slot]] = {split: [] for split in SPLITS}
    for (split, position, _), needles in alike.items():
        unsafe, safe = by_label([needle for needle in needles if needle.side == "prompt"])
        twins = match_by_length(unsafe, safe, seed, MAX_TWIN_GAP)
        paired_ids = {needle.id for pair in twins for needle in pair}
        unpaired = [(needle,) for needle in needles if needle.id not in paired_ids]
        slots[split] += [Slot(members, split, position) for members in (*twins, *unpaired)]
    for split in SPLITS:
        slots[split].sort(key=lambda slot: key(seed, "order", slot.needle.id))
    return {split: fair_order(slots[split], Slot.facets, FACET_WEIGHTS) for split in SPLITS if slots[split]}
