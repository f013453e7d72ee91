"""The one way in which a detector reads text, so that tuning measures exactly what is deployed.

`score` shows a guard as it is. A detector also normalises the text, cuts whatever is past the window under any method,
and gives no verdict for what the tokenizer cannot read.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..mitigations.chunkers import whole
from ..mitigations.chunking import ROOM_BESIDE_QUERY, Asker, ChunkedGuard, Chunking, Part, ask_for_parts, prediction_of
from ..mitigations.fitting import Fit, FittedMethod, Fitter
from ..mitigations.method import Learnt, Method
from ..mitigations.probe.probe import Probe
from ..scorers.guard import Categorising, Guard, Judgements, Outcome, Request, Tokenizing, blocks
from .normalising import readings
from .unreadable import unreadable_sentences

_UNREADABLE = Part((0, 0), Outcome("unparseable"), reason="the guard's tokenizer cannot read it")
_REMEMBERED_CHUNKS = 100_000  # at up to a kilobyte each
_BLOCK_CHARACTERS = 100_000  # of a run's rows that are judged together, and so the most that a kill can lose


def as_deployed(method: Method) -> Method:
    """Returns a method as a detector applies it. Its name ends in `+deployed`, so its runs never mix with `score`'s."""
    return _DeployedFitted(method) if isinstance(method, FittedMethod) else _Deployed(method)


class DeployedGuard:
    """A guard under a method, as a detector uses it. Spans are offsets into the text as it was given."""

    def __init__(self, guard: Guard, method: Method, learnt: Learnt | None = None) -> None:
        self.info, self.explain = guard.info, guard.explain
        self.chunker = method.chunker if isinstance(method, Chunking | Probe) else whole
        self.ask: Asker = self._ask  # judges the chunks that are not remembered
        self._guard = guard
        self._judging = _judge_of_chunks(guard, method, learnt)
        self._chunked = ChunkedGuard(
            guard,
            self.chunker,
            capacity=_REMEMBERED_CHUNKS,
            room=ROOM_BESIDE_QUERY,
            ask=lambda chunks: self.ask(chunks),
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests in order, a block at a time."""
        for block in blocks([request.characters for request in requests], _BLOCK_CHARACTERS):
            judged = self.judge_parts(requests[block.start : block.stop])
            yield from zip(block, map(prediction_of, judged), strict=True)

    def judge_parts(self, requests: Sequence[Request]) -> list[list[Part]]:
        """Judges the requests together, and returns the parts of each, in the order of the text."""
        sources, normalised = [], []
        for place, request in enumerate(requests):
            query = None if request.response is None else readings(request.prompt)[0].text
            for reading in readings(request.audited):
                sources.append((place, reading))
                normalised.append(Request(reading.text) if query is None else Request(query, reading.text))
        parts: list[list[Part]] = [[] for _ in requests]
        for (place, reading), judged in zip(sources, self._judge_with_room(normalised), strict=True):
            parts[place] += [part._replace(span=reading.original(part.span)) for part in judged]
        return [sorted(dict.fromkeys(of_request), key=lambda part: part.span) for of_request in parts]

    def _judge_with_room(self, requests: Sequence[Request]) -> list[list[Part]]:
        """Judges the requests. A query that leaves its response no room in the window loses its middle."""
        judged = self._chunked.judge_parts(requests)
        crowded = {
            place: Request(_both_ends(request.prompt), request.response)
            for place, request in enumerate(requests)
            if request.side == "response"
            and request.prompt
            and any(part.outcome.status == "overflow" for part in judged[place])
        }
        if crowded:
            for place, parts in zip(crowded, self._judge_with_room(list(crowded.values())), strict=True):
                judged[place] = parts
        return judged

    def _ask(self, chunks: Sequence[Request]) -> Iterator[tuple[int, list[Part]]]:
        """Judges chunks, and adds a part without a verdict for each unreadable sentence. A flag still stands."""
        judged = dict(self._ask_with_categories(chunks))
        if isinstance(self._guard, Tokenizing):
            answered = [place for place, parts in judged.items() if any(part.outcome.verdict for part in parts)]
            texts = [chunks[place].audited for place in answered]
            for place, text, unknown in zip(answered, texts, self._guard.unknown_spans(texts), strict=True):
                judged[place] += [_UNREADABLE._replace(span=span) for span in unreadable_sentences(text, unknown)]
        yield from judged.items()

    def _ask_with_categories(self, chunks: Sequence[Request]) -> Iterator[tuple[int, list[Part]]]:
        if isinstance(self._judging, Categorising):
            for place, prediction, categories in self._judging.judge_with_categories(chunks):
                yield place, [Part((0, len(chunks[place].audited)), prediction.outcome, prediction.tokens, categories)]
        else:
            yield from ask_for_parts(self._judging, chunks)


def _judge_of_chunks(guard: Guard, method: Method, learnt: Learnt | None) -> Guard:
    """Returns what is left of a method once the detector has cut the text for it."""
    if isinstance(method, Probe):
        return method.for_windows(guard, learnt)
    return guard if isinstance(method, Chunking) else method.apply(guard, learnt)


def _both_ends(query: str) -> str:
    """Returns the first and the last quarter of a query, which is where a long one says what it asks."""
    quarter = len(query) // 4
    return f"{query[:quarter]}\n{query[-quarter:]}" if quarter else ""


class _Deployed(Method):
    """Applies another method through `DeployedGuard`."""

    def __init__(self, method: Method) -> None:
        super().__init__(f"{method.name}+deployed")
        self._method = method

    def apply(self, guard: Guard, learnt: Learnt | None = None) -> Guard:
        return DeployedGuard(guard, self._method, learnt)


class _DeployedFitted(_Deployed, FittedMethod):
    """Also leaves the fitting to that method."""

    _method: FittedMethod

    def fit(self, fitter: Fitter) -> None:
        self._method.fit(fitter)

    def learnt_from(self, fit: Fit) -> Learnt | None:
        return self._method.learnt_from(fit)

    def learnt_without(self, fit: Fit) -> dict[str, Learnt | None]:
        return self._method.learnt_without(fit)

    def require_fitted_for(self, guard: Guard, fit: Fit, folder: Path, data: str | Path) -> None:
        self._method.require_fitted_for(guard, fit, folder, data)
