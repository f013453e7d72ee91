"""Where a source's files are, and whether we may read them."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff  # type: ignore[attr-defined]

from ...core.errors import SafetyNIAHError
from ...core.files.hub import hub_errors, status_of
from ...core.files.remote_files import RemoteFile
from .catalog import Source

RETRY = "check the network and run the same command again; what was fetched is kept."


def remote_files(source: Source) -> list[RemoteFile]:
    kind = "dataset" if source.host == "hub" else "github"
    return [RemoteFile(kind, str(source.repo), source.revision, file) for file in source.files]


def sample_folder(source: Source) -> Path:
    """Named by all that decides what a cached row group holds."""
    identity = json.dumps([source.files, source.kind, source.needed_columns()])
    return remote_files(source)[0].own_cache / hashlib.sha256(identity.encode()).hexdigest()[:16]


def sample_path(source: Source) -> Path:
    return sample_folder(source) / f"sample-{source.documents}.parquet"


def still_to_fetch(source: Source) -> list[RemoteFile]:
    if source.path is not None or (source.documents and sample_path(source).exists()):
        return []
    return [file for file in remote_files(source) if not file.is_cached]


def check_access(files: Iterable[tuple[str, RemoteFile]]) -> None:
    """Asks for one file of each named source, and reports every refusal at once."""
    refused: dict[str, dict[str, None]] = {}
    needs_login = False
    for name, file in files:
        with hub_errors(f"Cannot reach {file.repo} for the source '{name}'", RETRY):
            status = _status(file)
        if status >= 400:
            page = f"https://huggingface.co/{'datasets/' * (file.kind == 'dataset')}{file.repo}"
            fault = f"accept the terms at {page}"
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
