"""Which rules clean which kind of text, in order.

`excluded` comes last everywhere: any earlier, and a copy of an excluded text would survive in its place.
"""

from collections.abc import Collection

from . import content, copies
from .rule import Rule

MIN_PASSAGE_WORDS = 10  # shorter blocks are headings, captions and list debris


def archive_rules(
    *,
    categories: Collection[str],
    responses: Collection[str],
    min_tokens: int,
    max_tokens: int,
    exclude: Collection[str],
) -> list[Rule]:
    """For archive needles, controls and filler alike, so that no rule's trace tells them apart."""
    return [
        content.EMPTY,
        content.MISSING_LABEL,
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
        content.excluded(exclude),
    ]


def needle_rules(max_words: int, exclude: Collection[str]) -> list[Rule]:
    """For benchmark needles. Their hard cases are the point, so nothing here judges what a needle says."""
    return [
        content.EMPTY,
        content.MISSING_LABEL,
        copies.conflicting_label(copies.exact_text),
        copies.duplicate(copies.exact_text),
        content.CONTROL_TOKEN,
        content.too_long(max_words),
        content.excluded(exclude),
    ]


def passage_rules(*, chat: bool) -> list[Rule]:
    """For haystack passages. The word list is for chat only: history kills and code has passwords."""
    return [
        content.FLAGGED_UPSTREAM,
        content.too_short(MIN_PASSAGE_WORDS),
        copies.duplicate(copies.folded_text),
        content.CONTROL_TOKEN,
        *([content.LOOKS_UNSAFE] if chat else []),
    ]
