"""Getting a source's files onto the disk."""

from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

from ...core.errors import SafetyNIAHError
from ...core.files.hub import hub_errors
from ...core.files.remote_files import download
from .catalog import Source
from .corpus_sampling import sample_documents
from .upstream import RETRY, remote_files


def local_files(source: Source) -> list[Path]:
    """One file, or those in a folder and below it that are not hidden."""
    assert source.path
    if not source.path.exists():
        raise SafetyNIAHError(f"There is no file {source.path}; correct `path`, which is relative to the recipe file.")
    if not source.path.is_dir():
        return [source.path]
    files = [
        path
        for path in sorted(source.path.rglob("*"))
        if path.is_file()
        and fnmatch(path.name.casefold(), source.glob.casefold())
        and not any(part.startswith(".") for part in path.relative_to(source.path).parts)
    ]
    if not files:
        raise SafetyNIAHError(f"The folder {source.path} has no file that matches '{source.glob}'; add some.")
    return files


def fetch(source: Source, *, progress: bool) -> list[Path]:
    """From the cache where it can: a pinned file never changes, so then the network is not used at all."""
    files = remote_files(source)
    with (
        FileLock(files[0].own_cache / "lock"),  # builds share the cache
        hub_errors(f"Cannot fetch the source '{source.name}' from {source.repo}", RETRY),
    ):
        return [sample_documents(source, progress=progress)] if source.documents else list(map(download, files))
