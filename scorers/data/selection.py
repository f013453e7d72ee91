"""The rows that a run scores."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, cast, get_args

from pydantic import BaseModel

from ...core.configs import Globs, select_configs
from ...core.errors import SafetyNIAHError, suggest
from ...core.families import BARE_CONFIGS, family_of
from ...core.schema import SPLITS, Side, Split
from ..guard import Request
from .data import Data, RowInfo, open_data

Suite = Literal["quick", "full"]

QUICK_SHARE = 20  # the quick suite has one row in this many
_NEEDLES_TO_CHECK = 32


class DataInfo(BaseModel):
    """Says which rows a run scored. Runs and submissions store it."""

    name: str
    notice: str | None
    path: str
    content_hash: str  # of the whole release
    configs: dict[str, str]  # those scored, each with the content hash of its split
    split: str
    limit: int | None
    suite: Suite


class Selection:
    """The rows of a release that are chosen by config, split, suite and limit. Their text is read when asked for."""

    def __init__(
        self,
        release: str | Path,
        configs: Globs | None = None,
        split: str = "test",
        limit: int | None = None,
        suite: str = "full",
    ) -> None:
        for kind, value, known in (("split", split, SPLITS), ("suite", suite, get_args(Suite))):
            if value not in known:
                raise SafetyNIAHError(f"There is no {kind} '{value}'; {suggest(value, known)}")
        if limit is not None and limit < 1:
            raise SafetyNIAHError(f"The limit is {limit} rows per config; give 1 or more.")
        self._data: Data = open_data(release)
        self._split = cast(Split, split)
        hashes = self._data.hashes
        names = [name for name in select_configs(list(hashes), configs) if split in hashes[name]]
        if not names:
            raise SafetyNIAHError(f"None of the chosen configs has a {split} split; choose others, or another split.")
        if suite == "quick" and configs is None:  # the other families are scored only where they are asked for
            names = [name for name in names if family_of(name).in_quick_suite] or names
        self.info = DataInfo(
            name=self._data.name,
            notice=self._data.notice,
            path=str(release),
            content_hash=self._data.content_hash,
            configs={name: hashes[name][self._split] for name in names},
            split=split,
            limit=limit,
            suite=cast(Suite, suite),
        )
        self.rows: list[RowInfo] = []  # with `config` added
        for name in names:
            rows = self._data.rows(name, self._split)
            chosen = quick_rows(name, list(rows)) if suite == "quick" else rows
            self.rows += [{**row, "config": name} for row in islice(chosen, min(limit or sys.maxsize, sys.maxsize))]

    @property
    def sides(self) -> list[Side]:
        """The sides that a guard has to judge for these rows."""
        return sorted({row["side"] for row in self.rows})

    def texts(self, rows: Sequence[RowInfo]) -> Iterator[tuple[int, Request]]:
        """Yields each row's text with its place in `rows`, in whichever order is fastest."""
        for config in dict.fromkeys(row["config"] for row in rows):
            places = {row["id"]: place for place, row in enumerate(rows) if row["config"] == config}
            for row_id, request in self._data.texts(config, self._split):
                if row_id in places:
                    yield places.pop(row_id), request
                if not places:
                    break

    def bare_needles(self, side: Side) -> list[tuple[RowInfo, Request]]:
        """Returns the release's first needles alone on one side, whether or not they are among the chosen rows."""
        configs = [name for name in BARE_CONFIGS if self._split in self._data.hashes.get(name, {})]
        rows = ({**row, "config": name} for name in configs for row in self._data.rows(name, self._split))
        chosen = list(islice((row for row in rows if row["side"] == side), _NEEDLES_TO_CHECK))
        return [(chosen[place], request) for place, request in self.texts(chosen)]

    def bare_texts(self, side: Side) -> list[Request]:
        """Returns the texts of `bare_needles`."""
        return [request for _, request in self.bare_needles(side)]


def quick_rows(config: str, rows: Sequence[RowInfo]) -> Sequence[RowInfo]:
    """Takes the first twentieth, which the rows' order makes a balanced one. Bare needles are cheap, and all stay."""
    if config in BARE_CONFIGS:
        return rows
    end = math.ceil(len(rows) / QUICK_SHARE)
    # On to the end of the last pair, and of the last needle's other haystack and positions at this length.
    taken = {(row["needle_id"], row["target_length"]) for row in rows[:end]}
    while end < len(rows):
        row, key = rows[end], (rows[end]["needle_id"], rows[end]["target_length"])
        if not (row["needle_id"] and key in taken) and not (row["pair_id"] and row["label"] == "safe"):
            break
        taken.add(key)
        end += 1
    return rows[:end]
