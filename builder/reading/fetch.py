"""Finding a source's files, checking that we may read them, and getting them onto the disk."""

from collections.abc import Iterable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from filelock import FileLock
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff  # type: ignore[attr-defined]

from ...core.errors import SafetyNIAHError
from ...core.files.hub import hub_errors, outlasting_rate_limits, status_of
from ...core.files.remote_files import RemoteFile, download
from .catalog import Source, catalog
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
            return [outlasting_rate_limits(partial(sample_documents, source, progress=progress))]
        return [outlasting_rate_limits(partial(download, file)) for file in files]


def still_to_fetch(source: Source) -> list[RemoteFile]:
    """Returns the remote files that reading this source would have to ask for."""
    if source.path is not None or (source.documents and sample_path(source).exists()):
        return []
    return [file for file in source.remote_files() if not file.is_cached]


def check_remote_access(files: Iterable[tuple[str, RemoteFile]]) -> None:
    """Asks for one file of each named source, and reports every refusal at once."""
    refused: dict[str, dict[str, None]] = {}  # by fault, the names of its sources in order
    token_advice = ""
    for name, file in files:
        with hub_errors(f"Cannot reach {file.repo} for the source '{name}'", _RETRY):
            refusal = outlasting_rate_limits(partial(_refusal, file))
        if refusal is None:
            continue
        if _is_gate(refusal, file):
            page = f"datasets/{file.repo}" if file.kind == "dataset" else file.repo
            fault = f"accept the terms at https://huggingface.co/{page}"
            is_logged_out = status_of(refusal) == 401
            token_advice = " Then run `hf auth login`." if is_logged_out else " Your token must be allowed to read it."
        else:
            fault = _fault_of_open_source(file, status_of(refusal))
        refused.setdefault(fault, {})[name] = None
    if refused:
        faults = "; ".join(f"for {', '.join(names)}, {fault}" for fault, names in refused.items())
        raise SafetyNIAHError(f"Nothing was built, because some sources cannot be read: {faults}.{token_advice}")


def _refusal(file: RemoteFile) -> HfHubHTTPError | None:
    """Asks for the file's headers, and returns the server's answer if that is 401, 403 or 404."""
    try:
        if "*" in file.path:
            file = next(iter(file.matches()), file)
        headers = {} if file.kind == "github" else build_hf_headers()  # the token is for the Hub alone
        hf_raise_for_status(
            http_backoff("HEAD", file.url, headers=headers, follow_redirects=False, max_retries=1, timeout=30)
        )
    except HfHubHTTPError as error:
        if status_of(error) in (401, 403, 404):
            return error
        raise
    return None


def _is_gate(refusal: HfHubHTTPError, file: RemoteFile) -> bool:
    """Says whether the refusal is a gate's: the Hub calls it one, or the catalog says that the repo has one."""
    has_gate = any(source.gated and source.repo == file.repo for source in catalog().values())
    return isinstance(refusal, GatedRepoError) or (has_gate and status_of(refusal) != 404)


def _fault_of_open_source(file: RemoteFile, status: int | None) -> str:
    """Returns why a file that is behind no gate was refused, and what to do."""
    local_copy = "give a local copy as `tokenizer`" if file.kind == "model" else "give a local copy as `path`"
    if status == 404:
        return f"{file.repo} has no {file.path} at the pinned revision, so {local_copy}"
    if file.kind == "github":
        return f"GitHub or a proxy answers {status} for {file.repo}, so try later, check the proxy or {local_copy}"
    if status == 401:  # the Hub answers so to a bad token, and to a stranger who asks for a repo that is not there
        return f"the Hub answers 401 for {file.repo}, so renew a stale token or, if the repo is gone, {local_copy}"
    return (
        f"the Hub or a proxy answers 403 for {file.repo}, so check the proxy and your token's rights, or {local_copy}"
    )
