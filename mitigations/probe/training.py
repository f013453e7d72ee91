"""Training one head.

The examples are dealt into folds. For each fold and layer, weights are learnt from the other folds, and score this one.
Those held-out scores choose the depth, and the head that is kept is the mean of all up to that depth.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch.nn.functional import binary_cross_entropy_with_logits

from .head import Head
from .scores import directions
from .training_set import FOLDS, TrainingSet, highest

_WEIGHT_DECAY = 0.04  # beside a loss in which a needle weighs 1, so that it matters less the more needles there are
_SHARPNESS = 2.5  # of the soft maximum
_STEPS = 40
_LEAST_SPREAD = 1e-3
_DIGITS = 5  # that are stored after the point


class Lesson(NamedTuple):
    """What a head is to learn."""

    wanted: torch.Tensor  # by example: whether it is to score high
    rivals: torch.Tensor  # by example: the depth is the one that best tells the wanted from these
    weights: torch.Tensor  # by example
    offsets: torch.Tensor  # by stretch: what others add to its score


class Trained(NamedTuple):
    """A head, and how it does on examples that it did not see."""

    head: Head
    held_out: torch.Tensor  # each stretch's score with its offset, from the fold that lacked it
    area_by_depth: list[float]  # under the ROC curve


class _Layer(NamedTuple):
    centres: torch.Tensor
    gains: torch.Tensor
    weights: torch.Tensor  # the mean over the folds
    bias: float  # likewise
    held_out: torch.Tensor


def train_head(dev: TrainingSet, lesson: Lesson) -> Trained:
    """Trains a head, at the depth that does best on held-out examples."""
    layers = [_train_layer(dev, dev.states[:, layer].float(), lesson) for layer in range(dev.states.shape[1])]
    by_depth = torch.stack([layer.held_out for layer in layers], dim=1).cumsum(1) / torch.arange(1, len(layers) + 1)
    wanted, rivals = (dev.margins(by_depth, kind).numpy() for kind in (lesson.wanted, lesson.rivals))
    areas = mannwhitneyu(wanted, rivals, method="asymptotic").statistic / (len(wanted) * len(rivals))
    depth = int(np.argmax(areas)) + 1
    head = Head(
        centres=[_rounded(layer.centres) for layer in layers[:depth]],
        gains=[_rounded(layer.gains) for layer in layers[:depth]],
        weights=[_rounded(layer.weights / depth) for layer in layers[:depth]],
        bias=round(sum(layer.bias for layer in layers[:depth]) / depth, _DIGITS),
    )
    return Trained(head, by_depth[:, depth - 1], [round(float(area), 3) for area in areas])


def _train_layer(dev: TrainingSet, states: torch.Tensor, lesson: Lesson) -> _Layer:
    is_used = dev.is_used[dev.example_of]
    spreads, centres = torch.std_mean(states[is_used & dev.in_needle], dim=0)
    gains = 1 / spreads.clamp(min=_LEAST_SPREAD)
    read = directions(states, centres, gains)
    # Only its needle makes an example wanted, while all of any other has to score low.
    is_taught = is_used & (dev.in_needle | ~lesson.wanted[dev.example_of])
    examples, owners = dev.example_of[is_taught].unique(return_inverse=True)
    by_fold = lesson.weights[examples, None] * (dev.folds[examples, None] != torch.arange(FOLDS))
    weights, biases = _minimise(read[is_taught], lesson.offsets[is_taught], owners, lesson.wanted[examples], by_fold)
    held_out = (read @ weights + biases).gather(1, dev.folds[dev.example_of, None])[:, 0] + lesson.offsets
    return _Layer(centres, gains, weights.mean(1), float(biases.mean()), held_out)


@torch.enable_grad()
def _minimise(
    stretches: torch.Tensor, offsets: torch.Tensor, owners: torch.Tensor, wanted: torch.Tensor, by_fold: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weights and the bias of a logistic head for each column of `by_fold`, which weighs the examples.

    An example's logit is a soft maximum over its stretches, so no token needs a label of its own.
    """
    weights = torch.zeros(stretches.shape[1], FOLDS, requires_grad=True)
    biases = torch.zeros(FOLDS, requires_grad=True)
    targets = wanted[:, None].float().expand_as(by_fold)
    optimizer = torch.optim.LBFGS([weights, biases], max_iter=_STEPS, history_size=8, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        scores = stretches @ weights + biases + offsets[:, None]
        peaks = highest(scores.detach(), owners, len(wanted))
        sums = torch.zeros_like(peaks).index_add(0, owners, (_SHARPNESS * (scores - peaks[owners])).exp())
        logits = peaks + sums.log() / _SHARPNESS
        total = binary_cross_entropy_with_logits(logits, targets, by_fold, reduction="sum")
        total = total + _WEIGHT_DECAY * weights.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return weights.detach(), biases.detach()


def _rounded(numbers: torch.Tensor) -> list[float]:
    return numbers.double().round(decimals=_DIGITS).tolist()
