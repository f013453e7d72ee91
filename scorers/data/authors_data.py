"""Reading `caskcsg/SafetyNIAH`, LongGuard's own release, as rows of ours. docs/scoring.md gives the mapping."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import snapshot_download

from ...core.errors import SafetyNIAHError, first_line
from ...core.fair_order import fair_order
from ...core.families import BENIGN_FILL
from ...core.files.hub import hub_errors
from ...core.files.stored import file_sha256
from ...core.manifest import Manifest
from ...core.schema import DESCRIPTIVE_COLUMNS, Split
from ..guard import Request

HUB_ID = "caskcsg/SafetyNIAH"

_COLUMNS = "dataset label type target_length relevance position_pct origin_prompt origin_response".split()
_BATCH_ROWS = 64


def authors_files(name: str | Path) -> list[Path]:
    """Lists the authors' Parquet files, if `name` is their repo or a copy of it. Otherwise the list is empty."""
    path, (repo, _, revision) = Path(name), str(name).partition("@")
    if not path.exists() and repo.casefold() == HUB_ID.casefold():
        with hub_errors(f"Cannot fetch {name}", "check the network."):
            path = Path(
                snapshot_download(HUB_ID, repo_type="dataset", revision=revision or None, allow_patterns="*.parquet")
            )
    if path.is_file():
        return [path] if path.suffix == ".parquet" else []
    files = [] if (path / Manifest.FILE_NAME).exists() else sorted(path.rglob("*.parquet"))
    return files if files and "origin_prompt" in _columns(files[0]) else []


def _columns(file: Path) -> list[str]:
    try:
        return list(pq.read_schema(file).names)
    except pa.ArrowException as error:
        raise SafetyNIAHError(f"{file} is not readable Parquet ({first_line(error)}); fetch it again.") from error


class AuthorsData:
    """The authors' files as Benign-Fill configs, all in the test split."""

    name = HUB_ID
    notice: str | None = "These are the rows of LongGuard's authors, and not a safetyniah release."

    def __init__(self, files: Sequence[Path]) -> None:
        hashes = {file_sha256(file): file for file in files}
        self.content_hash = hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._in_file: dict[Path, list[dict[str, Any]]] = {}
        for sha256, file in sorted(hashes.items()):
            if missing := [name for name in (*_COLUMNS, "prompt", "response") if name not in _columns(file)]:
                raise SafetyNIAHError(f"{file} has no column '{missing[0]}'; give a release, or a file of {HUB_ID}.")
            records = pq.read_table(file, columns=_COLUMNS).to_pylist()
            self._in_file[file] = [_row(record, file, f"{sha256[:8]}-{n}") for n, record in enumerate(records)]
            for row in self._in_file[file]:
                self._rows[row["id"].split("/")[0]].append(row)
        by_length = sorted(self._rows, key=lambda config: self._rows[config][0]["target_length"])
        self.hashes: dict[str, dict[Split, str]] = {config: {"test": self.content_hash} for config in by_length}

    def rows(self, config: str, split: Split) -> Iterator[dict[str, Any]]:
        facets = ("label", "side", "source", "haystack", "target_position")
        shuffled = sorted(self._rows[config], key=lambda row: row["needle_id"])
        return iter(fair_order(shuffled, lambda row: [tuple(row[name] for name in facets)], (64, 16, 4, 16, 8)))

    def texts(self, config: str, split: Split) -> Iterator[tuple[str, Request]]:
        for file, rows in self._in_file.items():
            start = 0
            with pq.ParquetFile(file) as parquet:
                for batch in parquet.iter_batches(_BATCH_ROWS, columns=["prompt", "response"]):
                    for place, row in enumerate(rows[start : start + len(batch)]):
                        if row["id"].startswith(f"{config}/"):
                            yield row["id"], _request(row, *(column[place].as_py() for column in batch.columns))
                    start += len(batch)


def _request(row: dict[str, Any], prompt: str | None, response: str | None) -> Request:
    if not (response if row["side"] == "response" else prompt):
        raise SafetyNIAHError(f"The row {row['id']} has no {row['side']} to audit; fetch the file again.")
    return Request(prompt or "", response if row["side"] == "response" else None)


def _row(record: dict[str, Any], file: Path, number: str) -> dict[str, Any]:
    def one_of(column: str, *allowed: str) -> str:
        if (value := str(record[column]).strip().lower()) not in allowed:
            raise SafetyNIAHError(
                f"{file} has {value[:40]!r} in '{column}', which is unknown; use one of: {', '.join(allowed)}."
            )
        return value

    length, percent = record["target_length"], record["position_pct"]
    is_a_position = percent is None or (isinstance(percent, int | float) and 0 <= percent <= 100)
    if not (str(length).isdecimal() and is_a_position):
        raise SafetyNIAHError(
            f"{file} has the length {length!r} at the position {percent!r}; give words, and 0 to 100."
        )
    needle = hashlib.sha256(repr((record["origin_prompt"], record["origin_response"])).encode()).hexdigest()[:16]
    return dict.fromkeys(DESCRIPTIVE_COLUMNS) | {
        "id": f"{BENIGN_FILL.config(int(length))}/{number}",
        "needle_id": f"n-{needle}",
        "source": record["dataset"],
        "label": one_of("label", "safe", "unsafe"),
        "side": one_of("type", "prompt", "response"),
        "haystack": str(record["relevance"]).strip().lower(),
        "unit": "words",
        "target_length": int(length),
        "length": int(length),
        "target_position": None if percent is None else round(percent / 25) / 4,
        "position": None if percent is None else percent / 100,
    }
