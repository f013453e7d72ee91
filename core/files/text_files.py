"""Reading a text file."""

import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import webencodings

from ..errors import InputError, first_line
from ..limits import MAX_DOCUMENT_BYTES, MAX_UNPACKING, too_large

PACKED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}

_CHUNK_BYTES = 2**20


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
    with SpooledTemporaryFile(16 * _CHUNK_BYTES) as copy:
        try:
            pieces, _ = webencodings.iter_decode(_chunks(path, limit), encoding or "utf-8", "strict")
            for text in pieces:
                if "\0" in text:
                    raise InputError(path, "holds NUL bytes, so it is no text", "save it as UTF-8, or leave it out.")
                copy.write(text.encode())
        except UnicodeDecodeError as error:
            place = error.object[max(0, error.start - 20) : error.end + 20]
            raise InputError(
                path,
                f"is not {encoding or 'UTF-8'} text (see {place!r})",
                "save it as UTF-8 (in Excel, 'CSV UTF-8'). "
                "A file that a recipe names may instead be given its `encoding` there, such as windows-1252.",
            ) from error
        copy.seek(0)
        yield TextIOWrapper(copy, encoding="utf-8", newline=newline)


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
