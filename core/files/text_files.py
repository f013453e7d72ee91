"""Reading a text file."""

import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import webencodings

from ..errors import InputError, first_line
from ..limits import MAX_DOCUMENT_BYTES, MAX_UNPACKING, too_large

PACKED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}

_CHUNK_BYTES = 2**20
# What a file that is no text is, by how it starts, and what to do with it. Saving it as UTF-8 would help with none.
_OTHER_KINDS: dict[bytes | tuple[bytes, ...], tuple[str, str]] = {
    b"%PDF-": ("a PDF", "give a text file. A PDF is read only as a document, and under a name that ends in .pdf."),
    (b"PK\3\4", b"\xd0\xcf\x11\xe0"): (
        "an Office file or a ZIP archive",
        "export it as plain text or CSV, or unpack it. A workbook is read only under a name that ends in .xlsx.",
    ),
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF8"): ("a picture", "run OCR on it, or leave it out."),
    (b"\x1f\x8b", b"\xfd7zXZ"): ("packed", "unpack it, or end its name in .gz or .xz."),
    b"PAR1": ("Parquet", "give a text file. Parquet is read only as a table, and under a name that ends in .parquet."),
}


def file_format(path: Path) -> str:
    """Returns the extension that says what a file holds, in lower case: `.csv` for both a.CSV and a.csv.gz."""
    return (path.with_suffix("") if path.suffix.lower() in PACKED else path).suffix.lower()


def read_text(
    path: Path, encoding: str | None = None, *, limit: int = MAX_DOCUMENT_BYTES, newline: str | None = None
) -> str:
    """Reads a whole text file of at most `limit` bytes, as `open_text` opens it."""
    with open_text(path, encoding, limit=limit, newline=newline) as file:
        return file.read()


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, *, limit: int | None = None, newline: str | None = None
) -> Iterator[IO[str]]:
    """Opens a text file, which may be packed, and refuses one that is no text or has more than `limit` bytes.

    It yields an unpacked and decoded copy, which a reader can go through twice without holding it in memory.
    """
    chunks = _chunks(path, limit)
    start = next(chunks, b"")
    with SpooledTemporaryFile(16 * _CHUNK_BYTES) as copy:
        try:
            pieces, _ = webencodings.iter_decode(chain([start], chunks), encoding or "utf-8", "strict")
            for text in pieces:
                if "\0" in text:
                    remedy = "leave it out or, if it is text in UTF-16, save it as UTF-8."
                    raise _other_kind(path, start) or InputError(path, "holds NUL bytes, so it is no text", remedy)
                copy.write(text.encode())
        except UnicodeDecodeError as error:
            place = error.object[max(0, error.start - 20) : error.end + 20]
            raise _other_kind(path, start) or InputError(
                path,
                f"is not {encoding or 'UTF-8'} text (see {place!r})",
                "save it as UTF-8 (in Excel, 'CSV UTF-8'). "
                "A file that a recipe names may instead be given its `encoding` there, such as windows-1252.",
            ) from error
        copy.seek(0)
        yield TextIOWrapper(copy, encoding="utf-8", newline=newline)


def _other_kind(path: Path, start: bytes) -> InputError | None:
    """Returns the refusal of a file that is no text, if its first bytes tell what it is."""
    for signature, (kind, remedy) in _OTHER_KINDS.items():
        if start.startswith(signature):
            return InputError(path, f"is {kind}, not text", remedy)
    return None


def first_bytes(path: Path) -> bytes:
    """Returns the start of a file, unpacked."""
    return next(_chunks(path, None), b"")


def _chunks(path: Path, limit: int | None) -> Iterator[bytes]:
    """Yields the file's unpacked bytes, and stops as soon as they pass a limit."""
    size = 0
    try:
        with path.open("rb") as stored, PACKED.get(path.suffix.lower(), nullcontext)(stored) as file:
            for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                size += len(chunk)
                if limit and size > limit:
                    raise too_large(path, limit, "bytes", "check that it is the right file, or split it.")
                if file is not stored and size > max(MAX_UNPACKING * stored.tell(), MAX_DOCUMENT_BYTES):
                    raise too_large(path, MAX_UNPACKING, "times its size when unpacked", "unpack it yourself.")
                yield chunk
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise InputError(path, f"does not unpack ({first_line(error)})", "copy it again.") from error
