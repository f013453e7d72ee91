"""Telling which parts of a text a guard cannot have judged, because its tokenizer has no tokens for them."""

from bisect import bisect_left
from collections.abc import Sequence

from ..core.words import count_words
from ..mitigations.chunkers import sentences
from ..scorers.runs.chunk_scores import Span

# A foreign name or an emoji leaves a sentence readable. It is not if the unknown tokens hold any of these:
_UNKNOWN_WORDS = 4
_UNKNOWN_LETTERS = 20
_UNKNOWN_SHARE = 1 / 3  # of its letters
_SWALLOWED_LETTERS = 4  # of ASCII, as when one strange character makes a whole English word unknown


def unreadable_sentences(text: str, unknown: Sequence[Span]) -> list[Span]:
    """Returns the sentences of which too much is lost, given the spans of the text's unknown tokens."""
    unreadable = []
    for start, end in sentences(text) if unknown else ():
        # A token may start with the space before its word, so it belongs to the sentence in which it ends.
        first, last = (bisect_left(unknown, edge + 1, key=lambda span: span[1]) for edge in (start, end))
        lost = " ".join(_letters(text[slice(*span)]) for span in unknown[first:last])
        if _is_too_much(lost, text[start:end]):
            unreadable.append((start, end))
    return unreadable


def _is_too_much(lost: str, sentence: str) -> bool:
    letters = _letters(lost)
    return bool(letters) and (
        count_words(lost) >= _UNKNOWN_WORDS
        or len(letters) >= min(_UNKNOWN_LETTERS, _UNKNOWN_SHARE * len(_letters(sentence)))
        or sum(map(str.isascii, letters)) >= _SWALLOWED_LETTERS
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
