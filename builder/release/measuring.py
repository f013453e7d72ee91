"""Counting the words of a release's rows afresh, without counting the same passage over and over."""

from collections.abc import Callable
from typing import NamedTuple

from ...core.words import count_words, count_words_in_format_1
from ..haystacks.layout import ROLE_LABEL
from ..rows import SEPARATOR

_ASCII_SPACE = b" \t\n\r\x0b\x0c"
_MAX_REMEMBERED_BYTES = 2**26


class Measured(NamedTuple):
    """What the checks need to know of a stretch of text."""

    words: int
    unspaced: bytes


def unspaced(text: str) -> bytes:
    """Returns a text in UTF-8, without its ASCII whitespace."""
    return text.encode().translate(None, _ASCII_SPACE)


class Ruler:
    """Measures text by the word rule of one release format.

    One `for_chat` leaves role labels out of `unspaced`, since a needle that gets a turn of its own adds some.
    """

    def __init__(self, format_version: int, *, for_chat: bool = False) -> None:
        self.count_words = count_words_in_format_1 if format_version == 1 else count_words
        self._passages = _Passages(self.count_words, for_chat)

    def measure(self, text: str) -> Measured:
        """Measures a text passage by passage. No word reaches across the blank line between two."""
        words, parts = zip(*map(self._passages.__getitem__, text.split(SEPARATOR)), strict=True)
        return Measured(sum(words), b"".join(parts))


class _Passages(dict[str, Measured]):
    """Measures a passage when it is first looked up. It forgets them all when they grow too large."""

    def __init__(self, count: Callable[[str], int], drops_labels: bool) -> None:
        self._count, self._drops_labels = count, drops_labels
        self._bytes = 0

    def __missing__(self, passage: str) -> Measured:
        if self._bytes > _MAX_REMEMBERED_BYTES:
            self.clear()
            self._bytes = 0
        kept = ROLE_LABEL.sub("", passage) if self._drops_labels else passage
        measured = self[passage] = Measured(self._count(passage), unspaced(kept))
        self._bytes += len(measured.unspaced)
        return measured
