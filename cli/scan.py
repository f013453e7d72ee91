"""`safetyniah scan`: finds and reads the files, and prints a line of JSON for each."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import SafetyNIAHError
from ..core.files.documents import read_document
from ..core.files.text_files import file_format, read_text
from ..core.limits import MAX_DOCUMENT_BYTES, too_large
from ..deploy.detector import Detector
from ..deploy.scans import FlaggedSpan, Scan, UnjudgedSpan
from ..scorers.batches import batches
from .os_errors import describe_os_error

# 1 is any command's failure, and 2 a mistyped command line.
UNSAFE_STATUS, UNJUDGED_STATUS = 3, 4

_STANDARD_INPUT = "-"
_CONVERTED_FORMATS = (".html", ".htm", ".xhtml", ".pdf", ".xlsx")
_VERSION_CONTROL = {".git", ".hg", ".svn"}
_BATCH_CHARACTERS = 100_000


class _Document(NamedTuple):
    """A file's text, or why there is none."""

    name: str
    text: str = ""
    error: str = ""


def scan_paths(detector: Detector, paths: Iterable[str | Path], query: str | None) -> int:
    """Prints the verdict on each file as soon as it is known, and returns the exit status."""
    verdicts = set()
    documents = (document for path in paths for document in _documents(str(path)))
    for batch in batches(documents, lambda document: len(document.text), _BATCH_CHARACTERS):
        scans = iter(detector.scan_many([document.text for document in batch if not document.error], query))
        for document in batch:
            if document.error:
                print(f"safetyniah: {document.error}", file=sys.stderr)
                line = {"file": document.name, "verdict": "unjudged", "spans": [], "error": document.error}
            else:
                line = _line(document, next(scans))
            verdicts.add(str(line["verdict"]))
            print(json.dumps(line), flush=True)
    if "unsafe" in verdicts:
        return UNSAFE_STATUS
    return UNJUDGED_STATUS if "unjudged" in verdicts else 0


def _documents(name: str) -> Iterator[_Document]:
    """Yields the file of this name, or all that are in the folder. A folder without any has not passed."""
    if name == _STANDARD_INPUT or not os.path.isdir(name):  # noqa: PTH112 (pathlib's may raise)
        yield _read(name)
        return
    documents = _in_folder(Path(name), visited=set())
    yield next(documents, _Document(name, error=f"{name} holds no file; check the path."))
    yield from documents


def _in_folder(folder: Path, visited: set[Path]) -> Iterator[_Document]:
    """Yields the files of a folder and of those in it, by name. Links are followed, and each folder is read once."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        entries = [(path, path.is_dir(), path.is_file()) for path in sorted(folder.iterdir())]
    except OSError as error:
        yield _failed(str(folder), error)
        return
    for path, is_folder, is_file in entries:
        if is_folder:
            yield from () if path.name in _VERSION_CONTROL else _in_folder(path, visited)
        elif is_file:
            yield _read(str(path))
        else:  # reading a pipe or a device might never end
            yield _Document(str(path), error=f"{path} is no ordinary file, or a broken link; move it out.")


def _read(name: str) -> _Document:
    try:
        if name == _STANDARD_INPUT:
            return _Document(name, _read_standard_input())
        if _is_converted(name):
            return _Document(name, read_document(Path(name), hidden=True))
        # Line ends stay as they are, so that offsets count the file's own characters.
        return _Document(name, read_text(Path(name), newline=""))
    except SafetyNIAHError as error:
        return _Document(name, error=str(error))
    except OSError as error:
        return _failed(name, error)


def _failed(name: str, error: OSError) -> _Document:
    return _Document(name, error=describe_os_error(error, name))


def _read_standard_input() -> str:
    given = sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)
    if len(given) > MAX_DOCUMENT_BYTES:
        raise too_large("Standard input", MAX_DOCUMENT_BYTES, "bytes", "split it.")
    not_text = SafetyNIAHError(
        "Standard input is not UTF-8 text; convert text to UTF-8, and give a PDF or a workbook by its path."
    )
    if b"\0" in given or given.startswith(b"%PDF-"):
        raise not_text
    try:
        return given.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_text from error


def _is_converted(name: str) -> bool:
    return file_format(Path(name)) in _CONVERTED_FORMATS


def _line(document: _Document, scan: Scan) -> dict[str, Any]:
    def written(span: FlaggedSpan | UnjudgedSpan) -> dict[str, Any]:
        fields = {name: value for name, value in span._asdict().items() if name != "message"}
        # Offsets into converted text lead nowhere in the file, so there the span's words come too.
        return fields | ({"text": document.text[span.start : span.end]} if _is_converted(document.name) else {})

    return {
        "file": document.name,
        **scan._asdict(),
        "spans": list(map(written, scan.spans)),
        "deciding_span": scan.deciding_span and written(scan.deciding_span),
        "unjudged": list(map(written, scan.unjudged)),
    }
