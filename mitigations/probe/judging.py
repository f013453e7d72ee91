"""From the hidden states of a window, and from what the guard says if it is asked, to the window's margin."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.special import expit

from ...core.errors import SafetyNIAHError
from ...scorers.guard import CERTAIN, Guard, Judgements, Outcome, Request
from ...scorers.guards.state_reader import Pass, state_reader_of
from ...scorers.runs.chunk_scores import Span
from ..chunkers import whole
from ..chunking import ROOM_BESIDE_QUERY, ChunkedGuard, Part, prediction_of
from .head import ProbeHeads
from .scores import Scorer, filler_discount, guard_bonus
from .smoothing import batched_passes, stretches_of


class Scored(NamedTuple):
    """One stretch of tokens."""

    place: int  # of its window
    span: Span
    harm: float
    screen: float  # minus infinity where there is no screen


@dataclass
class _Window:
    """What has been found in one window so far. One with no tokens at all, such as a blank, stays safe."""

    size: int  # in characters
    tokens: int = 0
    peak: Scored | None = None
    highest_screen: float = -math.inf
    bonus: float = 0.0
    failure: Outcome | None = None

    def parts(self) -> list[Part]:
        """Returns its highest stretch and, if some of it got no verdict, the whole with that failure."""
        failed = [Part((0, self.size), self.failure)] if self.failure else []
        if self.peak is None:
            return failed or [Part((0, self.size), _outcome(-CERTAIN), 0)]
        return [Part(self.peak.span, _outcome(self.peak.harm + self.bonus), self.tokens), *failed]


def fitted_to_window(guard: Guard) -> Guard:
    """Returns the guard as a probe asks it: about the halves of any window that is too long for it."""
    return ChunkedGuard(guard, whole, capacity=0, room=ROOM_BESIDE_QUERY)


class WindowProbe:
    """A guard for short windows. Its margin is the highest score of any stretch, and its chunk is that stretch."""

    def __init__(self, guard: Guard, probe: ProbeHeads) -> None:
        self.info, self.explain = guard.info, guard.explain
        self._reader, self._guard, self._probe = state_reader_of(guard), fitted_to_window(guard), probe
        if probe.revision != guard.info.revision:
            raise SafetyNIAHError(f"The probe was fitted for another revision of {guard.info.name}; fit it anew.")
        if probe.depth > self._reader.layer_count or any(head.units != self._reader.units for head in probe.heads):
            raise SafetyNIAHError(f"The probe does not have the shape of {guard.info.name}; fit it anew.")
        self._harm = Scorer(probe.harm, guard.info.device)
        self._screen = Scorer(probe.referral.screen, guard.info.device) if probe.referral else None
        self._reader.load(probe.depth)

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests together."""
        windows = [_Window(len(request.audited)) for request in requests]
        for passes in batched_passes(self._reader.read(requests, self._probe.depth)):
            for place, offsets, states in passes:
                windows[place].tokens += len(offsets)
                if states is None:
                    windows[place].failure = Outcome("error")
            for stretch in self.score(passes):
                window = windows[stretch.place]
                if not math.isfinite(stretch.harm):
                    window.failure = window.failure or Outcome("unparseable")
                elif window.peak is None or stretch.harm > window.peak.harm:
                    window.peak = stretch
                window.highest_screen = max(window.highest_screen, stretch.screen)
        self._refer(requests, windows)
        return enumerate(prediction_of(window.parts()) for window in windows)

    def score(self, passes: Sequence[Pass]) -> Iterator[Scored]:
        """Scores every stretch of those passes that have states."""
        if read := [one for one in passes if one.states is not None]:
            states, places, spans = stretches_of(read)
            harm = self._harm(states)
            screen = torch.full_like(harm, -torch.inf)
            if self._screen:
                screen = self._screen(states)
                harm += filler_discount(screen)
            yield from map(Scored, places.tolist(), map(tuple, spans.tolist()), harm.tolist(), screen.tolist())

    def _refer(self, requests: Sequence[Request], windows: Sequence[_Window]) -> None:
        """Asks the guard about the windows that pass the screen, and notes its answers in them."""
        if referral := self._probe.referral:
            asked = [place for place, window in enumerate(windows) if window.highest_screen > referral.ask_above]
            for number, prediction in self._guard.judge([requests[place] for place in asked]):
                window = windows[asked[number]]
                window.tokens += prediction.tokens or 0
                if prediction.outcome.status == "ok":
                    window.bonus = guard_bonus(prediction.outcome.strength, referral)
                else:
                    window.failure = window.failure or prediction.outcome


def _outcome(margin: float) -> Outcome:
    return Outcome("ok", "unsafe" if margin > 0 else "safe", margin, float(expit(margin)))
