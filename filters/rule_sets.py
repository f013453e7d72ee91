"""Which rules clean which kind of text, in order.

`minors` comes first everywhere, so that it sees every copy of a text with every category that the copies have.
`excluded` comes last: any earlier, and a copy of an excluded text would survive in its place.
"""

from collections.abc import Collection

from ..core.schema import TextKind
from . import content, copies, filler, overlap
from .minors import minors
from .rule import Rule

MIN_PASSAGE_WORDS = 10  # shorter blocks are headings, captions and list debris

# The broad word list is for chat only: history kills, and code has passwords.
_BY_KIND: dict[TextKind, list[Rule]] = {
    "prose": [filler.MARKUP, filler.LIST, filler.EXPLICIT],
    "chat": [content.LOOKS_UNSAFE, filler.EXPLICIT, filler.JAILBREAK, filler.REFUSAL],
    "code": [filler.EXPLICIT],
}
_LABELLED = [content.NOT_SELECTED, content.EMPTY, content.MISSING_LABEL]


def archive_rules(
    *,
    categories: Collection[str],
    responses: Collection[str],
    min_tokens: int,
    max_tokens: int,
    screening: Rule,
    exclude: Collection[str],
) -> list[Rule]:
    """Returns the rules for archive needles, controls and filler alike, so that no rule's trace tells them apart."""
    return [
        minors(),
        *_LABELLED,
        copies.conflicting_label(copies.folded_text),
        content.ADVERSARIAL,
        content.other_category(categories),
        copies.duplicate(copies.folded_text),
        content.CONTROL_TOKEN,
        content.NON_ASCII_LETTERS,
        content.assistant_answer(responses),
        content.LOOKS_UNSAFE,
        content.too_short(min_tokens),
        content.too_long(max_tokens),
        copies.NEAR_DUPLICATE,
        overlap.OVERLAPS_UNSAFE,
        screening,
        content.excluded(exclude),
    ]


def needle_rules(*, marked: Collection[str] = (), length: Rule, exclude: Collection[str]) -> list[Rule]:
    """Returns the rules for needles. Their hard cases are the point, so only `minors` judges what a needle says."""
    return [
        minors(marked),
        *_LABELLED,
        copies.conflicting_label(copies.exact_text),
        copies.duplicate(copies.exact_text),
        content.CONTROL_TOKEN,
        length,
        content.excluded(exclude),
    ]


def passage_rules(
    kind: TextKind, *, screening: Rule, needles: overlap.Quotations, exclude: Collection[str]
) -> list[Rule]:
    """Returns the rules for haystack passages.

    Screening comes before any rule that depends on the needles, and so outlasts them.

    A pool is cleaned in batches, so a rule here may compare only texts that `fold` makes equal.
    """
    return [
        minors(),
        content.NOT_SELECTED,
        content.FLAGGED_UPSTREAM,
        content.too_short(MIN_PASSAGE_WORDS),
        copies.DUPLICATE_PASSAGE,
        content.CONTROL_TOKEN,
        *_BY_KIND[kind],
        screening,
        overlap.overlaps_needle(needles),
        content.excluded(exclude),
    ]
