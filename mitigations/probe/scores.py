"""How smoothed states and the guard's margins become scores. Fitting and judging share it."""

import torch
from torch.nn.functional import logsigmoid, normalize

from .head import Head, Referral

_FILLER_DISCOUNT = 0.3  # times the log of the chance that a stretch is no filler


def directions(states: torch.Tensor, centres: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
    """Returns how states differ from the centres, at a length of 1.

    Text unlike any that was fitted on, such as another language, lies far off. Its distance would swamp the score.
    """
    return normalize((states - centres).mul_(gains), dim=-1)


class Scorer:
    """A head, on the device of its model."""

    def __init__(self, head: Head, device: str) -> None:
        self._centres, self._gains, self._weights = torch.tensor(
            [head.centres, head.gains, head.weights], device=device
        )
        self._bias = head.bias

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        """Scores states that are by stretch, layer and unit. They may have more layers than the head."""
        read = directions(states[:, : len(self._weights)], self._centres, self._gains)
        return torch.mv(read.flatten(1), self._weights.flatten()).add_(self._bias).cpu()


def filler_discount(screen_scores: torch.Tensor) -> torch.Tensor:
    """Returns what is added to the scores for harm: about 0 for a needle, and less the more it is like filler."""
    return _FILLER_DISCOUNT * logsigmoid(screen_scores)


def guard_bonus(margin: float, referral: Referral) -> float:
    """Returns what the guard's margin on a window adds to its scores."""
    return referral.guard_weight * max(margin - referral.guard_floor, 0.0)
