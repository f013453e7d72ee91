"""Bringing one dataset repo on the Hub into line with a release. Each step can be taken again after a failure."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetInfo, HfApi, RepoFile
from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError

from ...core.errors import SafetyNIAHError
from ...core.files.hub import hub_errors
from ...core.manifest import Manifest
from ...dataset_card.card import CARD_NAME
from .release_folder import LISTED_FILES

Content = Path | bytes

_VERSION_TAG = re.compile(r"v(\d+)")
_IN_A_NEW_REPO = {".gitattributes", CARD_NAME}
_REMEDY = "check the network, and that `hf auth login` has a token that may write to it; then run this again."


@dataclass
class Upload:
    """The changes that bring one repo into line with its part of a release."""

    repo_id: str
    configs: list[str]
    gated: bool
    public: bool
    added: dict[str, int]  # new and changed files, with their sizes
    deleted: list[str]
    unchanged: int
    tag: str
    is_tagged: bool  # the tag already names what is to be published
    turns_public: bool = False
    commit: str | None = None  # the repo's newest: before the upload, and then after it
    unread: str | None = None  # why a dry run could not read the repo, and so takes it to be new


class HubRepo:
    """A dataset repo, and the files that it should hold."""

    def __init__(
        self, repo_id: str, manifest: Manifest, files: Mapping[str, Content], *, gated: bool, public: bool
    ) -> None:
        self.id, self._manifest, self._files, self._gated, self._public = repo_id, manifest, files, gated, public
        self._api = HfApi()
        self._info: DatasetInfo | None = None

    def plan(self, tag: str | None, *, dry_run: bool) -> Upload:
        """Compares the repo with the files, and returns what has to change. It only reads."""
        remote: dict[str, RepoFile] = {}
        tags: list[str] = []
        unread = None
        try:
            with hub_errors(f"Cannot read {self.id}", _REMEDY), suppress(RepositoryNotFoundError):
                info = self._api.dataset_info(self.id)
                tree = self._api.list_repo_tree(self.id, recursive=True, revision=info.sha, repo_type="dataset")
                remote = {file.path: file for file in tree if isinstance(file, RepoFile)}
                tags = [ref.name for ref in self._api.list_repo_refs(self.id, repo_type="dataset").tags]
                self._info = info
        except SafetyNIAHError as error:
            if not dry_run:
                raise
            remote, unread = {}, str(error).removesuffix(f"; {_REMEDY}")
        self._require_ours(remote)

        added = {path: len(data) for path, data in self._contents() if not _is_same(data, remote.get(path))}
        ours = [path for path in remote if any(fnmatchcase(path, pattern) for pattern in LISTED_FILES)]
        stale = [path for path in ours if path not in self._files]
        tag, is_tagged = self._choose_tag(tag, tags, has_changes=bool(added or stale))
        return Upload(
            repo_id=self.id,
            configs=list(self._manifest.configs),
            gated=self._gated,
            public=self._public,
            added=added,
            deleted=stale,
            unchanged=len(self._files) - len(added),
            tag=tag,
            is_tagged=is_tagged,
            turns_public=bool(self._public and self._info and self._info.private),
            commit=self._info.sha if self._info else None,
            unread=unread,
        )

    def carry_out(self, upload: Upload) -> None:
        """Makes the planned changes, and sets `upload.commit` to the new commit.

        The repo is private, and gated if it is to be, until it holds the whole release.
        """
        api, manifest = self._api, self._manifest
        with hub_errors(f"Publishing to {self.id} did not finish", _REMEDY):
            if self._info is None:
                api.create_repo(self.id, repo_type="dataset", private=True)
            if self._gated and not (self._info and self._info.gated):
                api.update_repo_settings(self.id, gated="auto", repo_type="dataset")
            if upload.added or upload.deleted:
                upload.commit = api.create_commit(
                    self.id,
                    [
                        *(CommitOperationAdd(path, self._files[path]) for path in upload.added),
                        *(CommitOperationDelete(path) for path in upload.deleted),
                    ],
                    commit_message=f"Release {manifest.name}, seed {manifest.seed}, {manifest.content_hash[:12]}",
                    parent_commit=upload.commit,  # so that it fails if someone else got there first
                    repo_type="dataset",
                ).oid
            if not upload.is_tagged:
                api.create_tag(self.id, tag=upload.tag, revision=upload.commit, repo_type="dataset")
            if self._public and (self._info is None or self._info.private):
                api.update_repo_settings(self.id, private=False, repo_type="dataset")

    def earlier_releases(self) -> list[Manifest]:
        """Returns the manifest of each commit in the repo's history that has one."""
        paths = []
        with hub_errors(f"Cannot read the history of {self.id}", _REMEDY):
            for commit in self._api.list_repo_commits(self.id, repo_type="dataset"):
                with suppress(RemoteEntryNotFoundError):
                    paths.append(
                        self._api.hf_hub_download(
                            self.id, Manifest.FILE_NAME, revision=commit.commit_id, repo_type="dataset"
                        )
                    )
        return [Manifest.read_file(Path(path)) for path in paths]

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        return ((path, file.read_bytes() if isinstance(file, Path) else file) for path, file in self._files.items())

    def _require_ours(self, remote: Mapping[str, RepoFile]) -> None:
        """Raises if publishing would overwrite another dataset, or put a private release in a public repo."""
        if Manifest.FILE_NAME not in remote and (others := sorted(remote.keys() - _IN_A_NEW_REPO)):
            raise SafetyNIAHError(
                f"{self.id} holds files such as {others[0]} and no release, and would lose its card; choose another id."
            )
        if self._info and not self._info.private and not self._public:
            raise SafetyNIAHError(f"{self.id} is public already; add `--public`, or choose another id.")

    def _choose_tag(self, wanted: str | None, tags: list[str], *, has_changes: bool) -> tuple[str, bool]:
        """Returns the tag to give the release, and whether it names that release already.

        A tag never moves, so that a result can name the version it was measured on.
        """

        def is_current(tag: str) -> bool:
            if has_changes or tag not in tags or not self._info:
                return False
            with hub_errors(f"Cannot read {self.id}", _REMEDY):
                return self._api.dataset_info(self.id, revision=tag).sha == self._info.sha

        if wanted:
            if not re.fullmatch(r"\w+([.-]\w+)*", wanted) or wanted == "main":
                raise SafetyNIAHError(f"'{wanted}' cannot be a tag; use a name such as v2 or 2.0.")
            if wanted in tags and not is_current(wanted):
                raise SafetyNIAHError(f"The tag {wanted} of {self.id} names an earlier commit; choose another.")
            return wanted, wanted in tags
        versions = [int(match[1]) for tag in tags if (match := _VERSION_TAG.fullmatch(tag))]
        newest = max(versions, default=0)
        return (f"v{newest}", True) if is_current(f"v{newest}") else (f"v{newest + 1}", False)


def _is_same(data: bytes, remote: RepoFile | None) -> bool:
    """Says whether the repo's file has this content, by whichever kind of hash the repo lists."""
    if remote is None or remote.size != len(data):
        return False
    if remote.lfs:
        return remote.lfs.sha256 == hashlib.sha256(data).hexdigest()
    if remote.xet_hash:
        return remote.xet_hash == _xet_hash(data)
    blob = b"blob %d\0%b" % (len(data), data)  # git names a file by the SHA-1 or the SHA-256 of this
    return remote.blob_id in (hashlib.sha1(blob).hexdigest(), hashlib.sha256(blob).hexdigest())


def _xet_hash(data: bytes) -> str:
    # It comes with the Hub's client, on every platform that can write to such a repo.
    from hf_xet import hash_files  # type: ignore[import-untyped]

    with TemporaryDirectory() as folder:
        path = Path(folder) / "content"
        path.write_bytes(data)
        return str(hash_files([str(path)])[0].hash)
