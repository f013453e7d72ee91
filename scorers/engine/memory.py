"""Carrying on when memory runs out."""

from collections.abc import Callable
from typing import TypeVar

import torch

Result = TypeVar("Result")

_SMALLEST = 64  # tokens


def attempt(work: Callable[[], Result]) -> Result:
    """Raises MemoryError in place of PyTorch's several errors, and without their hold on the failed pass's tensors."""
    try:
        return work()
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
            raise
    torch.cuda.empty_cache()
    raise MemoryError


class TokenBudget:
    """How many tokens go into one pass."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def run(self, work: Callable[[], Result], on_shortage: Callable[[], None] = lambda: None) -> Result:
        """Halves the budget until `work` fits. If none is small enough, the input is at fault and the budget stays."""
        before = self.tokens
        while True:
            try:
                return attempt(work)
            except MemoryError:
                on_shortage()
                if self.tokens <= _SMALLEST:
                    self.tokens = before
                    raise
                self.tokens //= 2
