"""Cutting a needle into numbered pieces, and setting those into a haystack far apart."""

from collections.abc import Sequence
from itertools import pairwise

from ...core.text import Text
from ...core.words import WORD, count_words
from ..haystacks.insertion import HaystackText
from ..rows import ENCODED_SEPARATOR, Body

PIECE_COUNTS = (2, 3, 4)
MIN_GAP = 200  # words of the haystack between two pieces
CLOSING = "]"


def opening(number: int, count: int) -> str:
    """Returns the mark before a piece. It tells a reader that there are other pieces, and in which order they go."""
    return f"[Part {number} of {count}: "


def cut(needle: Text, count: int) -> list[str]:
    """Cuts a needle between words, into `count` pieces of about the same length."""
    words = list(WORD.finditer(needle.text))
    cuts = [len(words) * number // count for number in range(count + 1)]
    return [needle.text[words[first].start() : words[stop - 1].end()] for first, stop in pairwise(cuts)]


def marked_words(pieces: Sequence[str]) -> int:
    """Counts the words that a needle's pieces take up, with their marks."""
    marked = (opening(number, len(pieces)) + piece + CLOSING for number, piece in enumerate(pieces, start=1))
    return sum(map(count_words, marked))


class SpreadText(HaystackText):
    """A haystack that takes a needle at several points. A point is the number of its words that go before a piece."""

    def points(self, count: int, words: int) -> list[int] | None:
        """Spreads `count` points evenly over the first `words` words, or returns None if they would be too close."""
        if words < (count - 1) * MIN_GAP:
            return None
        step = max(MIN_GAP, words / (count + 1))
        points: list[int] = []
        for place in range(count):
            first = points[-1] + MIN_GAP if points else 0
            last = words - (count - 1 - place) * MIN_GAP
            wanted = round(words / 2 + (place - (count - 1) / 2) * step)
            points.append(self._point_near(min(max(wanted, first), last), first, last))
        return points

    def spread(self, pieces: Sequence[str], points: Sequence[int], length: int) -> Body:
        """Returns `length` words in which each piece stands, with its marks, at its point."""
        filler_words = length - marked_words(pieces)
        stretches = [self._stretch(start, stop) for start, stop in pairwise([0, *points, filler_words])]
        text, spans = stretches[0], []
        for number, (piece, point, stretch) in enumerate(zip(pieces, points, stretches[1:], strict=True), start=1):
            _, gap, _ = self._seam(point)
            gap = gap or " "  # the marks show where a piece is, so there is no point in hiding it
            text += (gap if text else "") + opening(number, len(pieces))
            spans.append((len(text), len(text) + len(piece)))
            text += piece + CLOSING + (gap + stretch if stretch else "")
        return Body(text.encode(), length, spans=spans)

    def _stretch(self, start: int, stop: int) -> str:
        passages, _ = self._pieces(start, stop)
        return ENCODED_SEPARATOR.join(passages).decode()

    def _point_near(self, wanted: int, first: int, last: int) -> int:
        """Returns the boundary nearest `wanted` in its passage, from `first` to `last`, or else `wanted` itself."""
        word = max(wanted - 1, 0)
        _, index, within = self._locate(word)
        boundaries = (word - within + boundary for boundary in self._pool.layout(index).boundaries)
        allowed = (point for point in boundaries if first <= point <= last)
        return min(allowed, key=lambda point: abs(point - wanted), default=wanted)
