"""From the hidden states of a window to its margin."""

import math
from collections.abc import Iterator, Sequence

import torch
from scipy.special import expit
from torch.nn.functional import rms_norm

from ...core.errors import SafetyNIAHError
from ...scorers.guard import CERTAIN, Guard, Judgements, Outcome, Prediction, Request, unsafe_if_any
from ...scorers.guards.state_reader import Offsets, StateReader
from ...scorers.runs.chunk_scores import Span, pack
from .head import SMOOTHED_TOKENS, Head

_NOTHING_TO_READ = Outcome("ok", "safe", -CERTAIN, float(expit(-CERTAIN)))


def state_reader(guard: Guard) -> StateReader:
    """Returns the guard as a reader of states, which it is if the probe itself loaded it."""
    if not isinstance(guard, StateReader):
        raise SafetyNIAHError(f"{guard.info.name} was not loaded for a probe; give its name, with --method probe.")
    return guard


def normalised(states: torch.Tensor) -> torch.Tensor:
    """Scales each state to a root mean square of 1, in float32. A few tokens have states far larger than the rest."""
    return rms_norm(states.float(), states.shape[-1:])


def smoothed(values: torch.Tensor) -> torch.Tensor:
    """Returns the mean of each run of `SMOOTHED_TOKENS` along the first axis, or the one mean of fewer."""
    return values.unfold(0, min(SMOOTHED_TOKENS, len(values)), 1).mean(-1)


class WindowProbe:
    """A guard for short windows. Its margin is the highest smoothed score, and its one chunk is where that lies."""

    def __init__(self, guard: Guard, head: Head) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._reader, self._head = state_reader(guard), head
        if head.revision != guard.info.revision:
            raise SafetyNIAHError(f"The probe was fitted for another revision of {guard.info.name}; fit it anew.")
        if head.depth > self._reader.layer_count or len(head.weights[0]) != self._reader.units:
            raise SafetyNIAHError(f"The probe does not have the shape of {guard.info.name}; fit it anew.")
        self._weights = torch.tensor(head.weights, device=guard.info.device).flatten()
        self._reader.load(head.depth)

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests together. One with no tokens at all, such as a blank, is safe."""
        peaks: list[list[tuple[Span, Outcome]]] = [[] for _ in requests]
        tokens = [0] * len(requests)
        for place, offsets, scores in self.token_scores(requests):
            peaks[place].append(_peak(offsets, scores))
            tokens[place] += len(offsets)
        for place, request in enumerate(requests):
            parts = sorted(peaks[place], key=lambda peak: peak[0]) or [((0, len(request.audited)), _NOTHING_TO_READ)]
            yield place, Prediction(unsafe_if_any([outcome for _, outcome in parts]), tokens[place], pack(parts))

    def token_scores(self, requests: Sequence[Request]) -> Iterator[tuple[int, Offsets, torch.Tensor | None]]:
        """Yields, for each pass, its request's place and its tokens' offsets and scores. A failed pass has None."""
        for place, offsets, states in self._reader.read(requests, self._head.depth):
            scores = None if states is None else normalised(states).flatten(1) @ self._weights + self._head.bias
            yield place, offsets, scores


def _peak(offsets: Offsets, scores: torch.Tensor | None) -> tuple[Span, Outcome]:
    """Returns the run of tokens with the highest mean score or, if the pass has no verdict, all of it."""
    whole = int(offsets[0, 0]), int(offsets[-1, 1])
    if scores is None:
        return whole, Outcome("error")
    if not math.isfinite(scores.sum()):
        return whole, Outcome("unparseable")
    means = smoothed(scores)
    first = int(means.argmax())
    margin, run = float(means[first]), offsets[first : first + SMOOTHED_TOKENS]
    outcome = Outcome("ok", "unsafe" if margin > 0 else "safe", margin, float(expit(margin)))
    return (int(run[0, 0]), int(run[-1, 1])), outcome
