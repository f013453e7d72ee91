"""Reading a recipe's sources, and keeping the account of them that the manifest gives."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import SafetyNIAHError, ShortageError
from ..core.files.remote_files import RemoteFile
from ..core.files.stored import file_sha256
from ..core.manifest import FilterCounts, SourceEntry
from ..core.text import Text
from ..filters.copies import fold
from ..filters.rule import Rule, apply_rules
from .reading.catalog import Source, catalog
from .reading.entries import SourceRow, read_entries
from .reading.fetch import fetch, local_files
from .reading.upstream import check_access, still_to_fetch
from .recipe.recipe_inputs import Input
from .recipe.screening import Screener


@dataclass
class Inputs:
    folder: Path  # of the recipe file
    screener: Screener | None = None
    progress: bool = False
    sources: list[SourceEntry] = field(default_factory=list)
    filters: dict[str, FilterCounts] = field(default_factory=dict)
    credits: dict[str, dict[str, str]] = field(default_factory=dict)  # by haystack, each document's origin
    unread: set[str] = field(default_factory=set)  # ids under `exclude` that no text has had so far
    _screened: dict[str, list[str]] = field(default_factory=dict)

    def check_access(self, wanted: Iterable[Input], others: Iterable[tuple[str, RemoteFile]]) -> None:
        sources = [entry.resolve(self.folder) for entry in wanted]
        for source in sources:
            if source.path:
                local_files(source)
        sources += filter(None, map(_held_out, list(sources)))
        first_files = {source.name: files[0] for source in sources if (files := still_to_fetch(source))}
        check_access([*first_files.items(), *others])

    def read(self, source: Source, name: str) -> Iterator[SourceRow]:
        paths, entries = self._load(source)
        if other := _held_out(source):
            prompts = {fold(entry.prompt) for entry in self._load(other)[1]}
            entries = (replace(entry, selected=False) if fold(entry.prompt) in prompts else entry for entry in entries)
        hashes = sorted(map(file_sha256, paths))
        self.sources.append(
            SourceEntry(
                name=name,
                role=source.role,
                sha256=hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest(),
                license=source.license,
                credit=source.credit,
                url=None if source.path else source.url,
                revision=None if source.path else source.revision,
                citation=source.citation,
                note=source.note,
            )
        )
        return entries

    def screening(self, pool: str) -> Rule:
        if (screener := self.screener) is None:
            return Rule("screened_out", list)
        seen = self._screened[pool] = []

        def survivors(texts: list[Text]) -> list[Text]:
            benign = [text for text in texts if text.label == "safe"]
            seen.extend(text.id for text in benign)
            dropped = screener.dropped(pool, benign)
            return [text for text in texts if text.id not in dropped]

        return Rule("screened_out", survivors)

    def clean(
        self, batches: Iterable[list[Text]], rules: Sequence[Rule], pool_of: Callable[[Text], str]
    ) -> Iterator[Text]:
        """The survivors, each batch's in id order. A rule sees one batch at a time."""
        for texts in batches:
            if self.unread:
                self.unread.difference_update(name for text in texts for name in (text.id, text.group))
            kept, counts = apply_rules(texts, rules, pool_of)
            self.filters |= {
                pool: own + self.filters[pool] if pool in self.filters else own for pool, own in counts.items()
            }
            yield from kept
        while self.screener and self._screened:
            self.screener.conclude(*self._screened.popitem())

    @contextmanager
    def explaining_shortages(self) -> Iterator[None]:
        """The cause may be a column that is empty, which only the filters' counts show."""
        try:
            yield
        except ShortageError as error:
            counts = {pool: own.reasons for pool, own in self.filters.items() if pool.startswith(error.pools)}
            dropped = (f" Dropped from {pool}: {reasons}." for pool, reasons in counts.items() if reasons)
            raise SafetyNIAHError(f"{error}{''.join(dropped)}") from None

    def check_exclusions(self) -> None:
        """A mistyped id would leave in the very text that the maintainer meant to take out."""
        if self.unread:
            raise SafetyNIAHError(
                f"`exclude` lists '{min(self.unread)}', which is the id of no text that the recipe reads; "
                "copy ids from the `needle_id` column, archive_pairs.csv or the files in credits/."
            )

    def _load(self, source: Source) -> tuple[list[Path], Iterator[SourceRow]]:
        paths = local_files(source) if source.path else fetch(source, progress=self.progress)
        return paths, read_entries(source, paths)


def _held_out(source: Source) -> Source | None:
    """The test set whose prompts a fetched training set must not repeat."""
    return catalog()[source.held_out] if source.held_out and not source.path else None
