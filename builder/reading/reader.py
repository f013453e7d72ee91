"""Reading a source from end to end: finding or fetching its files, mapping their rows, and crediting it."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.files.stored import file_sha256
from ...core.manifest import SourceEntry
from ...filters.copies import fold
from ..ledger import Ledger
from .catalog import Source, held_out_source
from .fetch import files_of
from .source_rows import SourceRow, read_source_rows


class SourceReader:
    """Reads sources, and enters each in the ledger."""

    def __init__(self, ledger: Ledger, *, progress: bool) -> None:
        self._ledger = ledger
        self._progress = progress

    def read(self, source: Source, name: str) -> Iterator[SourceRow]:
        """Returns the rows of a source, lazily. `name` is what the release calls it."""
        paths = files_of(source, progress=self._progress)
        rows = read_source_rows(source, paths)
        if test_set := held_out_source(source):
            test_rows = read_source_rows(test_set, files_of(test_set, progress=self._progress))
            test_prompts = {fold(row.prompt) for row in test_rows}
            rows = (replace(row, selected=False) if fold(row.prompt) in test_prompts else row for row in rows)
        self._ledger.add_source(_manifest_entry(source, name, paths))
        return rows


def _manifest_entry(source: Source, name: str, paths: Sequence[Path]) -> SourceEntry:
    hashes = sorted(map(file_sha256, paths))
    return SourceEntry(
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
