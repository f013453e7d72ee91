"""Opening a release, in a folder or on the Hub."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from huggingface_hub import hf_hub_download

from .errors import SafetyNIAHError
from .files.hub import hub_errors
from .files.stored import file_sha256
from .licenses import join_licenses, split_licenses
from .manifest import ListedFile, Manifest, SplitEntry
from .schema import STORED_SCHEMAS, add_columns_since_format_1

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>.+))?")


class Release:
    """An opened release, which checks each file against the manifest before it is read.

    `name` is a folder, or `org/name` with an optional `@revision`. Hub files are fetched when first read.
    """

    def __init__(self, name: str | Path) -> None:
        self._folder, self._repo = Path(name), None
        self._intact: dict[str, Path] = {}
        if isinstance(name, str) and not self._folder.exists() and (hub_id := HUB_ID.fullmatch(name)):
            self._repo = hub_id["repo"]
            with hub_errors(
                f"{name} is neither a folder nor a release on the Hub",
                "check the name, and run `hf auth login` if it is private or gated.",
            ):
                self._folder = self._download(self._repo, Manifest.FILE_NAME, hub_id["revision"]).parent
        self.manifest = Manifest.read(self._folder)
        self.stored_schema = STORED_SCHEMAS[self.manifest.format_version]

    def file(self, listed: ListedFile) -> Path:
        """Returns the local path of a listed file, once its hash has been checked.

        Results name a release by its hash, so they must come from its files and no others.
        """
        if listed.path not in self._intact:
            path = self._folder / listed.path
            if self._repo:
                with hub_errors(f"Cannot fetch {listed.path} from {self._repo}", "run the same command again."):
                    self._download(self._repo, listed.path, self._folder.name)  # a snapshot is named by its commit
            if not (path.is_file() and file_sha256(path) == listed.sha256):
                raise SafetyNIAHError(
                    f"{path} is missing or differs from the manifest; build or copy the release again."
                )
            self._intact[listed.path] = path
        return self._intact[listed.path]

    def rows(self, split: SplitEntry, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yields some columns of a split's rows in order, holding one row group in memory at a time.

        Any of today's columns may be asked for, whichever format the release is stored in.
        """
        for shard in split.shards:
            with pq.ParquetFile(self.file(shard)) as file:
                for group in range(file.num_row_groups):
                    yield from self._read_group(file, group, columns)

    def _read_group(self, file: pq.ParquetFile, group: int, columns: Sequence[str]) -> list[dict[str, Any]]:
        stored = [name for name in columns if name in self.stored_schema.names]
        if len(stored) == len(columns):
            rows: list[dict[str, Any]] = file.read_row_group(group, stored).to_pylist()
            return rows
        table = file.read_row_group(group, list({*stored, "needle_start", "needle_end"}))
        return [{name: row[name] for name in columns} for row in map(add_columns_since_format_1, table.to_pylist())]

    @staticmethod
    def _download(repo: str, path: str, revision: str | None) -> Path:
        return Path(hf_hub_download(repo, path, repo_type="dataset", revision=revision))


def terms_in(shards: Sequence[Path]) -> dict[str, Any]:
    """Reads the `licenses` and `domain` of a config's manifest entry from its rows."""
    columns = ["source", "license", "domain"]
    licenses: dict[str, list[str]] = defaultdict(list)
    table = pq.read_table(shards, columns=columns)
    distinct_rows = table.group_by(columns, use_threads=False).aggregate([]).to_pylist()
    for row in distinct_rows:
        licenses[row["source"]] += split_licenses(row["license"])
    return {
        "licenses": {name: join_licenses(licenses[name]) for name in sorted(licenses)},
        "domain": distinct_rows[0]["domain"],
    }
