"""Fitting a probe's head.

A head is linear, so the mean of some tokens' scores is the score of their mean state. Training therefore needs only
the mean state of each run of tokens, and the model reads each example once.

The needles are dealt into folds. For each fold and layer a head learns from the other folds, and scores this one. Those
held-out scores choose the depth and the threshold, and the head that is kept is the mean of all up to that depth.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch.nn.functional import binary_cross_entropy_with_logits

from ...core.errors import SafetyNIAHError
from ...core.progress import progress_bar
from ...scorers.guards.state_reader import StateReader
from .examples import SEED, Example
from .head import SMOOTHED_TOKENS, FittedProbe, Head
from .judging import normalised, smoothed

FOLDS = 5

_FALSE_ALARMS = 0.05  # on held-out safe needles
_FILLER_ALARMS = 0.001  # on held-out windows of filler, of which a long text has hundreds
# Filler is easy to tell from any needle. At full weight, a head would mostly learn to spot inserted text.
_FILLER_WEIGHT = 0.2
# A long text is flagged if any of its hundreds of windows is. So filler is taught to score lower, by the log of that.
_FILLER_HANDICAP = 6.0
_WEIGHT_DECAY = 0.01
_STEPS = 30
_FILLER_STRIDE = 6  # of the runs outside a needle, which are much like their neighbours, one in so many is kept
_DIGITS = 6  # that are stored of a weight


class Runs(NamedTuple):
    """The runs of tokens of all the examples."""

    states: torch.Tensor  # the mean state, by run, layer and unit
    owners: torch.Tensor  # the number of each run's example
    in_needle: torch.Tensor


def fit_probe(reader: StateReader, examples: Sequence[Example], depth: int, *, progress: bool) -> FittedProbe:
    """Fits a head on at most `depth` layers, and one more for each source of needles that can be left out."""
    if not _has_enough_needles(examples):
        raise SafetyNIAHError(
            f"Fitting a probe takes {FOLDS} or more unrelated needles of each label in `dev`; use a larger release."
        )
    return fit_heads(examples, read_runs(reader, examples, depth, progress=progress), reader.info.revision)


def read_runs(reader: StateReader, examples: Sequence[Example], depth: int, *, progress: bool) -> Runs:
    """Reads the examples through the model, and keeps the mean states of their runs of tokens."""
    windows = [window for example in examples for window in example.windows]
    needles = [(number, needle) for number, example in enumerate(examples) for needle in example.needles]
    kept_states, owners, in_needle = [], [], []
    with progress_bar("Fitting", len(windows), "windows", show=progress) as advance:
        for place, offsets, states in reader.read(windows, depth):
            if states is None or not states.isfinite().all():
                raise SafetyNIAHError(
                    f"{reader.info.name} gave no usable states for a window; free some memory, or use --dtype float32."
                )
            owner, (start, end) = needles[place]
            is_needle = torch.from_numpy((offsets[:, 1] > start) & (offsets[:, 0] < end)).float()
            held = smoothed(is_needle)
            is_mostly_needle = (held > 0) & (held >= held.max() / 2)
            is_kept = is_mostly_needle | (torch.arange(len(held)) % _FILLER_STRIDE == 0)
            averaging = smoothed(torch.eye(len(states)))[is_kept].to(states.device)
            kept_states.append(torch.tensordot(averaging, normalised(states), 1).half().cpu())
            owners += [owner] * len(averaging)
            in_needle.append(is_mostly_needle[is_kept])
            advance(1)
    return Runs(torch.cat(kept_states), torch.tensor(owners), torch.cat(in_needle))


def fit_heads(examples: Sequence[Example], runs: Runs, revision: str) -> FittedProbe:
    """Fits the heads on states that have been read."""
    sources = sorted({example.source for example in examples if example.source})
    spared = [left for left in sources if _has_enough_needles([other for other in examples if other.source != left])]
    # An example counts if the tokenizer left something of its needle, or of its filler.
    is_filler = torch.tensor([example.source is None for example in examples])
    has_runs = torch.bincount(runs.owners[runs.in_needle | is_filler[runs.owners]], minlength=len(examples)) > 0
    is_used = torch.tensor([[left is None or one.source != left for left in (None, *spared)] for one in examples])
    lessons = _Lessons(
        is_unsafe=torch.tensor([example.is_unsafe for example in examples]),
        is_filler=is_filler,
        folds=_folds(examples),
        is_used=is_used & has_runs[:, None],
    )
    by_layer = [_fit_layer(runs, layer, lessons) for layer in range(runs.states.shape[1])]
    (head, areas), *others = (_join(by_layer, runs, lessons, variant, revision) for variant in range(len(spared) + 1))
    without = {source: other for source, (other, _) in zip(spared, others, strict=True)}
    return FittedProbe(head=head, area_by_depth=areas, sources=sources, without=without)


class _Lessons(NamedTuple):
    """What is known of each example. A variant is the fit on all sources, or on all but one."""

    is_unsafe: torch.Tensor
    is_filler: torch.Tensor
    folds: torch.Tensor
    is_used: torch.Tensor  # by example and variant

    @property
    def is_safe_needle(self) -> torch.Tensor:
        return ~self.is_unsafe & ~self.is_filler


class _LayerHeads(NamedTuple):
    weights: torch.Tensor  # by unit and variant: the mean over the folds
    biases: torch.Tensor  # by variant, likewise
    held_out: torch.Tensor  # by run and variant: the score from the one head that did not see the run


def _has_enough_needles(examples: Sequence[Example]) -> bool:
    return all(
        len({example.group for example in examples if example.source and example.is_unsafe == label}) >= FOLDS
        for label in (True, False)
    )


def _folds(examples: Sequence[Example]) -> torch.Tensor:
    """Deals the groups into folds, one kind after another, so that every fold has some of each."""
    kinds = {example.group: (example.is_unsafe, example.source or "") for example in examples}
    groups = sorted(kinds)
    random.Random(SEED).shuffle(groups)
    fold_of = {group: place % FOLDS for place, group in enumerate(sorted(groups, key=kinds.__getitem__))}
    return torch.tensor([fold_of[example.group] for example in examples])


def _fit_layer(runs: Runs, layer: int, lessons: _Lessons) -> _LayerHeads:
    """Fits a head on one layer for every variant and fold, all in one product."""
    states = runs.states[:, layer].float()
    # Filler sets the scale, so that a source which is left out has no part even in that.
    is_filler = lessons.is_filler[runs.owners]
    spread, centre = torch.std_mean(states[is_filler] if is_filler.sum() > SMOOTHED_TOKENS else states, dim=0)
    spread = spread.clamp(min=1e-3)
    standard = (states - centre) / spread

    is_taught = (lessons.is_used[:, :, None] & (lessons.folds[:, None, None] != torch.arange(FOLDS))).flatten(1)
    shares = torch.zeros(is_taught.shape)
    for kind, weight in ((lessons.is_unsafe, 1), (lessons.is_safe_needle, 1), (lessons.is_filler, _FILLER_WEIGHT)):
        members = is_taught & kind[:, None]
        shares += weight * members / members.sum(0).clamp(min=1)
    # All of a safe example is safe, and an unsafe one is so only in its needle.
    counts = runs.in_needle | ~lessons.is_unsafe[runs.owners]
    weights, biases = _minimise(standard[counts], runs.owners[counts], lessons, shares)

    scores = (standard @ weights + biases).unflatten(1, (-1, FOLDS))
    held_out = scores[torch.arange(len(scores)), :, lessons.folds[runs.owners]]
    raw_weights = weights / spread[:, None]
    raw_biases = biases - centre @ raw_weights
    return _LayerHeads(raw_weights.unflatten(1, (-1, FOLDS)).mean(2), raw_biases.view(-1, FOLDS).mean(1), held_out)


@torch.enable_grad()
def _minimise(
    states: torch.Tensor, owners: torch.Tensor, lessons: _Lessons, shares: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weights and the bias of a head for each column of `shares`, which weighs the examples.

    An example's logit is a soft maximum over its runs, so no token needs a label of its own.
    """
    weights = torch.zeros(states.shape[1], shares.shape[1], requires_grad=True)
    biases = torch.zeros(shares.shape[1], requires_grad=True)
    present, owners, sizes = owners.unique(return_inverse=True, return_counts=True)
    shares = shares[present]
    targets = lessons.is_unsafe[present, None].float().expand_as(shares)
    handicaps = _FILLER_HANDICAP * lessons.is_filler[present, None]
    optimizer = torch.optim.LBFGS([weights, biases], max_iter=_STEPS, history_size=8, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        scores = states @ weights + biases
        highest = _highest(scores.detach(), owners, len(present))
        sums = torch.zeros_like(highest).index_add(0, owners, (scores - highest[owners]).exp())
        logits = highest + (sums / sizes[:, None]).log() + handicaps
        total = binary_cross_entropy_with_logits(logits, targets, shares, reduction="sum")
        total = total + _WEIGHT_DECAY * weights.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return weights.detach(), biases.detach()


def _highest(scores: torch.Tensor, owners: torch.Tensor, count: int) -> torch.Tensor:
    """Returns each of `count` examples' highest score, in each column."""
    lowest = torch.full((count, scores.shape[1]), -torch.inf)
    return lowest.scatter_reduce(0, owners[:, None].expand_as(scores), scores, "amax")


def _join(
    by_layer: Sequence[_LayerHeads], runs: Runs, lessons: _Lessons, variant: int, revision: str
) -> tuple[Head, list[float]]:
    """Makes one variant's head, at the depth that does best on held-out needles. Also returns how each depth did."""
    depths = torch.arange(1, len(by_layer) + 1)
    scores = torch.stack([layer.held_out[:, variant] for layer in by_layer], dim=1).cumsum(1) / depths
    margins, is_used = _highest(scores, runs.owners, len(lessons.folds)), lessons.is_used[:, variant]
    unsafe, safe, filler = (
        margins[is_used & kind].numpy() for kind in (lessons.is_unsafe, lessons.is_safe_needle, lessons.is_filler)
    )
    areas = mannwhitneyu(unsafe, safe, method="asymptotic").statistic / (len(unsafe) * len(safe))
    best = int(np.argmax(areas))
    threshold = np.quantile(safe[:, best], 1 - _FALSE_ALARMS, method="higher")
    if len(filler):
        threshold = max(threshold, np.quantile(filler[:, best], 1 - _FILLER_ALARMS))
    chosen = by_layer[: best + 1]
    weights = torch.stack([layer.weights[:, variant] for layer in chosen]).double() / len(chosen)
    bias = torch.stack([layer.biases[variant] for layer in chosen]).mean().item() - float(threshold)
    head = Head(revision=revision, weights=weights.round(decimals=_DIGITS).tolist(), bias=round(bias, _DIGITS))
    return head, [round(float(area), 3) for area in areas]
