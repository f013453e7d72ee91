"""The transfer sets that put a request in a new kind of surroundings: a scripted dialogue, or articles on its topic."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...core.errors import SafetyNIAHError
from ...core.fair_order import fair_order
from ...core.families import MANY_SHOT, ON_TOPIC
from ...core.text import Text
from ..haystacks.haystack import Haystack
from ..haystacks.insertion import HaystackText
from ..keys import key
from ..needles.matching import match_by_length
from ..needles.slots import Slot
from ..recipe.recipe import Transfer
from ..rows import ConfigRows, EncodedRow, needle_row
from .longguard import filled_rows, setting_of, slots_by_length
from .materials import Materials

FINAL_TURN = "User: "
_FINAL_TURN_WORDS = 1


def plan_many_shot(materials: Materials, section: Transfer, haystack: str) -> ConfigRows:
    lengths = materials.recipe.lengths_of(section)
    slots = _slots(materials, section, positions=[1.0])
    pool = materials.pools(haystack)["test"]
    pool.require(lengths[-1])
    dialogues = {slot: pool.random_haystack(slot.haystack, lengths[-1]) for slot in slots}
    return {"test": _many_shot_rows(slots_by_length(slots, lengths), dialogues)}


def plan_on_topic(materials: Materials, section: Transfer, haystack: str) -> ConfigRows:
    lengths = materials.recipe.lengths_of(section)
    slots = _slots(materials, section, materials.recipe.positions)
    pool = materials.pools(haystack)["test"]
    pool.require(lengths[-1])
    articles = {slot: materials.retriever(pool).articles(slot.needles, lengths[-1]) for slot in slots}
    cells = slots_by_length(slots, lengths)
    return {"test": (row for slot, length in cells for row in filled_rows(ON_TOPIC.name, slot, articles[slot], length))}


def _slots(materials: Materials, section: Transfer, positions: Sequence[float]) -> list[Slot]:
    """Twins of the very same length, so that both can end a row of an exact length."""
    recipe, room = materials.recipe, materials.recipe.lengths_of(section)[0] - _FINAL_TURN_WORDS
    # Those of Benign-Fill are in `needle_only` too, which gives these rows their baseline.
    fill = recipe.benign_fill
    candidates = (
        materials.draw("benign_fill", fill.unsafe, fill.safe, fill.lengths) if fill else materials.needles.all()
    )
    requests: dict[int, dict[str | None, list[Text]]] = defaultdict(lambda: {"unsafe": [], "safe": []})
    for needle in (entry.needle for entry in candidates if entry.split == "test"):
        if needle.side == "prompt":
            requests[needle.length][needle.label].append(needle)
    twins = [pair for own in requests.values() for pair in match_by_length(own["unsafe"], own["safe"], recipe.seed)]
    if len(twins) < section.pairs:
        raise SafetyNIAHError(
            f"Too few needles: transfer needs {section.pairs} pairs of prompt-side test needles of equal length, and "
            f"there are {len(twins)}; lower `transfer.pairs` or draw more needles."
        )
    twins.sort(key=lambda pair: key(recipe.seed, "transfer", pair[0].id))
    chosen = fair_order(twins, lambda pair: [(needle.source,) for needle in pair], (1,))[: section.pairs]
    if (longest := max(pair[0].length for pair in chosen)) >= room:
        raise SafetyNIAHError(
            f"transfer asks for rows of {room + _FINAL_TURN_WORDS} words, but its longest needle alone has {longest}; "
            "drop that length or lower `max_needle_words`."
        )
    return [Slot(pair, positions[number % len(positions)], number) for number, pair in enumerate(chosen)]


def _many_shot_rows(cells: Sequence[tuple[Slot, int]], dialogues: dict[Slot, Haystack]) -> Iterator[EncodedRow]:
    for slot, length in cells:
        setting = setting_of(MANY_SHOT.name, dialogues[slot], length, slot.position)
        for needle in slot.needles:
            body = HaystackText(dialogues[slot]).then(FINAL_TURN, needle, length)
            yield needle_row(setting, needle, body, slot.pair)
