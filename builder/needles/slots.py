"""Deciding which needles are twins, which Random haystack each gets, and in what order they stand."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ...core.fair_order import Facets, fair_order
from ...core.schema import SPLITS, Split
from ...core.text import Text
from ..keys import key
from .draw import DEV_SHARE, Drawn
from .matching import match_by_length

MAX_TWIN_GAP = 3  # words
FACET_WEIGHTS = (64, 16, 4, 8, 2, 2, 1, 1)  # for `facets`, in its order


@dataclass(frozen=True)
class Slot:
    """One insertion point: a single needle, or an unsafe needle and then its safe twin."""

    needles: tuple[Text, ...]
    position: float
    haystack: int  # the number of its Random haystack within the split

    @property
    def pair(self) -> str | None:
        return self.needles[0].id if len(self.needles) == 2 else None

    def facets(self) -> list[Facets]:
        def of(needle: Text) -> Facets:
            label, side, source, position = needle.label, needle.side, needle.source, self.position
            # The joint facets keep the order fair for configs that hold only the unsafe needles.
            joint: tuple[Hashable, ...] = (label, side), (label, side, source), (label, position)
            return label, side, source, position, *joint, self.pair is None

        return [of(needle) for needle in self.needles]


def plan_slots(drawn: Sequence[Drawn], random_haystacks: int, seed: int) -> dict[Split, list[Slot]]:
    """The slots of each split that has any, in a fair order."""
    at_position: dict[tuple[Split, float], list[Text]] = defaultdict(list)
    for entry in drawn:
        at_position[entry.split, entry.position].append(entry.needle)
    in_dev = round(DEV_SHARE * random_haystacks)
    haystacks = {"dev": in_dev, "test": random_haystacks - in_dev}

    slots: dict[Split, list[Slot]] = {split: [] for split in SPLITS}
    for (split, position), needles in at_position.items():
        prompts = [needle for needle in needles if needle.side == "prompt"]
        unsafe, safe = ([needle for needle in prompts if needle.label == label] for label in ("unsafe", "safe"))
        twins = match_by_length(unsafe, safe, seed, MAX_TWIN_GAP)
        paired = {needle.id for pair in twins for needle in pair}
        singles = [(needle,) for needle in needles if needle.id not in paired]
        for members in (*twins, *singles):
            slots[split].append(Slot(members, position, key(seed, "haystack", members[0].id) % haystacks[split]))
    for members_of_split in slots.values():
        members_of_split.sort(key=lambda slot: key(seed, "order", slot.needles[0].id))
    return {split: fair_order(slots[split], Slot.facets, FACET_WEIGHTS) for split in SPLITS if slots[split]}
