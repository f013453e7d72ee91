"""Fitting a whole probe: its heads, what it asks the guard, and its threshold."""

import math
from collections.abc import Sequence

import torch

from ...core.errors import SafetyNIAHError
from ...scorers.guard import Guard, Request, run_guard
from ...scorers.guards.state_reader import state_reader_of
from .examples import Example
from .head import FittedProbe, ProbeHeads, Referral
from .judging import fitted_to_window
from .scores import filler_discount, guard_bonus
from .training import Lesson, Trained, train_head
from .training_set import FOLDS, TrainingSet, is_enough, read_examples

# What all the filler weighs beside all the needles. The more it weighs, the more a head learns to spot inserted text,
# and the less to spot harm. A screen is there to do that spotting, so the head behind one can do with less.
_FILLER_ALONE = 0.8
_FILLER_BEHIND_SCREEN = 0.08
_FILLER_FOR_SCREEN = 8.0

_FALSE_ALARMS = 0.05  # on held-out safe needles

_FILLER_ASKED = 0.03  # the share of its windows that the guard is asked about,
_UNSAFE_ASKED = 0.95  # or more if it takes more to reach this share of unsafe needles
# The log-odds that one standard deviation of the guard's margins is worth. It is fixed, because learning it on known
# sources would set it too low for new ones, where the guard is all that knows the harm.
_TRUST_IN_GUARD = 2.6
_LEAST_SPREAD = 1e-3


def fit_probe(guard: Guard, examples: Sequence[Example], depth: int, *, asks: bool, progress: bool) -> FittedProbe:
    """Fits a probe on at most `depth` layers, and one more for each source of needles that can be left out.

    With `asks`, each has a referral to the guard.
    """
    if not is_enough(examples):
        raise SafetyNIAHError(
            f"Fitting a probe takes filler and {FOLDS} or more unrelated needles of each label in `dev`; "
            "use a larger release."
        )
    dev = read_examples(state_reader_of(guard), examples, depth, progress=progress)
    answers = GuardAnswers(guard, progress=progress) if asks else None
    probe, areas = fit_heads(dev, guard.info.revision, answers)
    sources = sorted({example.source for example in examples if example.source})
    without = {
        source: fit_heads(dev.without(source), guard.info.revision, answers)[0]
        for source in sources
        if is_enough([example for example in examples if example.source != source])
    }
    return FittedProbe(probe=probe, area_by_depth=areas, sources=sources, without=without)


class GuardAnswers:
    """The guard's margins on windows, each asked for once."""

    def __init__(self, guard: Guard, *, progress: bool) -> None:
        self._guard, self._progress = fitted_to_window(guard), progress
        self._margins: dict[Request, float] = {}

    def on(self, windows: Sequence[Request]) -> list[float]:
        """Returns each window's margin, or NaN if the guard has no verdict on it."""
        new = [window for window in dict.fromkeys(windows) if window not in self._margins]
        outcomes = run_guard(self._guard, new, progress=self._progress and bool(new))
        for window, outcome in zip(new, outcomes, strict=True):
            if outcome.status == "error":
                raise SafetyNIAHError(f"{self._guard.info.name} failed on a window of `dev`; free some memory.")
            self._margins[window] = outcome.strength if outcome.status == "ok" else math.nan
        return [self._margins[window] for window in windows]


def fit_heads(dev: TrainingSet, revision: str, answers: GuardAnswers | None = None) -> tuple[ProbeHeads, list[float]]:
    """Fits one probe on examples that have been read. Also returns how its head for harm did at each depth.

    With `answers`, that head is trained on top of the guard's margins, so it learns where the guard errs. On text
    unlike its needles it says little, and the guard decides.
    """
    zeros = torch.zeros(len(dev.states))
    referral, bonuses, discounts = None, zeros, zeros
    if answers:
        screen = train_head(dev, Lesson(~dev.is_filler, dev.is_filler, _weights(dev, _FILLER_FOR_SCREEN), zeros))
        referral, bonuses = _refer(dev, screen, answers)
        discounts = filler_discount(screen.held_out)
    weights = _weights(dev, _FILLER_BEHIND_SCREEN if referral else _FILLER_ALONE)
    harm = train_head(dev, Lesson(dev.is_unsafe, dev.is_safe_needle, weights, bonuses))
    safe, filler = (dev.margins(harm.held_out + discounts, kind) for kind in (dev.is_safe_needle, dev.is_filler))
    # A long text is flagged if any of its thousand windows is, so none of the filler may be.
    threshold = float(max(safe.quantile(1 - _FALSE_ALARMS, interpolation="higher"), filler.max()))
    head = harm.head.model_copy(update={"bias": harm.head.bias - threshold})
    return ProbeHeads(revision=revision, harm=head, referral=referral), harm.area_by_depth


def _refer(dev: TrainingSet, screen: Trained, answers: GuardAnswers) -> tuple[Referral, torch.Tensor]:
    """Asks the guard about the windows that pass the screen. Also returns what its answers add to each stretch."""
    filler, unsafe = (dev.margins(screen.held_out, kind) for kind in (dev.is_filler, dev.is_unsafe))
    ask_above = float(min(filler.quantile(1 - _FILLER_ASKED), unsafe.quantile(1 - _UNSAFE_ASKED)))
    is_asked = dev.is_used[dev.example_of] & (screen.held_out >= ask_above)
    asked = dev.window_of[is_asked].unique()
    margins = torch.full((len(dev.windows),), torch.nan)
    margins[asked] = torch.tensor(answers.on([dev.windows[place] for place in asked]))

    is_filler = torch.zeros(len(dev.windows), dtype=torch.bool)
    is_filler[dev.window_of] = dev.is_filler[dev.example_of]
    on_filler, on_needles = (margins[margins.isfinite() & kind] for kind in (is_filler, ~is_filler))
    if not len(on_filler) or len(on_needles.unique()) < 2:
        raise SafetyNIAHError("The guard has no verdicts on `dev`, or the same margin for all; use --method probe.")
    referral = Referral(
        screen=screen.head,
        ask_above=ask_above,
        guard_floor=float(on_filler.median()),
        guard_weight=_TRUST_IN_GUARD / max(float(on_needles.std()), _LEAST_SPREAD),
    )
    bonuses = [guard_bonus(margin, referral) for margin in margins.nan_to_num(referral.guard_floor).tolist()]
    return referral, torch.tensor(bonuses)[dev.window_of]


def _weights(dev: TrainingSet, filler_weight: float) -> torch.Tensor:
    """Weighs the examples so that a needle has 1 on average, and safe needles as much in all as unsafe ones."""
    needles = dev.shares[~dev.is_filler].sum()
    weights = torch.zeros(len(dev.shares))
    for kind, total in ((dev.is_unsafe, 0.5), (dev.is_safe_needle, 0.5), (dev.is_filler, filler_weight)):
        weights[kind] = total * needles * dev.shares[kind] / dev.shares[kind].sum()
    return weights
