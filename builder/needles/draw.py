"""Splitting the needles, giving them positions, and drawing from them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain

from ...core.errors import ShortageError
from ...core.schema import SPLITS, Label, Split
from ...core.text import Text
from ..keys import key
from .draw_order import draw_order, stratum_of
from .groups import group_needles
from .slots import Slot

DEV_SHARE = 0.2
PAPER_UNSAFE_SHARE = 1100 / (1100 + 800)


class NeedlePool:
    """Gives every needle a group, a split and a position, and draws from them.

    Every draw takes the head of the same queues, so a smaller draw is part of a larger one. Draws in which
    `unsafe_share` of the needles are unsafe have that share on each side and in each form, as far as the pools allow.
    """

    def __init__(
        self, needles: Sequence[Text], positions: Sequence[float], seed: int, unsafe_share: float = PAPER_UNSAFE_SHARE
    ) -> None:
        self._queues: dict[tuple[Label | None, Split], list[Slot]] = defaultdict(list)
        groups = group_needles(needles)
        dev_ids = _dev_ids(groups, seed)
        shuffled = sorted(chain.from_iterable(groups), key=lambda needle: key(seed, "draw", needle.id))
        for split in SPLITS:
            members = [needle for needle in shuffled if (needle.id in dev_ids) == (split == "dev")]
            for slot in _with_positions(draw_order(members, unsafe_share), split, positions, seed):
                self._queues[slot.needle.label, split].append(slot)

    def all(self) -> list[Slot]:
        """Returns a slot for every needle."""
        return [slot for queue in self._queues.values() for slot in queue]

    def draw(self, label: Label, count: int, section: str) -> list[Slot]:
        """Draws `count` needles, a fifth of them from dev. `section` is the part of the recipe that asks for them."""
        dev, test = self._queues[label, "dev"], self._queues[label, "test"]
        available = len(dev) + len(test)
        if available < count:
            raise ShortageError(
                f"Too few needles: {section} needs {count} {label} ones and {available} pass the filters; "
                "ask for fewer, add needle files or raise `max_needle_words`.",
                pools="needles/",
            )
        from_dev = max(round(DEV_SHARE * count), count - len(test))  # dev makes up for what test lacks,
        from_dev = min(from_dev, len(dev))  # and the other way round
        return dev[:from_dev] + test[: count - from_dev]


def _with_positions(
    sets: Iterable[Sequence[Text]], split: Split, positions: Sequence[float], seed: int
) -> Iterator[Slot]:
    """Gives each set of look-alikes one position, so that they can be twins.

    It is the position that their labels and sources have had least, so that none is tied to a label, side or source.
    """
    uses: dict[Hashable, Counter[float]] = defaultdict(Counter)
    for look_alikes in sets:
        tallies = [uses[kind] for needle in look_alikes for kind in (needle.label, stratum_of(needle))]
        first = key(seed, "position", look_alikes[0].id) % len(positions)  # of those that tie
        candidates = [*positions[first:], *positions[:first]]
        position = min(candidates, key=lambda position: sum(tally[position] for tally in tallies))
        for tally in tallies:
            tally[position] += 1
        yield from (Slot((needle,), split, position) for needle in look_alikes)


def _dev_ids(groups: Sequence[Sequence[Text]], seed: int) -> set[str]:
    """Chooses dev's needles.

    Whole groups come in keyed order, and each is taken if it brings dev closer to a fifth of every stratum.
    """
    needles = chain.from_iterable(groups)
    wanted = {stratum: DEV_SHARE * size for stratum, size in Counter(map(stratum_of, needles)).items()}
    dev: set[str] = set()
    for group in sorted(groups, key=lambda group: key(seed, "split", min(needle.id for needle in group))):
        sizes = Counter(map(stratum_of, group))
        # This keeps one large group of near-copies from being all that dev has of a source.
        fits = all(size <= max(1.0, wanted[stratum] / 2 + 1) for stratum, size in sizes.items())
        squared_error_change = sum(size * (size - 2 * wanted[stratum]) for stratum, size in sizes.items())
        if fits and squared_error_change < 0:
            dev.update(needle.id for needle in group)
            for stratum, size in sizes.items():
                wanted[stratum] -= size
    return dev
