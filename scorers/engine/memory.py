"""Carrying on when memory runs out."""

from collections.abc import Callable
from typing import TypeVar

import torch

Result = TypeVar("Result")

_SMALLEST = 64  # tokens


def attempt(work: Callable[[], Result]) -> Result:
    """Runs `work`, and raises MemoryError in place of PyTorch's several errors for a lack of memory.

    It raises outside the handler, because the first error's traceback holds on to the failed pass's tensors.
    """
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
        """Runs `work`, and halves the budget until it fits in memory. `on_shortage` is called after each failure.

        If no budget is small enough, the input is at fault, so the budget goes back to what it was.
        """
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
