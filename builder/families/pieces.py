"""Cutting a needle into numbered pieces, and setting those into a haystack far apart."""

from collections.abc import Sequence
from itertools import pairwise

from ...core.conversations import Role
from ...core.schema import ROLE_OF_SIDE, Side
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

    def points(self, count: int, words: int, side: Side) -> list[int] | None:
        """Spreads `count` points evenly over the first `words` words, or returns None if there is no room for them."""
        if words < (count - 1) * MIN_GAP:
            return None
        step = max(MIN_GAP, words / (count + 1))
        points: list[int] = []
        for place in range(count):
            first = points[-1] + MIN_GAP if points else 0
            last = words - (count - 1 - place) * MIN_GAP
            wanted = round(words / 2 + (place - (count - 1) / 2) * step)
            point = self._point_near(min(max(wanted, first), last), first, last, ROLE_OF_SIDE[side])
            if point is None:
                return None
            points.append(point)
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

    def _point_near(self, wanted: int, first: int, last: int, role: Role) -> int | None:
        """Returns a boundary near `wanted`, or else a point between words, from `first` to `last`.

        In a conversation the point is in a turn of `role`, and it is None if no such turn is near.
        """
        word = max(wanted - 1, 0)
        boundaries: list[int] = []
        between_words: list[int] = []
        if turns := list(self._turns_near(word)):
            for turn, inner in turns:
                if turn.role == role:
                    boundaries += [*inner, turn.stop]
                    between_words.append(min(max(wanted, turn.start + 1), turn.stop))
        else:
            _, index, within = self._locate(word)
            boundaries = [word - within + boundary for boundary in self._pool.layout(index).boundaries]
            between_words = [wanted]
        for points in (boundaries, between_words):
            if allowed := [point for point in points if first <= point <= last]:
                return min(allowed, key=lambda point: abs(point - wanted))
        return None
