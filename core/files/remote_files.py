"""A file on the Hub or on GitHub."""

import os
from pathlib import Path
from typing import Any, NamedTuple, cast

from huggingface_hub import HfFileSystem, cached_assets_path, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.utils import hf_raise_for_status, http_backoff  # type: ignore[attr-defined]

from .stored import replacing


class RemoteFile(NamedTuple):
    """Says where a file is: in which repo, at which revision and under which path."""

    kind: str  # dataset or model on the Hub, or github
    repo: str
    revision: str | None
    path: str  # may be a pattern, on the Hub

    @property
    def url(self) -> str:
        """The address that the file is downloaded from."""
        if self.kind == "github":
            endpoint = os.environ.get("SAFETYNIAH_GITHUB_ENDPOINT", "https://raw.githubusercontent.com")
            return f"{endpoint}/{self.repo}/{self.revision}/{self.path}"
        return hf_hub_url(self.repo, self.path, repo_type=self.kind, revision=self.revision)

    @property
    def own_cache(self) -> Path:
        """Our cache folder for what the Hub's cache cannot hold: files from GitHub, and parts of files."""
        return cached_assets_path("safetyniah", self.repo, str(self.revision))

    @property
    def is_cached(self) -> bool:
        """Whether the whole file is already on this machine."""
        if self.kind == "github":
            return (self.own_cache / self.path).exists()
        return isinstance(
            try_to_load_from_cache(self.repo, self.path, revision=self.revision, repo_type=self.kind), str
        )

    def matches(self) -> dict["RemoteFile", int]:
        """Returns the files of a Hub dataset that this path matches as a pattern, in order, with their sizes."""
        root = f"datasets/{self.repo}@{self.revision}/"
        found = cast(dict[str, Any], HfFileSystem().glob(root + self.path, detail=True))
        return {self._replace(path=name.removeprefix(root)): found[name]["size"] for name in sorted(found)}


def download(file: RemoteFile) -> Path:
    """Returns the file's path in the cache, after fetching it if it is not there."""
    if file.kind != "github":
        return Path(hf_hub_download(file.repo, file.path, repo_type=file.kind, revision=file.revision))
    path = file.own_cache / file.path
    if not path.exists():
        response = http_backoff("GET", file.url, timeout=60)
        hf_raise_for_status(response)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(response.content)
    return path
