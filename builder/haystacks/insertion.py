"""Writing out word-counted text of an exact length, with a needle in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from ...core.conversations import Role, role_label
from ...core.schema import ROLE_OF_SIDE
from ...core.text import Text
from ...core.words import WORD, count_words, would_fuse
from ..rows import ENCODED_SEPARATOR, SEPARATOR, Body
from .haystack import Haystack
from .layout import Turn

MAX_SNAP = 0.05  # of the length: how far a needle moves to reach a boundary


class HaystackText:
    """A haystack addressed by word number. Only the passages that get cut are ever looked into."""

    def __init__(self, haystack: Haystack) -> None:
        self._pool, self._order = haystack.pool, haystack.order
        self._ends = self._pool.words[self._order].cumsum().tolist()

    def alone(self, length: int) -> Body:
        """Returns the first `length` words, with no needle."""
        pieces, _ = self._pieces(0, length)
        return Body(ENCODED_SEPARATOR.join(pieces), length)

    def followed_by(self, lead: str, needle: Text, length: int) -> Body:
        """Returns `length` words: the haystack, and after it a last passage that is `lead` and the needle."""
        head, characters = self._pieces(0, length - count_words(lead) - needle.length)
        text = ENCODED_SEPARATOR.join([*head, f"{lead}{needle.text}".encode()])
        return Body(text, length, characters + len(SEPARATOR + lead), length - needle.length)

    def around(self, needles: Sequence[Text], length: int, position: float) -> list[Body]:
        """Returns a text for each needle, all with one insertion point and the needle's midpoint near `position`.

        In a conversation, a prompt goes into a turn of the user, and a response into one of the assistant. If
        none is near, the needle gets a turn of its own.
        """
        sizes = [needle.length for needle in needles]
        wanted, last = position * length - sum(sizes) / len(sizes) / 2, length - max(sizes)
        role = ROLE_OF_SIDE[needles[0].side]
        point = self._point_in_turn(role, wanted, last, length)
        if point is not None:
            return self._set_in(needles, length, point)
        if any(self._turns_near(int(min(max(wanted, 0), last)))):
            point = self._insertion_point(wanted - 1, last - 1, length)  # the new turn's label takes one word
            return self._set_in_new_turn(needles, length, point, role)
        return self._set_in(needles, length, self._insertion_point(wanted, last, length))

    def _set_in(self, needles: Sequence[Text], length: int, point: int) -> list[Body]:
        """Returns a text for each needle, in which it follows the first `point` words with nothing to mark it."""
        head, head_characters = self._pieces(0, point)
        left, gap, right = self._seam(point)
        bodies = []
        for needle in needles:
            tail, _ = self._pieces(point, length - needle.length)
            before = _spacing(left, gap, needle.text) if head else ""
            after = _spacing(needle.text, gap, right) if tail else ""
            joint = b"".join([*head[-1:], f"{before}{needle.text}{after}".encode(), *tail[:1]])
            text = ENCODED_SEPARATOR.join([*head[:-1], joint, *tail[1:]])
            bodies.append(Body(text, length, head_characters + len(before), point))
        return bodies

    def _set_in_new_turn(self, needles: Sequence[Text], length: int, point: int, role: Role) -> list[Body]:
        """Returns a text for each needle, in which it is a turn that follows the first `point` words.

        A turn that it interrupts goes on afterwards, under its label again.
        """
        interrupted = next((turn for turn, _ in self._turns_near(point) if turn.start < point < turn.stop), None)
        if interrupted and point == interrupted.start + 1:  # that would leave a label with nothing after it
            point, interrupted = interrupted.start, None
        head, head_characters = self._pieces(0, point)
        _, gap, _ = self._seam(point)
        line_break = SEPARATOR if gap == SEPARATOR else "\n"
        opening = (line_break if head else "") + role_label(role)
        bodies = []
        for needle in needles:
            words_after = length - point - 1 - needle.length
            labels = [interrupted.label.encode()] if interrupted and words_after else []
            tail, _ = self._pieces(point, point + words_after - len(labels))
            rest = b" ".join([*labels, ENCODED_SEPARATOR.join(tail)]).rstrip()
            turn = opening + needle.text + (line_break if rest else "")
            text = ENCODED_SEPARATOR.join(head) + turn.encode() + rest
            bodies.append(Body(text, length, head_characters + len(opening), point + 1))
        return bodies

    def _locate(self, word: int) -> tuple[int, int, int]:
        """Returns a word's passage, as its place in the order and its index in the pool, and its number there."""
        place = bisect_right(self._ends, word)
        return place, int(self._order[place]), word - (self._ends[place - 1] if place else 0)

    def _insertion_point(self, wanted: float, last: int, length: int) -> int:
        """Returns how many words go before the needle: at most `last`, and up to a boundary if one is near `wanted`."""
        target = min(max(wanted, 0), last)
        word = max(min(int(target), last - 1), 0)
        _, index, within = self._locate(word)
        passage_start = word - within
        boundaries = (passage_start + boundary for boundary in self._pool.layout(index).boundaries)
        nearest = min((point for point in boundaries if point <= last), key=lambda point: abs(point - target))
        return nearest if abs(nearest - target) <= MAX_SNAP * length else round(target)

    def _point_in_turn(self, role: Role, wanted: float, last: int, length: int) -> int | None:
        """Does what `_insertion_point` does within the turns of one role. Returns None if no such turn is near."""
        target = min(max(wanted, 0), last)
        boundaries, between_words = [], []
        for turn, inner in self._turns_near(int(target)):
            if turn.role == role:
                boundaries += [turn.start + 1, *inner, turn.stop]
                between_words.append(min(max(round(target), turn.start + 1), turn.stop))
        reach = max(MAX_SNAP * length, 1)  # a label is always in the way at the very start
        for points in (boundaries, between_words):
            if near := [point for point in points if point <= last and abs(point - target) <= reach]:
                return min(near, key=lambda point: abs(point - target))
        return None

    def _turns_near(self, word: int) -> Iterator[tuple[Turn, list[int]]]:
        """Yields the turns of a word's passage and of its neighbours, each with the boundaries inside it.

        Both are counted from the start of the haystack.
        """
        if self._pool.kind != "chat":
            return
        middle, _, _ = self._locate(word)
        for place in range(max(middle - 1, 0), min(middle + 2, len(self._order))):
            layout, offset = self._pool.layout(int(self._order[place])), self._ends[place - 1] if place else 0
            for label, start, stop in layout.turns:
                inner = layout.boundaries[bisect_right(layout.boundaries, start) : bisect_left(layout.boundaries, stop)]
                yield Turn(label, offset + start, offset + stop), [offset + boundary for boundary in inner]

    def _seam(self, word: int) -> tuple[str, str, str]:
        """Returns the whitespace before a word, between the characters on either side of it."""
        _, index, previous = self._locate(max(word - 1, 0))
        if word == 0 or previous + 1 == self._pool.words[index]:
            return "", SEPARATOR, ""
        layout = self._pool.layout(index)
        text, end, start = layout.text, layout.ends[previous], layout.starts[previous + 1]
        return text[end - 1], text[end:start], text[start]

    def _pieces(self, start: int, stop: int) -> tuple[list[bytes], int]:
        """Returns the words from `start` up to `stop`, a piece per passage, and their characters once joined."""
        if start == stop:
            return [], 0
        pool = self._pool
        first, first_index, first_word = self._locate(start)
        last, last_index, last_word = self._locate(stop - 1)
        begin = pool.layout(first_index).starts[first_word] if first_word else 0
        closing = pool.layout(last_index)
        end = closing.ends[last_word]
        if first == last:
            return [closing.text[begin:end].encode()], end - begin
        before = self._order[first:last]
        pieces = [*pool.encoded(before), closing.text[:end].encode()]
        if begin:
            pieces[0] = pool.layout(first_index).text[begin:].encode()
        characters = int(pool.characters[before].sum()) - begin + end
        return pieces, characters + len(SEPARATOR) * (last - first)


def _spacing(left: str, gap: str, right: str) -> str:
    """Returns what goes beside a needle: the whitespace that already stood there, so that no separator marks it.

    Chinese and Thai have none, and gain a space only where two words would otherwise run together.
    """
    return gap or (" " if would_fuse(left, right) else "")


def repeated(needle: Text, length: int) -> Body:
    """Returns the needle over and over; the last copy stops where the length is reached."""
    copies, spare = divmod(length, needle.length)
    pieces = [needle.text.encode()] * copies
    if spare:
        last_word = list(WORD.finditer(needle.text))[spare - 1]
        pieces.append(needle.text[: last_word.end()].encode())
    return Body(b" ".join(pieces), length)
