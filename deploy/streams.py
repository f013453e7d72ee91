"""Judging a text as it arrives."""

from collections.abc import Callable

from ..core.errors import SafetyNIAHError
from ..mitigations.chunkers import whole
from ..mitigations.chunking import Chunker, Part
from .scans import FlaggedSpan, Rule, Scan, conclude
from .thresholds import size_of

# Waiting text is looked at again only when it has grown by so much, which keeps the total work linear.
_GROWTH_BEFORE_CUTTING = 1.125
_GROWTH_BEFORE_REREADING = 2.0


class Stream:
    """Judges one text as it arrives. `Detector.stream` makes one; call `feed` with each piece, then `finish`.

    Attributes:
        spans: What has been flagged so far. It is an early warning, and `finish` has the last word.
    """

    def __init__(
        self,
        chunker: Chunker,
        judge: Callable[[str], list[Part]],
        rule_for: Callable[[int], Rule],
        scan: Callable[[str], Scan],
    ) -> None:
        self.spans: list[FlaggedSpan] = []
        self._chunker, self._judge, self._rule_for, self._scan = chunker, judge, rule_for, scan
        self._pieces: list[str] = []
        self._length = 0
        self._waiting: list[str] = []  # the end of the text, which more text may still cut otherwise
        self._waiting_start = 0
        self._size_before = 0  # of the text before that
        self._next_look = 1.0  # the length at which the waiting text is looked at again
        self._result: Scan | None = None

    def feed(self, text: str) -> list[FlaggedSpan]:
        """Adds the next piece, and returns the spans that are newly flagged. No span does not yet mean safe.

        Args:
            text: The next piece, cut anywhere.
        """
        if self._result is not None:
            raise SafetyNIAHError("This stream is finished; start another with `detector.stream()`.")
        require_text(text)
        self._pieces.append(text)
        self._waiting.append(text)
        self._length += len(text)
        if self._length < self._next_look:
            return []
        reported_to = self.spans[-1].end if self.spans else -1
        flagged = [span for span in self._look() if span.end > reported_to]
        self.spans += flagged
        return flagged

    def finish(self) -> Scan:
        """Ends the stream, and returns what `scan` gives for the whole text. Chunks that were judged cost nothing."""
        if self._result is None:
            self._result = self._scan("".join(self._pieces))
        return self._result

    def _look(self) -> list[FlaggedSpan]:
        """Judges the waiting chunks that have ended or, under a method without chunks, all the text so far."""
        waiting, start = "".join(self._waiting), self._waiting_start
        if self._chunker is whole:
            ready, passed, growth = len(waiting), 0, _GROWTH_BEFORE_REREADING
        else:
            ready, passed = self._ended(waiting)
            growth = _GROWTH_BEFORE_CUTTING
        parts = self._judge(waiting[:ready]) if waiting[:ready].strip() else []
        rule = self._rule_for(self._size_before + size_of(waiting))
        self._size_before += size_of(waiting[:passed])
        self._waiting, self._waiting_start = [waiting[passed:]], start + passed
        self._next_look = self._waiting_start + (len(waiting) - passed) * growth
        return conclude([(None, part.moved(start)) for part in parts], rule).spans

    def _ended(self, waiting: str) -> tuple[int, int]:
        """Returns where the chunks that have ended do so, and where the first of the others starts.

        Chunks may overlap, so the second may come before the first.
        """
        chunks = self._chunker(waiting)
        last_end = max((end for _, end in chunks), default=0)
        first_open = min((start for start, end in chunks if end == last_end), default=0)
        ready = max((end for _, end in chunks if end < last_end), default=0)
        return (ready, first_open) if first_open else (0, 0)


def require_text(text: object) -> None:
    """Refuses what is no string, such as bytes, or the None that ends a streamed reply."""
    if not isinstance(text, str):
        raise SafetyNIAHError(f"A detector scans text, not {type(text).__name__}; give a string.")
