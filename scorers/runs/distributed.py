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
    """The processes of a run, as one of them sees them. Without a launcher there is just the one."""

    rank: int = 0  # this one's number
    count: int = 1
    group: Any = None

    @property
    def is_first(self) -> bool:
        """Whether this is the process that writes the run and shows progress."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Gives every process the value of each. Values go over the network, so machines need share no disk."""
        values = [value] * self.count
        if self.count > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, value, self.group)
        return values

    def wait_for_all(self) -> None:
        """Returns once every process has come this far."""
        self.gather(None)


def _is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys()


def is_first_process() -> bool:
    """Says whether this process is the one that prints, without joining the others."""
    return not _is_launched() or os.environ["RANK"] == "0"


@contextmanager
def joined_processes() -> Iterator[Processes]:
    """Connects to the other processes of the run, if a launcher started any."""
    if not _is_launched():
        yield Processes()
        return
    import torch.distributed as distributed

    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=_LONGEST_WAIT)
    group = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
    yield Processes(distributed.get_rank(), distributed.get_world_size(), group)
    distributed.destroy_process_group(group)
