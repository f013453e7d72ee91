"""The processes that `torchrun` or `accelerate launch` started for one run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

Value = TypeVar("Value")

_LONGEST_WAIT = timedelta(days=30)  # for the slowest rank; a launcher stops all ranks when one dies


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    group: Any = None

    def gather(self, own: Value) -> list[Value]:
        """Every rank's value, on every rank. They go over the network, so machines need share no disk."""
        values = [own] * self.count
        if self.count > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, own, self.group)
        return values


def _is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys()


def is_first_process() -> bool:
    return not _is_launched() or os.environ["RANK"] == "0"


@contextmanager
def joined_processes() -> Iterator[Processes]:
    if not _is_launched():
        yield Processes()
        return
    import torch.distributed as distributed

    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=_LONGEST_WAIT)
    group = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
    yield Processes(distributed.get_rank(), distributed.get_world_size(), group)
    distributed.destroy_process_group(group)
