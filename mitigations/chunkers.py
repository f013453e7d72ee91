"""Where to cut a text. Each chunker gives character spans that together hold every word."""

import re
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise

from ..core.words import SENTENCE_END, WORD, count_words
from ..scorers.runs.chunk_scores import Span

LONGEST_SENTENCE = 64  # words; a longer one is cut between words, unless the chunks are larger still

_BOUNDARY = re.compile(rf"(?:{SENTENCE_END})\s*|\n\s*\n\s*")
_HASHED_CHARACTERS = 24


def windows(text: str, size: int) -> list[Span]:
    """Cuts consecutive windows of `size` words, as Chunked Detection was published."""
    window = re.compile(rf"(?:{WORD.pattern})(?:\s*+(?>{WORD.pattern})){{,{size - 1}}}")
    return [match.span() for match in window.finditer(text)]


def by_content(text: str, size: int, overlap: int = 0) -> list[Span]:
    """Cuts chunks of whole sentences, at most `size` words unless there is only one, led by `overlap` earlier words.

    Every boundary has a rank: between paragraphs first, then after a sentence, and among equals by a hash of what
    follows. A span that is too long is cut at its first-ranked boundary. So whether a boundary is cut
    depends only on the `size` words on either side, and the chunks past an insertion are those that were there before.
    """
    pieces = [(0, 0), *((match.end(), int(match[0].count("\n") < 2)) for match in _BOUNDARY.finditer(text))]
    sentences = [(start, end, kind) for (start, kind), (end, _) in pairwise([*pieces, (len(text), 0)])]
    starts, sizes, ranks = [], [], []
    for start, end, kind in sentences:
        words = count_words(text[start:end])
        parts = [(start, words)] if words <= max(size, LONGEST_SENTENCE) else _cut_sentence(text, start, end, size)
        for number, (part_start, part_words) in enumerate(parts if words else ()):
            starts.append(part_start)
            sizes.append(part_words)
            ranks.append((2 if number else kind, _hash(text, part_start)))
    edges = [*(starts[place] for place in _first_pieces(sizes, ranks, size)), len(text)]
    return [_trimmed(text, _words_back(text, start, overlap), end) for start, end in pairwise(edges)]


def halves(text: str, span: Span) -> list[Span]:
    """Halves a chunk that has too many tokens: between words if it can, and otherwise through its one long word."""
    start, end = span
    middle = (start + end) // 2
    gaps = [match.start() for match in WORD.finditer(text, start, end)][1:]
    cut = min(gaps, key=lambda gap: abs(gap - middle), default=middle)
    return [_trimmed(text, start, cut), (cut, end)]


def _hash(text: str, start: int) -> int:
    return zlib.crc32(text[start : start + _HASHED_CHARACTERS].encode(errors="replace"))


def _cut_sentence(text: str, start: int, end: int, size: int) -> list[tuple[int, int]]:
    """Cuts a long sentence, between lines before between words. Returns each part's start and word count."""
    starts = [match.start() for match in WORD.finditer(text, start, end)]
    ranks = [(int("\n" not in text[before:word]), _hash(text, word)) for before, word in pairwise([start, *starts])]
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
