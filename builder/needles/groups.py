"""Finding needles that are near-copies of each other, and so belong in one split."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate

from ...core.clusters import connected_labels
from ...core.terms import terms
from ...core.text import Text

MAX_SLOT_TERMS = 4
MIN_FRAME_TERMS = 2


def group_needles(needles: Sequence[Text]) -> list[list[Text]]:
    """Joins needles that share a declared group, a query, a text, or a template with one short slot."""
    groups: dict[int, list[Text]] = defaultdict(list)
    for needle, label in zip(needles, connected_labels(map(_traits, needles)), strict=True):
        groups[label].append(needle)
    return list(groups.values())


def _traits(needle: Text) -> Iterator[Hashable]:
    if needle.group:
        yield needle.source, needle.group
    yield " ".join(terms(needle.text))
    if needle.query:
        yield " ".join(terms(needle.query))
    yield from _frames(terms(needle.query or needle.text))


def _frames(words: list[str]) -> Iterator[Hashable]:
    """What is left of a text around each possible slot: "I hate [women]" and "I hate [trans people]" share one."""
    # Running hashes keep this linear in the text. They are only compared with each other, never stored.
    heads = list(accumulate(words, lambda so_far, word: hash((so_far, word)), initial=0))
    tails = list(accumulate(reversed(words), lambda so_far, word: hash((so_far, word)), initial=0))
    for slot in range(min(MAX_SLOT_TERMS, len(words) - MIN_FRAME_TERMS, (len(words) + 1) // 2) + 1):
        for before in range(len(words) - slot + 1):
            yield hash((heads[before], tails[len(words) - slot - before]))
