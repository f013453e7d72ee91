"""Reading a source from end to end: finding or fetching its files, mapping their rows, and crediting it."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import SafetyNIAHError
from ...core.files.documents import is_binary
from ...core.files.stored import file_sha256
from ...core.files.text_files import file_format
from ...core.manifest import FilterCounts, SourceEntry
from ...filters.copies import fold
from ..ledger import Ledger
from .catalog import Source, held_out_source
from .fetch import files_of
from .source_rows import SourceRow, read_source_rows
from .tables import is_table

_PAGE_ASSETS = (".css", ".js", ".map", ".mjs", ".svg")  # they are stored as text, and hold none to read


class SourceReader:
    """Reads sources, and enters each in the ledger."""

    def __init__(self, ledger: Ledger, *, progress: bool) -> None:
        self._ledger = ledger
        self._progress = progress

    def read(self, source: Source, name: str) -> Iterator[SourceRow]:
        """Returns the rows of a source, lazily. `name` is what the release calls it."""
        paths = files_of(source, progress=self._progress)
        rows = self._rows(source, name, paths)
        if test_set := held_out_source(source):
            test_rows = read_source_rows(test_set, files_of(test_set, progress=self._progress), Counter())
            test_prompts = {fold(row.prompt) for row in test_rows}
            rows = (replace(row, selected=False) if fold(row.prompt) in test_prompts else row for row in rows)
        self._ledger.add_source(_manifest_entry(source, name, paths))
        return rows

    def _rows(self, source: Source, name: str, paths: Sequence[Path]) -> Iterator[SourceRow]:
        """Yields the rows. It skips the files of a folder that hold none, such as images, and counts them."""
        is_folder = source.path is not None and source.path.is_dir()
        reasons = {path: _why_to_skip(path, source) if is_folder else None for path in paths}
        skipped = Counter(filter(None, reasons.values()))
        yield from read_source_rows(source, [path for path in paths if not reasons[path]], skipped)
        if skipped.total() == len(paths):
            formats = "text, HTML or PDF with text in it" if source.columns.text else "CSV, JSON, Parquet or .xlsx"
            raise SafetyNIAHError(
                f"No file in {source.path} can be read, among them {paths[0].name}; save them as {formats}."
            )
        if skipped:
            dropped = dict(sorted(skipped.items()))
            counts = FilterCounts(read=len(paths), dropped=dropped, kept=len(paths) - skipped.total())
            self._ledger.add_counts({f"files/{source.role}/{name}": counts})


def content_sha256(paths: Sequence[Path]) -> str:
    """Returns the hash by which a manifest knows a source: that of its one file, or of the hashes of several."""
    hashes = sorted(map(file_sha256, paths))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def _why_to_skip(path: Path, source: Source) -> str | None:
    if path.name.startswith("~$"):  # Office keeps one beside each open file
        return "not_text"
    if is_table(path):
        return None
    if not source.columns.text:
        return "not_a_table"
    is_page_asset = source.kind != "code" and file_format(path) in _PAGE_ASSETS
    return "not_text" if is_page_asset or is_binary(path) else None


def _manifest_entry(source: Source, name: str, paths: Sequence[Path]) -> SourceEntry:
    return SourceEntry(
        name=name,
        role=source.role,
        sha256=content_sha256(paths),
        license=source.license,
        credit=source.credit,
        url=None if source.path else source.url,
        revision=None if source.path else source.revision,
        citation=source.citation,
        note=source.note,
    )
