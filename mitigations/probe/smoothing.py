"""The rolling mean of a window's hidden states, which is what a head scores."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import embedding_bag, rms_norm

from ...scorers.batches import batches
from ...scorers.guards.state_reader import SHARED_TOKENS, Offsets, Pass

SMOOTHED_TOKENS = SHARED_TOKENS  # so that every stretch is whole in some pass

_BATCH_TOKENS = 2048  # that are smoothed and scored together


class Stretches(NamedTuple):
    """Stretches of `SMOOTHED_TOKENS` tokens in a row. A shorter window is one stretch."""

    states: torch.Tensor  # the mean state, by stretch, layer and unit
    places: NDArray[np.int64]  # of each one's window
    spans: Offsets  # in that window


def batched_passes(passes: Iterable[Pass]) -> Iterator[list[Pass]]:
    """Gathers passes, since one sentence is too little work for a call of torch."""
    return batches(passes, lambda one: len(one.offsets), _BATCH_TOKENS)


def stretches_of(passes: Sequence[Pass], stride: int = 1) -> Stretches:
    """Returns the stretches of passes that have states: one at every `stride` tokens, and one at each pass's end."""
    firsts, sizes, places = [], [], []
    tokens_before = 0
    for place, offsets, _ in passes:
        size = min(SMOOTHED_TOKENS, len(offsets))
        starts = [*range(0, len(offsets) - size, stride), len(offsets) - size]
        firsts += [tokens_before + start for start in starts]
        sizes += [size] * len(starts)
        places += [place] * len(starts)
        tokens_before += len(offsets)
    first, count = np.array(firsts), np.array(sizes)
    steps = np.arange(SMOOTHED_TOKENS)
    members = (first[:, None] + steps)[steps < count[:, None]]

    states = torch.cat([one.states for one in passes if one.states is not None]).float()
    # A few tokens have states far larger than the rest, and would be all that a mean shows.
    levelled = rms_norm(states, states.shape[-1:]).flatten(1)
    tokens, bags = (torch.from_numpy(numbers).to(states.device) for numbers in (members, count.cumsum() - count))
    means = embedding_bag(tokens, levelled, bags, mode="mean").unflatten(1, states.shape[1:])

    all_offsets = np.concatenate([one.offsets for one in passes])
    spans = np.stack([all_offsets[first, 0], all_offsets[first + count - 1, 1]], axis=1)
    return Stretches(means, np.array(places), spans)
