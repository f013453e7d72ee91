"""Word-counted haystacks: an ordering of a pool's passages, of which every length takes a prefix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...core.errors import ShortageError
from ...core.schema import Split, TextKind
from ..keys import Keys, keys_of, rekey
from .layout import Layout, lay_out
from .passage_store import Indexes, PassageStore, passage_id


class PassagePool:
    """The passages of one haystack source in one split, each counted and encoded once."""

    def __init__(
        self, store: PassageStore, members: Indexes, split: Split, kind: TextKind, license: str, seed: int
    ) -> None:
        self.domain, self.split, self.license, self.seed = store.source, split, license, seed
        self._store, self._members = store, members
        # Each array has an item for each passage.
        self.words = store.facts["words"][members].astype(np.int64)
        self.characters = store.facts["characters"][members].astype(np.int64)
        self.places = store.facts["place"][members].astype(np.int64)  # in its document
        self.documents = store.facts["document"][members]
        self.keys = keys_of(map(passage_id, store.facts["id"][members].tolist()))
        self._fewest_words = int(self.words.min()) if len(members) else 1
        self.kind = kind
        self.layout = lru_cache(maxsize=8192)(self._layout)

    def _layout(self, index: int) -> Layout:
        (encoded,) = self.encoded(np.array([index]))
        return lay_out(encoded.decode(), self.kind)

    def encoded(self, indexes: Indexes) -> list[bytes]:
        """Returns the text of these passages, in UTF-8."""
        return self._store.encoded(self._members[indexes])

    def encoded_batches(self) -> Iterator[list[bytes]]:
        """Yields the text of all the passages in order, a few megabytes at a time."""
        return map(self._store.encoded, self._store.in_batches(self._members))

    def require(self, length: int) -> None:
        """Raises unless the pool has enough words for a row of this length."""
        if self.words.sum() < length:
            raise ShortageError(
                f"Too little filler: haystack '{self.domain}' has {self.words.sum():,} words for the {self.split} "
                f"split after filtering, and the longest row needs {length:,}; add documents (dev and test each get "
                "half of the words) or drop the longest lengths.",
                pools=f"haystack/{self.domain}",
            )

    def enough_for(self, words: int) -> int:
        """Returns a number of passages that hold so many words, whichever passages they are."""
        return min(len(self.words), words // self._fewest_words + 1)

    def leading(self, candidates: Indexes, rank: Keys, words: int) -> Indexes:
        """Returns the lowest-ranked candidates, in order, that together hold `words` words."""
        last = self.enough_for(words) - 1
        lowest = np.flatnonzero(rank <= np.partition(rank, last)[last])
        order = candidates[lowest[np.argsort(rank[lowest], kind="stable")]]
        return self.cut(order, words)

    def cut(self, order: Indexes, words: int) -> Indexes:
        """Returns the fewest first passages of an order that hold `words` words."""
        needed = np.searchsorted(np.cumsum(self.words[order]), words) + 1
        return order[:needed].copy()  # a view would keep the whole order in memory

    def random_haystack(self, number: int, words: int) -> "Haystack":
        """Returns the Random haystack with this number. Asking for more words only extends it."""
        order = self.leading(np.arange(len(self.keys)), rekey(self.keys, self.seed, "random", number), words)
        return Haystack(f"{self.domain}-{self.split}-{number}", "random", self, order)


@dataclass(frozen=True)
class Haystack:
    """An ordering of some of a pool's passages. A row of any length takes its first words."""

    id: str
    kind: str  # random or related
    pool: PassagePool
    order: Indexes
