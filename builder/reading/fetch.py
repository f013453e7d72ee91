"""Finding a source's files, checking that we may read them, and getting them onto the disk."""

from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff  # type: ignore[attr-defined]

from ...core.errors import SafetyNIAHError
from ...core.files.hub import hub_errors, status_of
from ...core.files.remote_files import RemoteFile, download
from .catalog import Source
from .corpus_sampling import sample_documents, sample_path

_RETRY = "check the network and run the same command again; what was fetched is kept."


def files_of(source: Source, *, progress: bool) -> list[Path]:
    """Returns the files that hold a source, and fetches them first if it is not a local one."""
    return local_files(source) if source.path else _fetch(source, progress=progress)


def local_files(source: Source) -> list[Path]:
    """Returns the file at a source's `path`, or those in that folder and below it that are not hidden."""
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


def _fetch(source: Source, *, progress: bool) -> list[Path]:
    """Downloads what is not cached. A pinned file never changes, so for a cached one the network is not used at all."""
    files = source.remote_files()
    with (
        FileLock(files[0].own_cache / "lock"),  # builds share the cache
        hub_errors(f"Cannot fetch the source '{source.name}' from {source.repo}", _RETRY),
    ):
        if source.documents:
            return [sample_documents(source, progress=progress)]
        return [download(file) for file in files]


def still_to_fetch(source: Source) -> list[RemoteFile]:
    """Returns the remote files that reading this source would have to ask for."""
    if source.path is not None or (source.documents and sample_path(source).exists()):
        return []
    return [file for file in source.remote_files() if not file.is_cached]


def check_remote_access(files: Iterable[tuple[str, RemoteFile]]) -> None:
    """Asks for one file of each named source, and reports every refusal at once."""
    refused: dict[str, dict[str, None]] = {}  # by fault, the names of its sources in order
    needs_login = False
    for name, file in files:
        with hub_errors(f"Cannot reach {file.repo} for the source '{name}'", _RETRY):
            status = _status(file)
        if status >= 400:
            page = f"datasets/{file.repo}" if file.kind == "dataset" else file.repo
            fault = f"accept the terms at https://huggingface.co/{page}"
            if status == 404 or file.kind == "github":
                fault = f"{file.repo} has no {file.path} at the pinned revision, so give a local copy as `path`"
            refused.setdefault(fault, {})[name] = None
            needs_login |= status == 401
    if refused:
        faults = "; ".join(f"for {', '.join(names)}, {fault}" for fault, names in refused.items())
        token = "Then run `hf auth login`" if needs_login else "A gated source needs a token that may read it"
        raise SafetyNIAHError(f"Nothing was built, because some sources cannot be read: {faults}. {token}.")


def _status(file: RemoteFile) -> int:
    try:
        if "*" in file.path:
            file = next(iter(file.matches()), file)
        headers = {} if file.kind == "github" else build_hf_headers()  # the token is for the Hub alone
        response = http_backoff("HEAD", file.url, headers=headers, follow_redirects=False, max_retries=1, timeout=30)
        hf_raise_for_status(response)
    except Exception as error:
        if (status := status_of(error)) in (401, 403, 404):
            return status
        raise
    return response.status_code
