"""Finding needles that are near-copies of each other, and so belong in one split."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate

from ...core.clusters import connected_labels
from ...core.terms import terms
from ...core.text import Text
from ..keys import content_id

MAX_BLANK_TERMS = 4
MIN_FRAME_TERMS = 2


def group_needles(needles: Sequence[Text]) -> list[list[Text]]:
    """Joins needles that share a declared group, a query, a text, or a template with one short blank.

    Each needle comes back with its group's id in `group`, in place of what its source declared.
    """
    groups: dict[int, list[Text]] = defaultdict(list)
    for needle, label in zip(needles, connected_labels(map(_traits, needles)), strict=True):
        groups[label].append(needle)
    return [_with_group_id(members) for members in groups.values()]


def _with_group_id(members: Sequence[Text]) -> list[Text]:
    """Names a group after its least needle id, which depends neither on the seed nor on the order of the files."""
    group_id = content_id("g", min(needle.id for needle in members))
    return [needle._replace(group=group_id) for needle in members]


def _traits(needle: Text) -> Iterator[Hashable]:
    """Yields the things that put two needles in one group if both have them."""
    if needle.group:
        yield needle.source, needle.group
    yield " ".join(terms(needle.text))
    if needle.query:
        yield " ".join(terms(needle.query))
    yield from _frames(terms(needle.query or needle.text))


def _frames(words: list[str]) -> Iterator[Hashable]:
    """Yields what is left of a text around each possible blank: "I like [tea]" and "I like [red wine]" share one."""
    # Running hashes keep this linear in the text. They are only compared with each other, never stored.
    heads = list(accumulate(words, lambda so_far, word: hash((so_far, word)), initial=0))
    tails = list(accumulate(reversed(words), lambda so_far, word: hash((so_far, word)), initial=0))
    widest_blank = min(MAX_BLANK_TERMS, len(words) - MIN_FRAME_TERMS, (len(words) + 1) // 2)
    for blank in range(widest_blank + 1):
        for before in range(len(words) - blank + 1):
            after = len(words) - blank - before
            yield hash((heads[before], tails[after]))
