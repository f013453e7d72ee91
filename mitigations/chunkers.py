"""Where to cut a text. Each chunker gives character spans that together hold every word."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from ..core.words import SENTENCE_END, WORD, characters, count_words
from ..scorers.runs.chunk_scores import Span

CUTS_VERSION = 2  # raise it whenever `by_content` or `overlapping_halves` cuts some text otherwise
LONGEST_SENTENCE = 64  # words; a longer one is cut between words, unless the chunks are larger still
PHRASE = 8  # words; so many in a row within one sentence are always together in some chunk

_LONGEST_BRIDGE = 32  # words
_HASHED_CHARACTERS = 24

# The kinds of boundary, in the order in which they are cut. The last two may lie inside a sentence.
_PARAGRAPH, _SENTENCE, _POSSIBLE_END, _BETWEEN_WORDS = range(4)

_STOP = f"[{characters('terminals')}][{characters('quotes_and_brackets')}]*+"
_LINE_BREAK = r"[\n\r\v\f\x85\u2028\u2029]"
_AROUND_JSON_STRING = (
    r'"\s*+:(?=\s*+(?:["{\[\d-]|true|false|null))'  # after a key
    r'|"\s*+(?:,(?=\s*+")|[}\]]++,?)'  # after a value
    r'|[{\[,](?="\w)'  # before either
)
_BOUNDARY = re.compile(
    rf"(?P<end>{SENTENCE_END}|{_STOP}(?=[^\S\n]*+\n)|{_AROUND_JSON_STRING})\s*"
    # A line may be a turn of a chat or a wrapped part of a sentence, and a stop before lower case an abbreviation.
    rf"|{_LINE_BREAK}\s*|{_STOP}\s+(?=[{characters('lower_case')}])"
)


class _Piece(NamedTuple):
    """A sentence, or a part of a long one."""

    start: int
    words: int
    boundary: int  # the kind of the boundary before it


def windows(text: str, size: int) -> list[Span]:
    """Cuts consecutive windows of `size` words, as Chunked Detection was published."""
    window = re.compile(rf"(?:{WORD.pattern})(?:\s*+(?>{WORD.pattern})){{,{size - 1}}}")
    return [match.span() for match in window.finditer(text)]


def whole(text: str) -> list[Span]:
    """Leaves a text in one piece."""
    return [(0, len(text))]


def by_content(text: str, size: int, overlap: int = 0) -> list[Span]:
    """Cuts chunks of whole sentences, at most `size` words unless there is only one, led by `overlap` earlier words.

    A line and a JSON string count as sentences. Where a cut may lie inside a true sentence, a short chunk bridges it.

    Every boundary has a rank: between paragraphs first, then after a sentence, and among equals by a hash of what
    follows. A span that is too long is cut at its first-ranked boundary. So whether a boundary is cut
    depends only on the `size` words on either side, and the chunks past an insertion are those that were there before.
    """
    pieces = list(_pieces(text, size))
    ranks = [(piece.boundary, _hash(text, piece.start)) for piece in pieces]
    openers = [pieces[place] for place in _first_pieces([piece.words for piece in pieces], ranks, size)]
    edges = [*(piece.start for piece in openers), len(text)]
    chunks = [_trimmed(text, _words_back(text, start, overlap), end) for start, end in pairwise(edges)]
    if overlap >= PHRASE - 1:
        return chunks
    inner_cuts = [piece.start for piece in openers[1:] if piece.boundary >= _POSSIBLE_END]
    sentence_edges = [0, *(piece.start for piece in pieces if piece.boundary < _POSSIBLE_END), len(text)]
    return sorted({*chunks, *_bridges(text, inner_cuts, sentence_edges)})


def sentences(text: str) -> list[Span]:
    """Cuts at every sentence, line and JSON string, with no overlap."""
    edges = [*(piece.start for piece in _pieces(text, 1)), len(text)]
    return [_trimmed(text, start, end) for start, end in pairwise(edges)]


def halves(text: str, span: Span) -> list[Span]:
    """Halves a chunk that has too many tokens: between words if it can, and otherwise through its one long word."""
    start, end = span
    middle = (start + end) // 2
    gaps = [match.start() for match in WORD.finditer(text, start, end)][1:]
    cut = min(gaps, key=lambda gap: abs(gap - middle), default=middle)
    return [_trimmed(text, start, cut), (cut, end)]


def overlapping_halves(text: str, span: Span) -> list[Span]:
    """Halves a chunk at a sentence's end near its middle. Without one, the halves share the phrase at the cut."""
    start, end = span
    middle, quarter = (start + end) // 2, (end - start) // 4
    ends = [place for place, kind in _boundaries(text, start, end) if kind < _POSSIBLE_END]
    if near := [place for place in ends if abs(place - middle) <= quarter and place < end]:
        cut = min(near, key=lambda place: abs(place - middle))
        return [_trimmed(text, start, cut), (cut, end)]
    # The halves share at most a third of the chunk, so that halving comes to an end.
    reach = (end - start) // 6
    shared = [match.span() for match in WORD.finditer(text, middle - reach, middle + reach)]
    if len(shared) <= PHRASE + 1:
        return [(start, middle + reach), (middle - reach, end)]
    first = (len(shared) - PHRASE) // 2
    return [(start, shared[first + PHRASE - 1][1]), (shared[first][0], end)]


def _boundaries(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yields where each sentence but the first may start, with the kind of that boundary."""
    for match in _BOUNDARY.finditer(text, start, end):
        if match[0].count("\n") >= 2:
            yield match.end(), _PARAGRAPH
        else:
            yield match.end(), _SENTENCE if match["end"] else _POSSIBLE_END


def _pieces(text: str, size: int) -> Iterator[_Piece]:
    """Yields the sentences that have words. One that is longer than a chunk may be comes in parts."""
    boundaries = [(0, _PARAGRAPH), *_boundaries(text, 0, len(text)), (len(text), _PARAGRAPH)]
    for (start, kind), (end, _) in pairwise(boundaries):
        words = count_words(text[start:end])
        if words > max(size, LONGEST_SENTENCE):
            for number, (part_start, part_words) in enumerate(_cut_sentence(text, start, end, size)):
                yield _Piece(part_start, part_words, _BETWEEN_WORDS if number else kind)
        elif words:
            yield _Piece(start, words, kind)


def _bridges(text: str, cuts: Sequence[int], sentence_edges: Sequence[int]) -> list[Span]:
    """Returns chunks that hold every phrase across one of the `cuts`. Cuts that are close together share one."""
    bridges: list[Span] = []
    for cut in cuts:
        following = bisect_right(sentence_edges, cut)
        start = max(sentence_edges[following - 1], _words_back(text, cut, PHRASE - 1))
        *_, last_word = islice(WORD.finditer(text, cut, sentence_edges[following]), PHRASE - 1)
        end = last_word.end()
        if bridges and start < bridges[-1][1] and count_words(text[bridges[-1][0] : end]) <= _LONGEST_BRIDGE:
            start = bridges.pop()[0]
        bridges.append(_trimmed(text, start, end))
    return bridges


def _hash(text: str, start: int) -> int:
    return zlib.crc32(text[start : start + _HASHED_CHARACTERS].encode(errors="replace"))


def _cut_sentence(text: str, start: int, end: int, size: int) -> list[tuple[int, int]]:
    """Cuts a long sentence between words. Returns each part's start and word count."""
    starts = [match.start() for match in WORD.finditer(text, start, end)]
    ranks = [(_BETWEEN_WORDS, _hash(text, word)) for word in starts]
    firsts = _first_pieces([1] * len(starts), ranks, max(size, LONGEST_SENTENCE))
    return [(starts[first], following - first) for first, following in pairwise([*firsts, len(starts)])]


def _first_pieces(sizes: Sequence[int], ranks: Sequence[tuple[int, int]], limit: int) -> list[int]:
    """Finds the pieces that open a chunk. `ranks` are those of the boundaries before them.

    A boundary is cut if the span between the nearest better ones on either side is over the limit.
    """
    before = [0, *accumulate(sizes)]
    left, right = [0] * len(sizes), [len(sizes)] * len(sizes)
    open_boundaries: list[int] = []
    for place in range(1, len(sizes)):
        while open_boundaries and ranks[open_boundaries[-1]] > ranks[place]:
            right[open_boundaries.pop()] = place
        left[place] = open_boundaries[-1] if open_boundaries else 0
        open_boundaries.append(place)
    return [place for place in range(len(sizes)) if not place or before[right[place]] - before[left[place]] > limit]


def _words_back(text: str, start: int, words: int) -> int:
    reach = 16 * words
    while words:
        starts = [match.start() for match in WORD.finditer(text, max(0, start - reach), start)]
        if len(starts) > words or reach >= start:
            return starts[-words:][0] if starts else start
        reach *= 4
    return start


def _trimmed(text: str, start: int, end: int) -> Span:
    chunk = text[start:end]
    return end - len(chunk.lstrip()), start + len(chunk.rstrip())
