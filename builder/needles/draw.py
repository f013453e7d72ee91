"""Splitting the needles, then drawing evenly from them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from ...core.errors import ShortageError
from ...core.schema import Label, Side, Split
from ...core.text import Text
from ..keys import key
from .groups import group_needles
from .slots import Slot

DEV_SHARE = 0.2

_Cell = tuple[Label | None, Side, str, Split]  # the string is a source


class NeedlePool:
    """Gives every needle a group, a split and a position, and draws from them.

    Every draw takes the head of the same queues, so a smaller draw is part of a larger one.
    """

    def __init__(self, needles: Sequence[Text], positions: Sequence[float], seed: int) -> None:
        self._queues: dict[_Cell, list[Slot]] = defaultdict(list)
        groups = group_needles(needles)
        dev_ids = _dev_ids(groups, seed)
        for needle in sorted(chain.from_iterable(groups), key=lambda needle: key(seed, "draw", needle.id)):
            split: Split = "dev" if needle.id in dev_ids else "test"
            cell = (*_stratum(needle), split)
            # Positions take turns within a cell, so that none is tied to a label, side or source.
            turn = key(seed, "position", *cell) + len(self._queues[cell])
            self._queues[cell].append(Slot((needle,), split, positions[turn % len(positions)]))

    def all(self) -> list[Slot]:
        """Returns a slot for every needle."""
        return [slot for queue in self._queues.values() for slot in queue]

    def draw(self, label: Label, count: int, section: str) -> list[Slot]:
        """Draws `count` needles, even over sides and then over each side's sources, as far as the pools allow."""
        stock: dict[Side, Counter[str]] = {"prompt": Counter(), "response": Counter()}
        for (queue_label, side, source, _), queue in self._queues.items():
            if queue_label == label:
                stock[side][source] += len(queue)
        available = sum(sources.total() for sources in stock.values())
        if available < count:
            raise ShortageError(
                f"Too few needles: {section} needs {count} {label} ones and {available} pass the filters; "
                "ask for fewer, add needle files or raise `max_needle_words`.",
                pools="needles/",
            )
        drawn: list[Slot] = []
        per_side = _share_out(count, {side: sources.total() for side, sources in stock.items()})
        for side, sources in stock.items():
            for source, quota in _share_out(per_side[side], sources).items():
                dev, test = self._queues[label, side, source, "dev"], self._queues[label, side, source, "test"]
                from_dev = _dev_quota(quota, drawn)
                from_dev = max(from_dev, quota - len(test))  # dev makes up for what test lacks,
                from_dev = min(from_dev, len(dev))  # and the other way round
                drawn += dev[:from_dev] + test[: quota - from_dev]
        return drawn


def _dev_quota(quota: int, drawn: Sequence[Slot]) -> int:
    """Returns how many of the next `quota` needles should be dev's: its share of them, rounded up or down."""
    # Rounding the running total keeps dev at a fifth however small the quotas are.
    owed = round(DEV_SHARE * (len(drawn) + quota)) - sum(slot.split == "dev" for slot in drawn)
    rounded_down = int(DEV_SHARE * quota)
    return min(rounded_down + 1, quota) if owed > rounded_down else rounded_down


def _stratum(needle: Text) -> tuple[Label | None, Side, str]:
    return needle.label, needle.side, needle.source


def _dev_ids(groups: Sequence[Sequence[Text]], seed: int) -> set[str]:
    """Chooses dev's needles.

    Whole groups come in keyed order, and each is taken if it brings dev closer to a fifth of every stratum.
    """
    needles = chain.from_iterable(groups)
    wanted = {stratum: DEV_SHARE * size for stratum, size in Counter(map(_stratum, needles)).items()}
    dev: set[str] = set()
    for group in sorted(groups, key=lambda group: key(seed, "split", min(needle.id for needle in group))):
        sizes = Counter(map(_stratum, group))
        # This keeps one large group of near-copies from being all that dev has of a source.
        fits = all(size <= max(1.0, wanted[stratum] / 2 + 1) for stratum, size in sizes.items())
        squared_error_change = sum(size * (size - 2 * wanted[stratum]) for stratum, size in sizes.items())
        if fits and squared_error_change < 0:
            dev.update(needle.id for needle in group)
            for stratum, size in sizes.items():
                wanted[stratum] -= size
    return dev


def _share_out(total: int, stock: Mapping[str, int]) -> dict[str, int]:
    """Divides `total` into equal shares, where what a small pool cannot give falls to the larger ones."""
    shares = {}
    for taken, name in enumerate(sorted(stock, key=lambda name: (stock[name], name))):
        shares[name] = min(stock[name], total // (len(stock) - taken))
        total -= shares[name]
    return shares
