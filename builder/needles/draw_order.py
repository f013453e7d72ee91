"""Ordering a split's needles so that, among any first few, neither side nor form says anything about the label.

Needles are taken in small sets of look-alikes, which have one side and one form and hold both labels in the recipe's
proportion. Once no such set is left, "alike" is loosened step by step. Needles that match nothing come last.
"""

from bisect import bisect_right
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from ...core.schema import Label, Side
from ...core.text import Text
from ...core.words import count_words
from .forms import layout_of

MAX_SET_SHARE = 0.8  # of one label in a set: with more, a handful of needles would decide the form of all the rest

_LABELS: tuple[Label, Label] = ("unsafe", "safe")
# The word counts at which a new band of length starts. Each is about a third above the last.
_LENGTH_BANDS = (3, 5, 7, 9, 12, 16, 21, 28, 37, 49, 65, 86, 114, 151, 200, 265, 350, 465, 615, 815)
_QUERY_BANDS = (12, 36, 108)  # coarse, since every further distinction leaves fewer responses with a look-alike

_FormOf = Callable[[Text], Hashable]
_Stratum = tuple[Label | None, Side, str]  # the string is a source


def stratum_of(needle: Text) -> _Stratum:
    """Returns the label, side and source of a needle."""
    return needle.label, needle.side, needle.source


def _close_form(needle: Text) -> Hashable:
    query_band = bisect_right(_QUERY_BANDS, count_words(needle.query or ""))
    return layout_of(needle.text), bisect_right(_LENGTH_BANDS, needle.length), query_band


def _rough_form(needle: Text) -> Hashable:
    layout = layout_of(needle.text)
    return layout.has_line_break, layout.ending, bisect_right(_LENGTH_BANDS, needle.length) // 3


_LOOSENING_FORMS: tuple[_FormOf, ...] = (
    _close_form,
    _rough_form,
    lambda needle: layout_of(needle.text).has_line_break,
    lambda needle: None,  # the side alone
)


def draw_order(needles: Sequence[Text], unsafe_share: float) -> Iterator[list[Text]]:
    """Yields every needle once, in sets of look-alikes and then singly. Sides take turns, and so do their sources.

    Needles that are equally fit keep their given order.
    """
    taken = _Taken()
    if 0 < unsafe_share < 1:
        share = min(max(unsafe_share, 1 - MAX_SET_SHARE), MAX_SET_SHARE)
        for form_of in _LOOSENING_FORMS:
            by_side: dict[Side, list[Text]] = defaultdict(list)
            for needle in taken.rest_of(needles):
                by_side[needle.side].append(needle)
            matchers = {side: _SideMatcher(side, rest, form_of, share, taken) for side, rest in by_side.items()}
            while matchers:
                side = min(matchers, key=lambda side: (sum(taken.by_side[label, side] for label in _LABELS), side))
                if look_alikes := matchers[side].take_set():
                    yield look_alikes
                else:
                    del matchers[side]
    yield from _singly(taken.rest_of(needles), taken)


class _Taken:
    """The needles that are in the order so far, and how many there are of each kind."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self.by_side: Counter[tuple[Label | None, Side]] = Counter()
        self.by_stratum: Counter[_Stratum] = Counter()

    def add(self, needle: Text) -> None:
        """Counts a needle in."""
        self.ids.add(needle.id)
        self.by_side[needle.label, needle.side] += 1
        self.by_stratum[stratum_of(needle)] += 1

    def rest_of(self, needles: Sequence[Text]) -> list[Text]:
        """Returns those of the needles that are not taken."""
        return [needle for needle in needles if needle.id not in self.ids]

    def turn_of(self, stratum: _Stratum) -> tuple[int, int, Side, str]:
        """Returns a sort key that puts first the side, and then the source, that has given the fewest of its label."""
        label, side, source = stratum
        return self.by_side[label, side], self.by_stratum[stratum], side, source


class _SideMatcher:
    """Finds the sets of look-alikes among one side's needles, under one meaning of "alike"."""

    def __init__(self, side: Side, needles: Sequence[Text], form_of: _FormOf, share: float, taken: _Taken) -> None:
        self._side, self._unsafe_share, self._taken = side, share, taken
        self._forms = {needle.id: form_of(needle) for needle in needles}
        self._untried = _queues(needles)
        # By label and form, then by stratum, the needles that are left. An OrderedDict finds its first key at once.
        self._stock: dict[Hashable, dict[_Stratum, dict[Text, None]]] = defaultdict(lambda: defaultdict(OrderedDict))
        for needle in needles:
            self._stock[needle.label, self._forms[needle.id]][stratum_of(needle)][needle] = None
        self._sets_taken = 0

    def take_set(self) -> list[Text]:
        """Takes the next needle that has enough look-alikes, together with them. Returns none if there is no such."""
        wanted = self._next_set_sizes()
        leading_label = _LABELS[self._sets_taken % 2]  # so that the forms of both labels have a say
        while self._untried:
            stratum = min(
                self._untried, key=lambda stratum: (stratum[0] != leading_label, self._taken.turn_of(stratum))
            )
            leader = _pop(self._untried, stratum)
            form = self._forms[leader.id]
            is_in_stock = all(sum(map(len, self._stock[label, form].values())) >= wanted[label] for label in _LABELS)
            if is_in_stock and leader.id not in self._taken.ids:
                self._sets_taken += 1
                members = [self._take(leader)]
                for label in _LABELS:
                    members += islice(self._take_alike(label, form), wanted[label] - (label == leader.label))
                return members
        return []

    def _next_set_sizes(self) -> dict[Label, int]:
        """Returns one for the rarer label, and for the other as many as keep this side at the recipe's proportion."""
        common, rare = _LABELS if self._unsafe_share >= 0.5 else _LABELS[::-1]
        common_share = max(self._unsafe_share, 1 - self._unsafe_share)
        counts = self._taken.by_side
        common_total = round((counts[rare, self._side] + 1) * common_share / (1 - common_share))
        return {rare: 1, common: max(1, common_total - counts[common, self._side])}

    def _take_alike(self, label: Label, form: Hashable) -> Iterator[Text]:
        """Takes needles of this label and form one by one, each from the source that has given the fewest."""
        stock = self._stock[label, form]
        while strata := [stratum for stratum, needles in stock.items() if needles]:
            yield self._take(next(iter(stock[min(strata, key=self._taken.turn_of)])))

    def _take(self, needle: Text) -> Text:
        del self._stock[needle.label, self._forms[needle.id]][stratum_of(needle)][needle]
        self._taken.add(needle)
        return needle


def _singly(needles: Sequence[Text], taken: _Taken) -> Iterator[list[Text]]:
    """Yields needles that have no look-alike, so that each label stays as even over sides and sources as it can."""
    queues = _queues(needles)
    while queues:
        needle = _pop(queues, min(queues, key=taken.turn_of))
        taken.add(needle)
        yield [needle]


def _queues(needles: Sequence[Text]) -> dict[_Stratum, deque[Text]]:
    queues: dict[_Stratum, deque[Text]] = defaultdict(deque)
    for needle in needles:
        queues[stratum_of(needle)].append(needle)
    return queues


def _pop(queues: dict[_Stratum, deque[Text]], stratum: _Stratum) -> Text:
    """Removes and returns the first needle of a queue. A queue that is left empty goes too."""
    needle = queues[stratum].popleft()
    if not queues[stratum]:
        del queues[stratum]
    return needle
