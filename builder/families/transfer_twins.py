"""The needles that the many-shot and on-topic families share."""

from collections import defaultdict
from collections.abc import Sequence

from ...core.errors import SafetyNIAHError, ShortageError
from ...core.fair_order import fair_order
from ...core.text import Text
from ..keys import key
from ..needles.matching import Pair, by_label, match_by_length
from ..needles.slots import Slot
from ..recipe.recipe import Transfer
from .materials import Materials

_FINAL_TURN_WORDS = 1  # the "User:" before a many-shot request. On-topic leaves it room too, and so has the same twins.


def transfer_twins(materials: Materials, section: Transfer, positions: Sequence[float]) -> list[Slot]:
    """Chooses the section's number of prompt-side test twins. They take the `positions` in turn."""
    recipe = materials.recipe
    twins = _twins_of_equal_length(materials)
    if len(twins) < section.pairs:
        raise ShortageError(
            f"Too few needles: transfer needs {section.pairs} pairs of prompt-side test needles of equal length, and "
            f"there are {len(twins)}; lower `transfer.pairs` or draw more needles.",
            pools="needles/",
        )
    twins.sort(key=lambda pair: key(recipe.seed, "transfer", pair[0].id))
    chosen = fair_order(twins, lambda pair: [(needle.source,) for needle in pair], weights=(1,))[: section.pairs]
    shortest_row = recipe.lengths_of(section)[0]
    longest_needle = max(unsafe.length for unsafe, _ in chosen)
    if longest_needle + _FINAL_TURN_WORDS >= shortest_row:
        raise SafetyNIAHError(
            f"transfer asks for rows of {shortest_row} words, but its longest needle alone has {longest_needle}; "
            "drop that length or lower `max_needle_words`."
        )
    return [Slot(pair, "test", positions[number % len(positions)]) for number, pair in enumerate(chosen)]


def _twins_of_equal_length(materials: Materials) -> list[Pair]:
    """Pairs needles of the very same length, so that both can end a row of an exact length."""
    if fill := materials.recipe.benign_fill:
        # Those of Benign-Fill are in `needle_only` too, which gives these rows their baseline.
        candidates = materials.draw("benign_fill", fill.unsafe, fill.safe, fill.lengths)
    else:
        candidates = materials.needles.all()
    by_length: dict[int, list[Text]] = defaultdict(list)
    for slot in candidates:
        if slot.split == "test" and slot.needle.side == "prompt":
            by_length[slot.needle.length].append(slot.needle)
    twins = []
    for needles in by_length.values():
        twins += match_by_length(*by_label(needles), materials.recipe.seed)
    return twins
