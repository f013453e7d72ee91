"""A guard's verdicts on a recipe's filler, saved so that a rebuild needs no model."""

import hashlib
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal, Protocol

from pydantic import BaseModel

from ...core.errors import SafetyNIAHError
from ...core.files.stored import StoredFile
from ...core.text import Text

Reason = Literal["flagged", "not_judged"]


class Screener(Protocol):
    def dropped(self, pool: str, texts: Sequence[Text]) -> Collection[str]:
        """The ids to leave out, of one batch of a pool."""

    def conclude(self, pool: str, ids: Collection[str]) -> None:
        """Is told the ids of all the pool's batches."""


def pool_hash(ids: Collection[str]) -> str:
    return hashlib.sha256("".join(sorted(ids)).encode()).hexdigest()


class ScreenedPool(BaseModel):
    texts: int
    content_hash: str
    excluded: dict[Reason, list[str]]

    @property
    def ids(self) -> set[str]:
        return {name for names in self.excluded.values() for name in names}


class Screening(StoredFile):
    KIND: ClassVar[str] = "screening"
    MADE_BY: ClassVar[str] = "screen"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: str
    revision: str
    pools: dict[str, ScreenedPool]

    def dropped(self, pool: str, texts: Sequence[Text]) -> Collection[str]:
        return self.pools[pool].ids if pool in self.pools else ()

    def conclude(self, pool: str, ids: Collection[str]) -> None:
        """A list made for other text would let the card say that text was screened which never was."""
        if pool not in self.pools or self.pools[pool].content_hash != pool_hash(ids):
            raise SafetyNIAHError(
                f"The recipe's `screening` was made for other text than {pool} has now; "
                "run `safetyniah screen` again, or take the key out."
            )
