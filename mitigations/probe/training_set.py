"""The examples once the model has read them. It reads each only once, however many heads are trained."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from ...core.errors import SafetyNIAHError
from ...core.progress import progress_bar
from ...scorers.guard import Request
from ...scorers.guards.state_reader import StateReader
from .examples import SEED, Example
from .smoothing import batched_passes, stretches_of

FOLDS = 5

_STRIDE = 3  # tokens from one stretch to the next, as neighbours are much alike
_MOSTLY = 0.75  # a stretch stands for its needle if it holds this share of what the example's best one holds


@dataclass(frozen=True)
class TrainingSet:
    """The smoothed states of the examples, and what is known of each."""

    windows: list[Request]

    # By stretch:
    states: torch.Tensor  # and by layer and unit
    window_of: torch.Tensor
    example_of: torch.Tensor
    in_needle: torch.Tensor

    # By example:
    sources: list[str | None]
    is_unsafe: torch.Tensor
    is_filler: torch.Tensor
    folds: torch.Tensor
    shares: torch.Tensor  # of its needle; 0 for one that is left out

    @property
    def is_used(self) -> torch.Tensor:
        """Says of each example whether it counts."""
        return self.shares > 0

    @property
    def is_safe_needle(self) -> torch.Tensor:
        """Says of each example whether it is a hard negative."""
        return ~self.is_unsafe & ~self.is_filler

    def without(self, source: str) -> Self:
        """Returns the same set with one source of needles left out."""
        return replace(self, shares=self.shares * torch.tensor([other != source for other in self.sources]))

    def margins(self, scores: torch.Tensor, kind: torch.Tensor) -> torch.Tensor:
        """Returns the highest of its stretches' scores, for each example of a kind that counts."""
        return highest(scores, self.example_of, len(self.shares))[kind & self.is_used]


def highest(scores: torch.Tensor, owners: torch.Tensor, count: int) -> torch.Tensor:
    """Returns the highest score of each of `count` owners, in each column if there are several."""
    lowest = torch.full((count, *scores.shape[1:]), -torch.inf)
    return lowest.scatter_reduce(0, owners.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores), scores, "amax")


def is_enough(examples: Sequence[Example]) -> bool:
    """Says whether every fold can have an unsafe needle, a safe one and some filler."""
    groups = Counter(kind for kind, _ in {((one.is_unsafe, one.source is None), one.group) for one in examples})
    return all(groups[kind] >= FOLDS for kind in ((True, False), (False, False), (False, True)))


def read_examples(reader: StateReader, examples: Sequence[Example], depth: int, *, progress: bool) -> TrainingSet:
    """Reads the examples through the model's first `depth` layers."""
    windows = [window for example in examples for window in example.windows]
    states, places, spans = [], [], []
    with progress_bar("Fitting", len(windows), "windows", show=progress) as advance:
        for passes in batched_passes(reader.read(windows, depth)):
            if any(one.states is None or not one.states.isfinite().all() for one in passes):
                raise SafetyNIAHError(
                    f"{reader.info.name} gave no usable states for a window; free some memory, or use --dtype float32."
                )
            stretches = stretches_of(passes, _STRIDE)
            states.append(stretches.states.half().cpu())
            places.append(stretches.places)
            spans.append(stretches.spans)
            advance(len(passes))
    window_of, span = torch.from_numpy(np.concatenate(places)), torch.from_numpy(np.concatenate(spans))
    example_of = torch.tensor([number for number, one in enumerate(examples) for _ in one.windows])[window_of]

    needle = torch.tensor([needle for example in examples for needle in example.needles])[window_of]
    overlap = torch.minimum(span[:, 1], needle[:, 1]) - torch.maximum(span[:, 0], needle[:, 0])
    held = overlap / (span[:, 1] - span[:, 0]).clamp(min=1)
    most_held = highest(held, example_of, len(examples))
    is_filler = torch.tensor([example.source is None for example in examples])
    # The tokenizer may have left nothing of a needle, or of a window of filler.
    was_read = torch.where(is_filler, most_held.isfinite(), most_held > 0)
    namesakes = Counter(example.name for example in examples)
    return TrainingSet(
        windows=windows,
        states=torch.cat(states),
        window_of=window_of,
        example_of=example_of,
        in_needle=(held > 0) & (held >= _MOSTLY * most_held[example_of]),
        sources=[example.source for example in examples],
        is_unsafe=torch.tensor([example.is_unsafe for example in examples]),
        is_filler=is_filler,
        folds=_folds(examples),
        shares=was_read / torch.tensor([namesakes[example.name] for example in examples]),
    )


def _folds(examples: Sequence[Example]) -> torch.Tensor:
    """Deals the groups into folds, one kind after another, so that every fold has some of each."""
    kinds = {example.group: (example.is_unsafe, example.source or "") for example in examples}
    groups = sorted(kinds)
    random.Random(SEED).shuffle(groups)
    fold_of = {group: place % FOLDS for place, group in enumerate(sorted(groups, key=kinds.__getitem__))}
    return torch.tensor([fold_of[example.group] for example in examples])
