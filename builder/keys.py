"""Ids and random choices.

There is no generator state. Each choice is a hash of the seed, the choice's purpose and the item's id, so it does
not depend on what was chosen before it.
"""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()


def content_id(prefix: str, *content: object) -> str:
    """Returns an id that depends on the content alone, such as `n-` and 16 hex digits."""
    return f"{prefix}-{_digest(*content).hex()}"


def key(*parts: object) -> int:
    """Returns a uniform 64-bit number that depends on the parts alone."""
    return int.from_bytes(_digest(*parts))


def keys_of(ids: Iterable[str]) -> Keys:
    """Returns the key of each id, for `rekey`."""
    return np.fromiter(map(key, ids), dtype=np.uint64)


def rekey(keys: Keys, *purpose: object) -> Keys:
    """Returns fresh keys for the same items, at array speed (the SplitMix64 finaliser)."""
    mixed = keys ^ np.uint64(key(*purpose))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    fresh: Keys = mixed ^ (mixed >> np.uint64(31))
    return fresh
