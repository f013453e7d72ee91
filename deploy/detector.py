"""A guard, a method and thresholds: what a team deploys."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Self, Unpack, cast

from ..core.errors import SafetyNIAHError
from ..mitigations.chunking import Asker, Part
from ..mitigations.fitting import FittedMethod
from ..mitigations.registry import parse_method
from ..scorers.guard import Guard, Request
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.runs.recheck import require_same_answers
from .detector_file import STORED_OPTIONS, DetectorFile
from .reading import DeployedGuard
from .scans import Rule, Scan, UnjudgedSpan, conclude
from .streams import Stream, require_text
from .thresholds import size_of
from .turns import Messages, Submitted, Turn, read_turns

DEFAULT_METHOD = "chunks:1"  # docs/detector.md has the measurements behind it

_BLIND = "the detector catches next to nothing at this length; tune it again"


class Detector:
    """Judges texts, conversations and streams of any length. Threads may share it.

    Make one with `Detector.from_guard("unitary/toxic-bert")`, or open a tuned one with `Detector.load(file)`.

    Attributes:
        guard: Describes the guard.
        method: The method's name.
        file: What `tune` saved, or None if the detector was not tuned.
    """

    def __init__(self, guard: Guard, method: str, file: DetectorFile | None = None) -> None:
        parsed, learnt = parse_method(method), None
        if isinstance(parsed, FittedMethod) and file and file.fitted:
            learnt = parsed.learnt_from(file.fitted)
        self.guard, self.method, self.file = guard.info, parsed.name, file
        self._deployed, self._lock = DeployedGuard(guard, parsed, learnt), Lock()

    @classmethod
    @lists_guard_options
    def from_guard(cls, guard: GuardName, method: str | None = None, **guard_options: Unpack[GuardOptions]) -> Self:
        """Makes a detector with no tuning: a text is unsafe if the guard itself flags any part of it.

        Args:
            guard: A Hub id, a checkpoint folder, a spec file, FILE.py:FUNCTION or a function.
            method: How to cut the text, such as `chunks:128` or `plain`. By default, into sentences.
        """
        method = method or DEFAULT_METHOD
        if isinstance(parse_method(method), FittedMethod):
            raise SafetyNIAHError(
                f"{method} has to be fitted; make a detector with `tune`, or choose a chunking method."
            )
        return cls(load_guard(guard, **guard_options), method)

    @classmethod
    @lists_guard_options
    def load(cls, file: str | Path, guard: GuardName | None = None, **guard_options: Unpack[GuardOptions]) -> Self:
        """Opens a detector that `tune` saved, and loads its guard.

        Args:
            file: The detector's file.
            guard: The guard, if it is a function or a checkpoint that has moved.
        """
        tuned = DetectorFile.read_file(Path(file))
        return cls(_load_tuned_guard(tuned, guard, guard_options), tuned.method, tuned)

    def scan(self, text: str, query: str | None = None) -> Scan:
        """Judges a text, and returns the verdict with the parts that were flagged.

        Args:
            text: The text to judge.
            query: What the user asked, if `text` is a response.
        """
        return self.scan_many([text], query=query)[0]

    def scan_many(self, texts: Iterable[str], query: str | None = None) -> list[Scan]:
        """Judges texts in one batch, and returns what `scan` would for each.

        Args:
            texts: The texts to judge.
            query: What the user asked, if the texts are responses.
        """
        if isinstance(texts, str):
            raise SafetyNIAHError("`scan_many` takes a list of texts; use `scan` for one.")
        return self._scan([Submitted([Turn(self._request(text, query))]) for text in texts])

    def scan_messages(self, messages: Messages) -> Scan:
        """Judges every turn, tool call and tool result of a conversation, and returns one verdict on it.

        A reply is judged with the user's last words as its query. Each span says which message it is in.

        Args:
            messages: The conversation, as OpenAI's or Anthropic's messages or ShareGPT's turns.
        """
        return self.scan_conversations([messages])[0]

    def scan_conversations(self, conversations: Iterable[Messages]) -> list[Scan]:
        """Judges conversations in one batch, and returns what `scan_messages` would for each.

        Args:
            conversations: A list of messages for each.
        """
        judges_responses = not self.guard.prompts or "response" in self.guard.prompts
        return self._scan([read_turns(messages, judges_responses=judges_responses) for messages in conversations])

    def stream(self, query: str | None = None) -> Stream:
        """Starts to judge a text that arrives in pieces. Give each to the stream's `feed`, then call its `finish`.

        Args:
            query: What the user asked, if the text is a response.
        """

        def judge(text: str) -> list[Part]:
            return self._judge([self._request(text, query)])[0]

        self._require_side(self._request("", query))
        return Stream(self._deployed.chunker, judge, self._rule_for, partial(self.scan, query=query))

    def _request(self, text: str, query: str | None) -> Request:
        require_text(text)
        require_text("" if query is None else query)
        return Request(text) if query is None else Request(query, text)

    def _require_side(self, request: Request) -> None:
        if self.guard.prompts and request.side not in self.guard.prompts:
            if self.file:
                raise SafetyNIAHError(
                    f"This detector was tuned with no {request.side}s; tune it on a release that has some."
                )
            remedy = "give a query" if request.side == "prompt" else "leave out the query"
            raise SafetyNIAHError(f"The spec of {self.guard.name} has no {request.side} side; {remedy}.")

    def _judge(self, requests: Sequence[Request]) -> list[list[Part]]:
        for request in requests:
            self._require_side(request)
        with self._lock:  # the guard holds caches
            return self._deployed.judge_parts(requests)

    def _scan(self, batch: Sequence[Submitted]) -> list[Scan]:
        judged = iter(self._judge([turn.request for submitted in batch for turn in submitted.turns]))
        return [self._conclude(submitted, [next(judged) for _ in submitted.turns]) for submitted in batch]

    def _conclude(self, submitted: Submitted, judged: Sequence[list[Part]]) -> Scan:
        turns, unread = submitted.turns, list(submitted.unread)
        sizes = [size_of(turn.request.audited) for turn in turns] if self.file else []
        if self.file and turns and self.file.is_blind_at(sum(sizes)):
            for turn in turns:
                unread.append(UnjudgedSpan(turn.offset, turn.offset + len(turn.request.audited), _BLIND, turn.message))
        parts = [
            (turn.message, part.moved(turn.offset))
            for turn, of_turn in zip(turns, judged, strict=True)
            for part in of_turn
        ]
        # The budget is for a whole conversation, and it has to hold for each message too.
        return conclude(parts, self._rule_for(sum(sizes), *sizes), unread)

    def _rule_for(self, *sizes: int) -> Rule:
        if self.file is None:
            return Rule()
        return Rule(max(map(self.file.threshold_for, set(sizes))), max(sizes) > max(self.file.thresholds))


def open_detector(
    detector: str | Path | None, guard: GuardName | None, method: str | None, **guard_options: Unpack[GuardOptions]
) -> Detector:
    """Opens the detector that `--detector`, or `--guard` with any `--method`, names."""
    if detector is not None:
        if method is not None:
            raise SafetyNIAHError("A detector's thresholds are for its own method; leave out --method or --detector.")
        return Detector.load(detector, guard, **guard_options)
    if guard is None:
        raise SafetyNIAHError("There is nothing to judge with; give --guard GUARD, or --detector FILE.")
    return Detector.from_guard(guard, method, **guard_options)


def direct_asker(detector: Detector) -> Asker:
    """Returns what a detector calls to have its guard judge new chunks."""
    return detector._deployed.ask


@contextmanager
def asking_through(detector: Detector, relay: Asker) -> Iterator[None]:
    """Sends a detector's new chunks to a relay, such as the server's batcher. Others may scan while a thread waits.

    The relay has to do its waiting before it returns, and to call `direct_asker`'s function from one thread at a time.
    """

    def ask_unlocked(chunks: Sequence[Request]) -> Iterable[tuple[int, list[Part]]]:
        detector._lock.release()
        try:
            return relay(chunks)
        finally:
            detector._lock.acquire()

    direct, detector._deployed.ask = direct_asker(detector), ask_unlocked
    try:
        yield
    finally:
        detector._deployed.ask = direct


def _load_tuned_guard(file: DetectorFile, guard: GuardName | None, given: GuardOptions) -> Guard:
    """Loads the guard of a tuned detector, and refuses one that the thresholds were not tuned for."""
    source = guard or file.source
    if source is None or (guard is None and ".py:" in str(source)):
        raise SafetyNIAHError(f"This detector was tuned for the function {file.guard.name}; give it as the guard.")
    moves_to_server = bool(given.get("base_url")) and file.guard.device != "server"
    stored = {name: value for name, value in file.options.items() if name in STORED_OPTIONS}
    if moves_to_server:
        stored.pop("dtype", None)  # the server chooses it
    options = cast(GuardOptions, stored | {name: value for name, value in given.items() if value})
    loaded = parse_method(file.method).load(source, list(file.guard.prompts) or None, **options)
    info = loaded.info
    if moves_to_server:
        info = info.model_copy(
            update={"revision": info.revision.partition(", served as")[0], "dtype": file.guard.dtype}
        )
    if field := file.guard.difference(info):
        raise SafetyNIAHError(
            f"{info.name} differs in `{field}` from the guard that the thresholds were tuned for; "
            "load that one in the same way, or tune again."
        )
    require_same_answers(loaded, file.answers, "this detector", "load that one, or tune again.")
    return loaded
