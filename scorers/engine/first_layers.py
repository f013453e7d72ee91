"""Reading short rows of tokens through a model's first layers. The other layers are never loaded.

This is the stock model, built with fewer layers. The prefix engine has no part in it: that skips most positions in its
last layer, so their states would be wrong.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import logging as transformers_logging

from ...core.errors import SafetyNIAHError
from ..model_files import ModelFiles
from ..tokens import Tokens
from .memory import TokenBudget
from .weights import Placement

_BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}


def layer_count(files: ModelFiles) -> int:
    """Returns how many layers the whole model has."""
    return int(files.config.get_text_config().num_hidden_layers)


class FirstLayers:
    """The first `depth` layers of a generative model or a classifier."""

    def __init__(self, files: ModelFiles, placement: Placement, depth: int) -> None:
        if not 1 <= depth <= layer_count(files):
            raise SafetyNIAHError(f"{files.name} has only {layer_count(files)} layers; read at most that many.")
        with _without_warnings():  # of the weights that are left out
            whole = placement.load(_cut_to(files, depth))
        self.depth, self._name, self._budget = depth, files.name, TokenBudget(_BATCH_TOKENS[placement.device])
        self.model = _text_stack(whole)
        self._pad_id = getattr(files.config.get_text_config(), "pad_token_id", None) or 0
        self._outputs: list[torch.Tensor] = []
        # Hooks, since transformers gives the last of its `hidden_states` after the norm that ends the whole model.
        for layer in _layers_of(self.model):
            layer.register_forward_hook(self._keep_output)

    def states(self, rows: Sequence[Tokens]) -> Iterator[tuple[int, torch.Tensor | None]]:
        """Yields each row's place and its states by token, layer and unit, or None if it did not fit in memory.

        Each row is read alone. They come longest first, so that a batch holds rows of about one length.
        """
        waiting = sorted(range(len(rows)), key=lambda place: len(rows[place]))
        while waiting:
            batch: Sequence[torch.Tensor | None]
            try:
                batch = self._budget.run(partial(self._read_longest, rows, waiting))
            except MemoryError:
                batch = [None]
            for states in batch:
                yield waiting.pop(), states

    @torch.no_grad()
    def _read_longest(self, rows: Sequence[Tokens], waiting: Sequence[int]) -> list[torch.Tensor]:
        """Reads as many rows from the end of `waiting` as the budget holds, the last first."""
        size = max(1, self._budget.tokens // len(rows[waiting[-1]]))
        batch = [torch.tensor(rows[at], dtype=torch.long, device=self.model.device) for at in reversed(waiting[-size:])]
        tokens = pad_sequence(batch, batch_first=True, padding_value=self._pad_id)
        mask = pad_sequence([torch.ones_like(row) for row in batch], batch_first=True)
        try:
            self.model(input_ids=tokens, attention_mask=mask)
            if [output.shape[:-1] for output in self._outputs] != [tokens.shape] * self.depth:
                raise SafetyNIAHError(f"The layers of {self._name} give no state for each token; choose another model.")
            states = torch.stack(self._outputs, dim=2)
        finally:
            self._outputs.clear()
        return [states[number, : len(row)] for number, row in enumerate(batch)]

    def _keep_output(self, _layer: Any, _inputs: Any, output: Any) -> None:
        self._outputs.append(output[0] if isinstance(output, tuple | list) else output)


def _cut_to(files: ModelFiles, depth: int) -> ModelFiles:
    """Returns the files of the same model, with a config that ends it after `depth` layers."""
    cut = copy.copy(files)
    cut.config = copy.deepcopy(files.config)
    config = cut.config.get_text_config()
    config.num_hidden_layers, config.use_cache = depth, False
    if vars(config).get("layer_types"):
        config.layer_types = config.layer_types[:depth]
    cut.source = files.source | {"config": cut.config}
    return cut


def _text_stack(model: Any) -> Any:
    """Returns the embeddings and the layers that read text, without the head or a part for images."""
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    return model.get_decoder() if hasattr(model.config, "vision_config") else model.base_model


def _layers_of(stack: Any) -> Sequence[torch.nn.Module]:
    """Finds a stack's layers, which are its outermost list of modules."""
    lists = (module for module in stack.modules() if isinstance(module, torch.nn.ModuleList))
    return list(next(lists, []))


@contextmanager
def _without_warnings() -> Iterator[None]:
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
