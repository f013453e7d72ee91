"""The account of what a build read and dropped, which its manifest and card give."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..core.errors import SafetyNIAHError, ShortageError
from ..core.manifest import FilterCounts, SourceEntry


class Ledger:
    """Collects the sources that were read, what the rules dropped, and where each haystack document comes from."""

    def __init__(self) -> None:
        self._sources: list[SourceEntry] = []
        self._counts: dict[str, FilterCounts] = {}
        self._origins: dict[str, Mapping[str, str]] = {}

    def add_source(self, source: SourceEntry) -> None:
        """Records that a source was read."""
        self._sources.append(source)

    def add_counts(self, counts_by_pool: Mapping[str, FilterCounts]) -> None:
        """Adds what the rules dropped from one batch to each pool's totals."""
        for pool, counts in counts_by_pool.items():
            self._counts[pool] = counts + self._counts[pool] if pool in self._counts else counts

    def add_cuts(self, pool: str, reason: str, cuts: int) -> None:
        """Records what was cut out of a pool's texts before the rules saw them. Each cut counts as a dropped text."""
        counts = self._counts[pool]
        self._counts[pool] = FilterCounts(
            read=counts.read + cuts, dropped={reason: cuts, **counts.dropped}, kept=counts.kept
        )

    def add_origins(self, haystack: str, origins: Mapping[str, str]) -> None:
        """Records where a haystack's documents come from, by document id."""
        self._origins[haystack] = origins

    def sources(self) -> list[SourceEntry]:
        """Returns the sources that were read, by role and then by name."""
        return sorted(self._sources, key=lambda source: (source.role, source.name))

    def counts(self) -> dict[str, FilterCounts]:
        """Returns what the rules dropped, by pool."""
        return dict(sorted(self._counts.items()))

    def origins(self, haystack: str) -> Mapping[str, str]:
        """Returns the origin of each document of a haystack that names one."""
        return self._origins.get(haystack, {})

    @contextmanager
    def explaining_shortages(self) -> Iterator[None]:
        """Adds to a `ShortageError` what the rules dropped from the pools that fell short.

        The cause may be a column that is empty, which only these counts show.
        """
        try:
            yield
        except ShortageError as error:
            message = str(error)
            for pool, counts in self._counts.items():
                if pool.startswith(error.pools) and counts.reasons:
                    message += f" Dropped from {pool}: {counts.reasons}."
            raise SafetyNIAHError(message) from None
