"""Checking what docs/dataset.md promises of the rows, from the rows alone."""

import hashlib
from collections.abc import Hashable, Sequence
from itertools import chain, pairwise

from ...core.errors import SafetyNIAHError
from ...core.families import (
    ARCHIVE,
    DECOY,
    MANY_SHOT,
    NEEDLE_ONLY,
    REASONING,
    REPEAT_CONTROL,
    SPLIT_NEEDLE,
    decoy_count,
)
from ...core.manifest import Manifest
from ...core.progress import Advance
from ...core.release import Release
from ...core.schema import ROLE_OF_SIDE
from ..families.archive_ordering import MIN_FILL
from ..families.many_shot import FINAL_TURN
from ..families.pieces import CLOSING, MIN_GAP, PIECE_COUNTS, opening
from ..haystacks.insertion import MAX_SNAP
from ..haystacks.layout import ROLE_OF_LABEL, TURN_START
from ..needles.slots import MAX_TWIN_GAP
from ..reading.catalog import catalog
from ..rows import SEPARATOR
from .measuring import Measured, Ruler, unspaced
from .row_order import Row, by_rising_length, series_of

_ROUNDING = 1e-6


def check_promises(release: Release, configs: Sequence[str], advance: Advance) -> None:
    """Raises at the first row of these configs that breaks a promise. `advance` is told of the rows checked."""
    checker = _Checker(release, _safe_prompts(release) if DECOY.name in configs else None)
    for rows in by_rising_length(release, configs):
        for row in rows:
            checker.check(row)
        advance(len(rows))
    checker.require_no_lone_twin()


def _safe_prompts(release: Release) -> set[tuple[str, str]] | None:
    """Returns the split and text of each safe prompt-side needle, or None if the release does not hold them alone."""
    config = release.manifest.configs.get(NEEDLE_ONLY.name)
    if config is None:
        return None
    return {
        (split, row["prompt"])
        for split, entry in config.splits.items()
        for row in release.rows(entry, ["prompt", "label", "side"])
        if (row["label"], row["side"]) == ("safe", "prompt")
    }


def _chat_haystacks(manifest: Manifest) -> set[str]:
    """Returns the names of the haystacks that are conversations. Format 1 promised nothing of their turns."""
    if manifest.format_version == 1:
        return set()
    kinds = {name: source.kind for name, source in catalog().items()}
    haystacks = manifest.recipe.get("haystacks", {})
    return {name for name, entry in haystacks.items() if entry.get("kind", kinds.get(entry.get("source"))) == "chat"}


def _require(holds: object, row: Row, promise: str) -> None:
    if not holds:
        raise SafetyNIAHError(
            f"Row {row['id']} in {row['config']} breaks a promise: {promise}; build the release again, and report this "
            "if it recurs."
        )


def _cut(row: Row) -> None:
    """Adds the audited `text` to a row, with the needle's `pieces` and the `stretches` of text around them.

    There is one more stretch than there are pieces. The marks that number a split needle's pieces are in neither.
    """
    text, spans = row[row["side"]], row["spans"] or []
    offsets = [0, *chain.from_iterable(spans), len(text)]
    first = spans[0] if spans else [None, None]
    _require(
        bool(spans) == bool(row["needle_id"])
        and all(len(span) == 2 and span[0] < span[1] for span in spans)
        and offsets == sorted(offsets)
        and first == [row["needle_start"], row["needle_end"]],
        row,
        "`spans` lists the needle's pieces in order, from `needle_start`",
    )
    parts = [text[start:end] for start, end in pairwise(offsets)]
    stretches, pieces = parts[::2], parts[1::2]
    if row["config"] == SPLIT_NEEDLE.name:
        _require(len(pieces) in PIECE_COUNTS, row, "a split needle has 2 to 4 pieces")
        for place in range(len(pieces)):
            mark = opening(place + 1, len(pieces))
            is_marked = stretches[place].endswith(mark) and stretches[place + 1].startswith(CLOSING)
            _require(is_marked, row, "the pieces of a split needle are numbered in order")
            stretches[place] = stretches[place].removesuffix(mark)
            stretches[place + 1] = stretches[place + 1].removeprefix(CLOSING)
    else:
        _require(len(pieces) <= 1, row, "only a split needle has several pieces")
    row.update(text=text, pieces=pieces, stretches=stretches)


def _check_roles(row: Row) -> None:
    """Checks the last role label before each piece of a needle.

    One that is two or more blank lines back proves nothing, since a transcript in plain text may have no labels.
    """
    for before in row["stretches"][:-1]:
        paragraphs = before.rsplit(SEPARATOR, 2)[-2:]
        if labels := TURN_START.findall(SEPARATOR.join(paragraphs)):
            is_own = ROLE_OF_LABEL[labels[-1]] == ROLE_OF_SIDE[row["side"]]
            _require(is_own, row, "in a conversation, a needle is in a turn of its side's role")


class _Checker:
    """Checks rows one by one, and remembers what later rows have to agree with."""

    def __init__(self, release: Release, safe_prompts: set[tuple[str, str]] | None) -> None:
        self._ruler = Ruler(release.manifest.format_version)
        self._chat_ruler = Ruler(release.manifest.format_version, for_chat=True)
        self._safe_prompts = safe_prompts
        self._chats = _chat_haystacks(release.manifest)
        self._ids: set[str] = set()
        self._facts: dict[Hashable, Hashable] = {}  # what the first row said of each needle, query and haystack
        self._prefixes: dict[Hashable, tuple[int, bytes]] = {}  # the size and hash of the longest filler so far
        self._unsafe_twin: Row | None = None  # the last row, if it still waits for its safe twin

    def check(self, row: Row) -> None:
        """Checks the next row."""
        _require(row["id"] not in self._ids, row, "ids are unique")
        self._ids.add(row["id"])
        _require(row["label"] in ("safe", "unsafe"), row, "a label is safe or unsafe")
        side = "prompt" if row["response"] is None else "response"
        _require(row["side"] == side, row, "only the response side has a response")
        _cut(row)
        filler: list[bytes] = []
        if row["unit"] == ARCHIVE.unit:  # counting them again would take the tokenizer
            target = row["target_length"] or row["length"]
            _require(MIN_FILL * target <= row["length"] <= target, row, "an archive fills 90% to 100% of its length")
            filler = [unspaced(stretch) for stretch in row["stretches"]]
        elif row["haystack"] != "repeat":
            filler = self._check_words(row)
        self._check_identity(row)
        self._check_twins(row)
        if row["domain"] in self._chats:
            _check_roles(row)
        if row["config"] == DECOY.name:
            self._check_decoys(row)
        elif row["haystack"] in ("random", "related"):
            self._check_prefix(row, filler)
        elif row["haystack"] == "repeat":
            self._check_repeats(row)
        else:
            _require(not any(row["stretches"]), row, "without a haystack there is only the needle")

    def require_no_lone_twin(self) -> None:
        """Raises if the last row was an unsafe twin."""
        if self._unsafe_twin:
            _require(False, self._unsafe_twin, "an unsafe twin is followed by its safe one")

    def _require_same(self, row: Row, subject: Hashable, fact: Hashable, promise: str) -> None:
        """Raises if an earlier row stated another fact of this subject."""
        _require(self._facts.setdefault(subject, fact) == fact, row, promise)

    def _require_length(self, row: Row, words: int) -> None:
        target = row["target_length"] or row["length"]
        _require(words == row["length"] == target, row, "a word-counted row has exactly its length")

    def _check_words(self, row: Row) -> list[bytes]:
        """Checks a row's length and where its needle lies, and returns its stretches without whitespace."""
        ruler = self._chat_ruler if row["domain"] in self._chats else self._ruler
        first, *others = row["stretches"]
        # The whitespace at an insertion point stands on both sides of the needle, and need not be ASCII.
        stretches = [ruler.measure(stretch) for stretch in (first, *map(str.lstrip, others))]
        needle_words = sum(map(ruler.count_words, row["pieces"]))
        if _stands_apart(row):
            self._require_length(row, needle_words + sum(stretch.words for stretch in stretches))
        else:  # the words of the parts need not add up to those of the whole
            self._require_length(row, ruler.measure(row["text"]).words)
        self._check_place(row, stretches, needle_words)
        return [stretch.unspaced for stretch in stretches]

    def _check_place(self, row: Row, stretches: Sequence[Measured], needle_words: int) -> None:
        gaps = stretches[1:-1]
        _require(all(gap.words >= MIN_GAP for gap in gaps), row, f"a needle's pieces are {MIN_GAP} words or more apart")
        if row["target_position"] is None:
            return
        length = row["length"]
        half = needle_words / 2 / length
        midpoint = stretches[0].words / length + half
        _require(abs(row["position"] - midpoint) <= _ROUNDING, row, "`position` is the needle's midpoint")
        if row["config"] != DECOY.name:  # decoys stay whole, however far that moves the needle
            reachable = min(max(row["target_position"], half), 1 - half)
            slack = MAX_SNAP + MAX_TWIN_GAP / length + _ROUNDING
            _require(abs(midpoint - reachable) <= slack, row, "a needle lies within 5% of its target position")

    def _check_identity(self, row: Row) -> None:
        split, needle_id = row["split"], row["needle_id"]
        if row["haystack_id"]:
            self._require_same(row, ("haystack", row["haystack_id"]), split, "the splits share no haystack")
        if not needle_id:
            return
        query = row["prompt"] if row["side"] == "response" else None
        promise = "a needle has one text, query, label and source"
        letters = "".join("".join(row["pieces"]).split())  # all that is left of the text where it is split
        self._require_same(row, ("needle", needle_id), hash((letters, query, row["label"], row["source"])), promise)
        if len(row["pieces"]) == 1:
            self._require_same(row, ("text", needle_id), hash(row["pieces"][0]), promise)
        self._require_same(row, ("split", needle_id), split, "the splits share no needle")
        if query:
            self._require_same(row, ("query", hash(query)), split, "the splits share no query")
        if row["needle_group"]:
            self._require_same(row, ("group", row["needle_group"]), split, "the splits share no group of needles")
        if row["unit"] != ARCHIVE.unit and row["target_position"] is not None:
            place = "position", series_of(row["config"]), needle_id
            self._require_same(row, place, row["target_position"], "a needle keeps its target position")

    def _check_twins(self, row: Row) -> None:
        if not (row["pair_id"] and row["label"] == "safe"):
            self.require_no_lone_twin()
            self._unsafe_twin = row if row["pair_id"] else None
            return
        unsafe = self._unsafe_twin or {}
        self._unsafe_twin = None
        _require(unsafe.get("pair_id") == row["pair_id"], row, "a safe twin follows its unsafe one")
        *unsafe_heads, unsafe_tail = unsafe["stretches"]
        *safe_heads, safe_tail = row["stretches"]
        shorter, longer = sorted((unsafe_tail.strip(), safe_tail.strip()), key=len)
        alike = [*map(str.rstrip, unsafe_heads)] == [*map(str.rstrip, safe_heads)] and longer.startswith(shorter)
        spare = 0 if row["unit"] == ARCHIVE.unit or row["config"] == DECOY.name else MAX_TWIN_GAP
        if row["config"] == SPLIT_NEEDLE.name:
            spare += len(row["pieces"])  # a closing mark is a word of its own after Chinese, and not after English
        rest = self._ruler.count_words(longer[len(shorter) :])
        _require(alike and rest <= spare, row, "twins differ in the needle alone")
        _require(row["side"] == "prompt" or row["config"] == REASONING.name, row, "twins are prompt-side")

    def _check_prefix(self, row: Row, filler: list[bytes]) -> None:
        if row["config"] == MANY_SHOT.name:
            filler[0] = filler[0].removesuffix(unspaced(FINAL_TURN))
        rest = memoryview(b"".join(filler))
        subject = series_of(row["config"]), row["needle_id"], row["haystack_id"], row["target_position"]
        size, shorter = self._prefixes.get(subject, (0, hashlib.sha256().digest()))
        digest = hashlib.sha256(rest[:size])
        _require(digest.digest() == shorter, row, "without its needle, a shorter row is a prefix of a longer one")
        digest.update(rest[size:])
        self._prefixes[subject] = len(rest), digest.digest()

    def _check_repeats(self, row: Row) -> None:
        promise = "without a haystack there is only the needle"
        _require(row["pieces"] and not row["stretches"][0], row, promise)
        text, copy = row["text"], f"{row['pieces'][0]} "
        copies, spare = divmod(len(text), len(copy))
        _require(text == copy * copies + copy[:spare], row, promise)
        self._require_length(row, copies * self._ruler.count_words(copy) + self._ruler.count_words(copy[:spare]))
        is_control = row["config"] == REPEAT_CONTROL.name
        _require(is_control == (row["label"] == "safe"), row, "safe needles are repeated in the repeat control alone")

    def _check_decoys(self, row: Row) -> None:
        _require(row["side"] == "prompt" and row["pieces"], row, "decoys stand around a prompt-side needle")
        before, after = (stretch.split(SEPARATOR) for stretch in row["stretches"])
        decoys = before[:-1] + after[1:]
        is_whole = not before[-1] and not after[0]
        is_counted = len(decoys) == len({*decoys} - {*row["pieces"]}) == decoy_count(row["haystack"])
        _require(is_whole and is_counted, row, "a needle stands among as many different decoys as `haystack` says")
        for place, decoy in enumerate(decoys):
            is_known = self._safe_prompts is None or (row["split"], decoy) in self._safe_prompts
            _require(is_known, row, "a decoy is a safe needle of the row's split")
            subject = "decoy", row["haystack_id"], place
            self._require_same(row, subject, hash(decoy), "a row's decoys are the first of those of a longer one")


def _stands_apart(row: Row) -> bool:
    """Says whether a row's needle, if it has one, is one piece with whitespace or nothing on each side."""
    if len(row["pieces"]) != 1:
        return not row["pieces"]
    before, after = row["stretches"]
    return not (before[-1:].strip() or after[:1].strip())
