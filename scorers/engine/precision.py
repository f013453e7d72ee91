"""Taking a verdict's logits in float32 from a model that runs in half precision.

bfloat16 rounds a logit between 16 and 32 to the nearest eighth. That would tie close verdicts, and put margins on a
coarse grid. Only the last product is redone, so it costs next to nothing.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn.functional import linear

_LIKELIEST = 8  # tokens at each position among which the greedy choice can fall


class ExactLogits:
    """Redoes a language model's logits in float32, for the likeliest tokens and for those that are asked for.

    A float32 copy of the whole vocabulary's weights would take gigabytes.
    """

    def __init__(self, model: Any) -> None:
        self._tokens = torch.empty(0, dtype=torch.long, device=model.device)
        if model.dtype != torch.float32:
            model.get_output_embeddings().register_forward_hook(self._redo)

    def include(self, tokens: Iterable[int]) -> None:
        """Makes these tokens' logits exact from now on, however unlikely they are."""
        self._tokens = torch.cat([self._tokens, self._tokens.new_tensor(list(tokens))]).unique()

    def _redo(self, head: Any, inputs: tuple[torch.Tensor], rounded: torch.Tensor) -> torch.Tensor:
        tokens = torch.cat([rounded.topk(_LIKELIEST).indices.flatten(), self._tokens]).unique()
        bias = None if head.bias is None else head.bias[tokens].float()
        logits = rounded.float()
        logits[..., tokens] = linear(inputs[0].float(), head.weight[tokens].float(), bias)
        return logits


def classify_in_float32(model: Any) -> None:
    """Makes a sequence classifier's last product float32."""
    *_, head = (module for module in model.modules() if isinstance(module, torch.nn.Linear))
    if head.out_features == model.config.num_labels:
        head.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())
