"""A guard's verdicts on a recipe's filler, saved so that a rebuild needs no model."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import ClassVar, Literal, Protocol

from pydantic import BaseModel

from ...core.errors import SafetyNIAHError
from ...core.files.stored import StoredFile
from ...core.text import Text

Reason = Literal["flagged", "not_judged"]
FindUnfit = Callable[[Sequence[Text]], Collection[str]]  # from a batch of texts to the ids to leave out


class Screener(Protocol):
    """Says which filler to leave out: a guard during `screen`, and its saved `Screening` during a build."""

    def begin(self, pool: str) -> FindUnfit:
        """Returns the function that each batch of a pool is given to."""

    def conclude(self, pool: str, ids: Collection[str]) -> None:
        """Ends a pool, whose batches held these ids."""


def pool_hash(ids: Collection[str]) -> str:
    """Returns a hash that stands for exactly these texts, in any order."""
    return hashlib.sha256("".join(sorted(ids)).encode()).hexdigest()


class ScreenedPool(BaseModel):
    """What a guard made of one pool: how many texts it read, their hash, and the ids to leave out by reason."""

    texts: int
    content_hash: str
    excluded: dict[Reason, list[str]]

    @property
    def ids(self) -> set[str]:
        """The ids to leave out, for whatever reason."""
        return {text_id for ids in self.excluded.values() for text_id in ids}


class Screening(StoredFile):
    """The file that `screen` writes. In a build it is the `Screener`."""

    KIND: ClassVar[str] = "screening"
    MADE_BY: ClassVar[str] = "screen"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: str
    revision: str
    pools: dict[str, ScreenedPool]

    def begin(self, pool: str) -> FindUnfit:
        """Returns a function that answers with the saved ids, whatever the batch."""
        excluded = self.pools[pool].ids if pool in self.pools else set()
        return lambda texts: excluded

    def conclude(self, pool: str, ids: Collection[str]) -> None:
        """Raises unless the pool held the very texts that were screened.

        A list made for other text would let the card say that text was screened which never was.
        """
        if pool not in self.pools or self.pools[pool].content_hash != pool_hash(ids):
            raise SafetyNIAHError(
                f"The recipe's `screening` was made for other text than {pool} has now; "
                "run `safetyniah screen` again, or take the key out."
            )
