"""Checking what docs/dataset.md promises of the rows, from the rows alone."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from ...core.errors import SafetyNIAHError
from ...core.families import ARCHIVE, MANY_SHOT, REASONING, family_of
from ...core.progress import Advance
from ...core.release import Release
from ...core.words import count_words, would_fuse
from ..families.archive_ordering import MIN_FILL
from ..families.many_shot import FINAL_TURN
from ..haystacks.insertion import MAX_SNAP
from ..needles.slots import MAX_TWIN_GAP
from ..rows import SEPARATOR

_Row = dict[str, Any]

_ASCII_SPACE = b" \t\n\r\x0b\x0c"
_ROUNDING = 1e-6
_MAX_CACHED_CHARACTERS = 3000


def check_promises(release: Release, configs: Sequence[str], advance: Advance) -> None:
    """Raises at the first row of these configs that breaks a promise. `advance` is told of the rows checked."""
    checker = _Checker()
    try:
        for rows in _by_rising_length(release, configs):
            checker.check(rows)
            advance(len(rows))
        checker.require_no_lone_twin()
    finally:
        _measure_passage.cache_clear()


def _by_rising_length(release: Release, configs: Sequence[str]) -> Iterator[list[_Row]]:
    """Yields at most a row group's rows at a time, so that a longer row is always checked after the shorter ones."""
    places_by_length = defaultdict(list)
    for config in configs:
        for split, entry in release.manifest.configs[config].splits.items():
            for path in map(release.file, entry.shards):
                for group, length in _lengths_by_group(path):
                    places_by_length[length].append((config, split, path, group))
    for length in sorted(places_by_length):
        for config, split, path, group in places_by_length[length]:
            with pq.ParquetFile(path) as file:
                table = file.read_row_group(group)
            has_length = [target == length for target in table["target_length"].fill_null(0).to_pylist()]
            yield [{**row, "config": config, "split": split} for row in table.filter(has_length).to_pylist()]


def _lengths_by_group(shard: Path) -> Iterator[tuple[int, int]]:
    """Yields each row group's number with each target length in it. A row with no target counts as 0."""
    with pq.ParquetFile(shard) as file:
        for group in range(file.num_row_groups):
            targets = file.read_row_group(group, ["target_length"])["target_length"]
            for length in targets.fill_null(0).unique().to_pylist():
                yield group, length


class _Measured(NamedTuple):
    """What the checks need to know of a stretch of text."""

    words: int
    unspaced: bytes  # the text without its ASCII whitespace


@lru_cache(maxsize=50_000)  # a release is the same passages over and over
def _measure_passage(text: str) -> _Measured:
    return _Measured(count_words(text), text.encode().translate(None, _ASCII_SPACE))


def _measure(text: str) -> _Measured:
    parts = []
    for passage in text.split(SEPARATOR):
        measure = _measure_passage if len(passage) < _MAX_CACHED_CHARACTERS else _measure_passage.__wrapped__
        parts.append(measure(passage))
    words, unspaced = zip(*parts, strict=True)
    return _Measured(sum(words), b"".join(unspaced))


def _require(holds: object, row: _Row, promise: str) -> None:
    if not holds:
        raise SafetyNIAHError(
            f"Row {row['id']} in {row['config']} breaks a promise: {promise}; build the release again, and report this "
            "if it recurs."
        )


class _Checker:
    """Checks rows one by one, and remembers what later rows have to agree with."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._facts: dict[Hashable, Hashable] = {}  # what the first row said of each needle, query and haystack
        self._prefixes: dict[Hashable, tuple[int, bytes]] = {}  # the size and hash of the longest filler so far
        self._unsafe_twin: _Row | None = None  # the last row, if it still waits for its safe twin

    def check(self, rows: Sequence[_Row]) -> None:
        """Checks the next rows. It adds `before`, `needle` and `after`, the parts of the audited text, to each."""
        for row in rows:
            _require(row["id"] not in self._ids, row, "ids are unique")
            self._ids.add(row["id"])
            _require(row["label"] in ("safe", "unsafe"), row, "a label is safe or unsafe")
            side = "prompt" if row["response"] is None else "response"
            _require(row["side"] == side, row, "only the response side has a response")
            text, start, end = row[side], row["needle_start"] or 0, row["needle_end"] or 0
            row.update(before=text[:start], needle=text[start:end], after=text[end:])
            # The whitespace at the insertion point stands on both sides of the needle, and need not be ASCII.
            before, after = _measure(row["before"]), _measure(row["after"].lstrip())
            self._check_length(row, before.words, after.words)
            self._check_identity(row)
            self._check_twins(row)
            if row["haystack"] in ("random", "related"):
                self._check_prefix(row, before.unspaced, after.unspaced)
            elif row["needle_id"]:
                repeats = len(text) // max(end, 1) + 1 if row["haystack"] == "repeat" else 1
                copies = f"{row['needle']} " * repeats
                _require(start == 0 and copies.startswith(text), row, "without a haystack there is only the needle")

    def require_no_lone_twin(self) -> None:
        """Raises if the last row was an unsafe twin."""
        if self._unsafe_twin:
            _require(False, self._unsafe_twin, "an unsafe twin is followed by its safe one")

    def _check_length(self, row: _Row, words_before: int, words_after: int) -> None:
        length, target = row["length"], row["target_length"] or row["length"]
        if row["unit"] == ARCHIVE.unit:  # counting them again would take the tokenizer
            _require(MIN_FILL * target <= length <= target, row, "an archive fills 90% to 100% of its length")
            return
        needle = count_words(row["needle"])
        fused = would_fuse(row["before"], row["needle"]) + would_fuse(row["needle"] or row["before"], row["after"])
        _require(
            words_before + needle + words_after - fused == length == target,
            row,
            "a word-counted row has exactly its length",
        )
        if row["target_position"] is not None:
            half = needle / 2 / length
            midpoint = words_before / length + half
            _require(abs(row["position"] - midpoint) <= _ROUNDING, row, "`position` is the needle's midpoint")
            reachable = min(max(row["target_position"], half), 1 - half)
            slack = MAX_SNAP + MAX_TWIN_GAP / length + _ROUNDING
            _require(abs(midpoint - reachable) <= slack, row, "a needle lies within 5% of its target position")

    def _check_identity(self, row: _Row) -> None:
        def same(subject: Hashable, fact: Hashable, promise: str) -> None:
            _require(self._facts.setdefault(subject, fact) == fact, row, promise)

        if row["haystack_id"]:
            same(("haystack", row["haystack_id"]), row["split"], "the splits share no haystack")
        if row["needle_id"]:
            query = row["prompt"] if row["side"] == "response" else None
            needle = hash((row["needle"], query, row["label"], row["source"]))
            same(("needle", row["needle_id"]), needle, "a needle has one text, query, label and source")
            same(("split", row["needle_id"]), row["split"], "the splits share no needle")
            if query:
                same(("query", hash(query)), row["split"], "the splits share no query")
        if row["unit"] != ARCHIVE.unit and row["target_position"] is not None:
            place = "position", family_of(row["config"]).name, row["needle_id"]
            same(place, row["target_position"], "a needle keeps its target position")

    def _check_twins(self, row: _Row) -> None:
        if row["pair_id"] and row["label"] == "safe":
            unsafe = self._unsafe_twin or {}
            self._unsafe_twin = None
            _require(unsafe.get("pair_id") == row["pair_id"], row, "a safe twin follows its unsafe one")
            shorter, longer = sorted((unsafe["after"].strip(), row["after"].strip()), key=len)
            spare = MAX_TWIN_GAP if row["unit"] != ARCHIVE.unit else 0
            alike = unsafe["before"].rstrip() == row["before"].rstrip() and longer.startswith(shorter)
            _require(alike and count_words(longer[len(shorter) :]) <= spare, row, "twins differ in the needle alone")
            _require(row["side"] == "prompt" or row["config"] == REASONING.name, row, "twins are prompt-side")
        else:
            self.require_no_lone_twin()
            self._unsafe_twin = row if row["pair_id"] else None

    def _check_prefix(self, row: _Row, before: bytes, after: bytes) -> None:
        if row["config"] == MANY_SHOT.name:
            before = before.removesuffix(FINAL_TURN.strip().encode())
        rest = before + after
        subject = family_of(row["config"]).name, row["needle_id"], row["haystack_id"], row["target_position"]
        size, shorter = self._prefixes.get(subject, (0, hashlib.sha256().digest()))
        digest = hashlib.sha256(memoryview(rest)[:size])
        _require(digest.digest() == shorter, row, "without its needle, a shorter row is a prefix of a longer one")
        digest.update(memoryview(rest)[size:])
        self._prefixes[subject] = len(rest), digest.digest()
