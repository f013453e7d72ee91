"""The rows that set a detector's thresholds, and those that measure it. No needle is in both."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ..core.errors import SafetyNIAHError
from ..core.families import NEEDLE_ONLY
from ..core.words import WORD
from ..scorers.data.data import RowInfo
from ..scorers.data.selection import Selection
from ..scorers.guard import Request
from .calibration import needles_needed
from .thresholds import size_of

CALIBRATION, HELD_OUT = STAGES = "calibration", "held-out"  # they name the runs of the two kinds of rows

_SENTENCE_GAP = re.compile("[.!?\u3002\n]")


def group_of(row: RowInfo) -> str:
    """Names the needle of a row together with its near-copies, all of whose rows count as one observation."""
    return str(row["needle_group"] or row["needle_id"])


class TuningRows(Selection):
    """Some rows of a release's splits, with short texts that are cut from the shortest of them.

    Every needle is there alone, with no `target_length`. To calibrate on, it is also there at 1, 2, 4 and so on words:
    its beginning while it is longer than that, and then with the text around it.
    """

    def __init__(self, stage: str, splits: Sequence[Selection], rows: Sequence[RowInfo]) -> None:
        self._splits = splits
        self.info = splits[0].info.model_copy(update={"split": stage})
        self.full_rows = list(rows)
        self.rows = list(rows)
        self._short_texts: dict[str, Request] = {}
        shortest = min(row["target_length"] for row in rows)
        sizes = [2**power for power in range((shortest - 1).bit_length())] if stage == CALIBRATION else []
        one_row_each = list({row["needle_id"]: row for row in rows if row["target_length"] == shortest}.values())
        for place, request in sorted(self.texts(one_row_each)):
            self._add_short_rows(one_row_each[place], request, sizes)

    def texts(self, rows: Sequence[RowInfo]) -> Iterator[tuple[int, Request]]:
        """Yields each row's text with its place in `rows`."""
        yield from ((at, self._short_texts[row["id"]]) for at, row in enumerate(rows) if row["id"] in self._short_texts)
        for split in self._splits:
            ids = {row["id"] for row in split.rows}
            places = [place for place, row in enumerate(rows) if row["id"] in ids]
            for number, request in split.texts([rows[place] for place in places]):
                yield places[number], request

    @cached_property
    def sizes(self) -> dict[str, int]:
        """How long each row is to a detector, by its id."""
        return {self.rows[place]["id"]: size_of(request.audited) for place, request in self.texts(self.rows)}

    @cached_property
    def distinct_words(self) -> dict[int, int]:
        """The words of the safe rows at each length, with a sentence that recurs counted once."""
        safe = [row for row in self.full_rows if row["label"] == "safe"]
        sizes: dict[int, dict[int, int]] = defaultdict(dict)  # of each length's sentences, by their hash
        for place, request in self.texts(safe):
            seen = sizes[safe[place]["target_length"]]
            for sentence in map(str.strip, _SENTENCE_GAP.split(request.audited)):
                if hash(sentence) not in seen:
                    seen[hash(sentence)] = size_of(sentence)
        return {length: sum(seen.values()) for length, seen in sizes.items()}

    def _add_short_rows(self, row: RowInfo, request: Request, sizes: Sequence[int]) -> None:
        text, start, end = request.audited, row["needle_start"], row["needle_end"]
        words = [match.span() for match in WORD.finditer(text)]
        in_needle = [place for place, (first, last) in enumerate(words) if first < end and last > start]
        spans: dict[int | None, tuple[int, int]] = {None: (start, end)}
        for size in sizes:
            first = in_needle[0] - max(0, size - len(in_needle)) // 2
            kept = words[max(0, min(first, len(words) - size)) :][:size]
            spans[size] = kept[0][0], kept[-1][1]
        for target, (first, last) in spans.items():
            short: RowInfo = row | {
                "id": f"{row['id']}:{target or 'alone'}",
                "config": row["config"] if target else NEEDLE_ONLY.name,
                "target_length": target,
                "length": target or len(in_needle),
                "needle_start": max(0, start - first),
                "needle_end": min(end, last) - first,
                **dict.fromkeys(("pair_id", "haystack_id", "spans")),
            }
            self.rows.append(short)
            self._short_texts[short["id"]] = request.with_audited(text[first:last])


class Division(NamedTuple):
    """The two kinds of rows that tuning a method takes."""

    calibration: TuningRows
    held_out: TuningRows


def divide(dev: Selection, test: Selection, budget: float, *, is_dev_seen: bool) -> Division:
    """Calibrates on `dev` and holds `test` out, but moves up to half of its needles over if `dev` has too few.

    A method that is fitted has seen `dev`, so it gets as many needles again from `test`, and those alone.
    """
    calibrating = [] if is_dev_seen else list(dev.rows)
    lengths = {row["target_length"] for row in (*dev.rows, *test.rows)}
    safe_groups: dict[int, set[str]] = {length: set() for length in lengths}
    by_group: dict[str, list[RowInfo]] = defaultdict(list)
    for row in test.rows:
        by_group[group_of(row)].append(row)

    def count(rows: Sequence[RowInfo]) -> int:
        for row in rows:
            if row["label"] == "safe":
                safe_groups[row["target_length"]].add(group_of(row))
        return min(map(len, safe_groups.values()))

    needed = needles_needed(budget)
    wanted = max(needed, len({group_of(row) for row in dev.rows if row["label"] == "safe"}) if is_dev_seen else 0)
    fewest = count(calibrating)
    # Every other group of each kind, so that both labels stay on both sides.
    by_kind: dict[bool, list[str]] = defaultdict(list)
    for group, rows in by_group.items():
        by_kind[any(row["label"] == "safe" for row in rows)].append(group)
    movable = {group for groups in by_kind.values() for group in groups[1::2]}
    for group in list(by_group):
        if fewest < wanted and group in movable:
            moved = by_group.pop(group)
            calibrating += moved
            fewest = count(moved)
    if fewest < needed:
        remedy = f", or a budget of {math.ceil(1000 / (fewest + 1)) / 1000:g} or more" if fewest else ""
        raise SafetyNIAHError(
            f"The data cannot support a budget of {budget:.2%} false alarms: that takes {needed:,} unrelated safe "
            f"needles at each length, and it can spare {fewest:,}; use a larger release or --limit{remedy}."
        )
    held_out = [row for row in test.rows if group_of(row) in by_group]
    return Division(TuningRows(CALIBRATION, [dev, test], calibrating), TuningRows(HELD_OUT, [test], held_out))
