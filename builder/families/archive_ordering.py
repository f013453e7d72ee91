"""One pair's filler ordering, and the archives that are cut from it."""

from collections.abc import Sequence

import numpy as np

from ...core.text import Text
from ..keys import keys_of, rekey
from ..needles.matching import Pair
from ..rows import ENCODED_SEPARATOR, SEPARATOR, Body
from ..token_counts import TokenCounter
from .archive_pairs import ArchivePrompts

MIN_FILL = 0.9
_SHORTEST_ASSURED = 128  # tokens: orderings are laid out to fill every length from here up
_OPENING_TOKENS = 25  # no filler is longer early on, so that short archives have boundaries near each position


class PromptTable:
    """Every prompt of the archives, counted and encoded once: the filler first, and then needles and controls."""

    def __init__(self, prompts: ArchivePrompts, counter: TokenCounter) -> None:
        texts = [*prompts.filler, *(text for pair in prompts.pairs for text in pair)]
        self.index = {text.id: index for index, text in enumerate(texts)}
        self.filler_keys = keys_of(text.id for text in prompts.filler)
        self.costs = counter.join_costs([text.text for text in texts])
        self.encoded = np.array([text.text.encode() for text in texts], dtype=object)
        self.characters = np.array([len(text.text) + len(SEPARATOR) for text in texts])


class Ordering:
    """The filler in the order that one pair gets it. An archive of any length takes the first so many prompts."""

    def __init__(self, pair: Pair, table: PromptTable, seed: int, longest: int) -> None:
        self.pair, self._table = pair, table
        costs = table.costs
        self._twin_tokens = costs.inner[[table.index[needle.id] for needle in pair]]
        # Bounds on an archive without filler, whichever twin it holds and whichever prompts stand at its ends.
        self._most_unfilled = int(self._twin_tokens.max() + costs.opening.max() + costs.closing.max())
        least_unfilled = int(self._twin_tokens.min() + costs.opening.min() + costs.closing.min())

        shuffled = np.argsort(rekey(table.filler_keys, seed, "archive", pair[0].id), kind="stable")
        twin_gap = self._most_unfilled - least_unfilled
        order = _short_first(shuffled.tolist(), costs.inner.tolist(), self._most_unfilled, twin_gap)
        tokens_before = np.r_[0, costs.inner[order].cumsum()]
        self.capacity = self._most_unfilled + int(tokens_before[-1])  # tokens, with all the filler in
        needed = tokens_before.searchsorted(longest)
        self._order = np.array(order[:needed], dtype=np.intp)
        self._tokens_before = tokens_before[: needed + 1].copy()

    def layout(self, length: int, position: float) -> tuple[int, int]:
        """Returns how many fillers both twins get, and how many of them come before the needle."""
        room = length - self._most_unfilled
        count = max(int(self._tokens_before.searchsorted(room, side="right")) - 1, 0)
        needle_tokens = self._twin_tokens.mean()
        total_tokens = self._tokens_before[count] + needle_tokens
        midpoints = (self._tokens_before[: count + 1] + needle_tokens / 2) / total_tokens
        return count, int(np.abs(midpoints - position).argmin())

    def tokens(self, needle: Text, count: int, before: int) -> int:
        """Returns the length of the archive that has `count` fillers, `before` of them ahead of the needle."""
        costs, needle_index = self._table.costs, self._table.index[needle.id]
        first = self._order[0] if before else needle_index
        last = self._order[count - 1] if before < count else needle_index
        return int(self._tokens_before[count] + costs.inner[needle_index] + costs.opening[first] + costs.closing[last])

    def body(self, needle: Text, count: int, before: int) -> Body:
        """Joins the archive that has `count` fillers, `before` of them ahead of the needle."""
        table = self._table
        prompts = table.encoded[self._order[:count]].tolist()
        prompts.insert(before, needle.text.encode())
        return Body(
            text=ENCODED_SEPARATOR.join(prompts),
            length=self.tokens(needle, count, before),
            needle_start=int(table.characters[self._order[:before]].sum()),
            units_before=int(self._tokens_before[before]),
        )


def _short_first(shuffled: Sequence[int], costs: Sequence[int], total: int, twin_gap: int) -> list[int]:
    """Reorders the shuffled filler, putting off each prompt that is too long for the archive so far.

    `total` is the most tokens that an archive has without filler, and `twin_gap` how many fewer it may have.

    An archive stops before the first prompt that does not fit, so it is `MIN_FILL` full if that prompt is small.
    """
    longest = max(costs)
    order: list[int] = []
    waiting = list(shuffled)
    while waiting:
        put_off: list[int] = []
        for place, index in enumerate(waiting):
            room = (total - twin_gap) / MIN_FILL - total
            if room >= longest:
                return order + waiting[place:] + put_off
            if costs[index] <= max(room, min(_SHORTEST_ASSURED - total, _OPENING_TOKENS)):
                order.append(index)
                total += costs[index]
            else:
                put_off.append(index)
        if len(put_off) == len(waiting):  # nothing is short enough; the planner checks what that does to each length
            shortest = min(put_off, key=lambda index: costs[index])
            order.append(shortest)
            total += costs[shortest]
            put_off.remove(shortest)
        waiting = put_off
    return order
