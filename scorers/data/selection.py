"""The rows that a run scores."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, cast, get_args

from pydantic import BaseModel, field_validator

from ...core.configs import Globs, select_configs
from ...core.errors import SafetyNIAHError, suggest
from ...core.families import BARE_CONFIGS, family_of
from ...core.schema import SPLITS, Side, Split
from ..guard import Request
from .data import Data, RowInfo, open_data
from .quick_suite import QUICK_SHARE as QUICK_SHARE
from .quick_suite import first_twentieth, quick_rows

Suite = Literal["quick", "full"]  # what a user asks for
# What a run records. Each quick suite has other rows, and so a name of its own.
StoredSuite = Literal["full", "quick-1", "quick-2"]

_SUITE_TITLES: dict[StoredSuite, str] = {
    "full": "full suite",
    "quick-1": "earlier quick suite",
    "quick-2": "quick suite",
}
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
    suite: StoredSuite

    @field_validator("suite", mode="before")
    @classmethod
    def _name_the_first_quick_suite(cls, suite: object) -> object:
        """Reads a file from when there was only one quick suite, which had no number."""
        return "quick-1" if suite == "quick" else suite

    @property
    def suite_title(self) -> str:
        """The suite as a report or a leaderboard calls it, such as `quick suite`."""
        return _SUITE_TITLES[self.suite]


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
        if split not in SPLITS:
            raise SafetyNIAHError(f"There is no split '{split}'; {suggest(split, SPLITS)}")
        stored_suite = cast(StoredSuite, "quick-2" if suite == "quick" else suite)
        if stored_suite not in get_args(StoredSuite):
            raise SafetyNIAHError(f"There is no suite '{suite}'; {suggest(suite, get_args(Suite))}")
        if limit is not None and limit < 1:
            raise SafetyNIAHError(f"The limit is {limit} rows per config; give 1 or more.")
        self._data: Data = open_data(release)
        self._split: Split = split
        hashes = self._data.hashes
        names = [name for name in select_configs(list(hashes), configs) if split in hashes[name]]
        if not names:
            raise SafetyNIAHError(f"None of the chosen configs has a {split} split; choose others, or another split.")
        if suite != "full" and configs is None:  # the other families are scored only where they are asked for
            names = [name for name in names if family_of(name).in_quick_suite] or names
        self.info = DataInfo(
            name=self._data.name,
            notice=self._data.notice,
            path=str(release),
            content_hash=self._data.content_hash,
            configs={name: hashes[name][self._split] for name in names},
            split=split,
            limit=limit,
            suite=stored_suite,
        )
        self.rows: list[RowInfo] = []  # with `config` added
        for name in names:
            chosen = islice(self._rows_of_suite(name), min(limit or sys.maxsize, sys.maxsize))
            self.rows += [{**row, "config": name} for row in chosen]

    def _rows_of_suite(self, config: str) -> Iterable[RowInfo]:
        rows = self._data.rows(config, self._split)
        if self.info.suite == "full":
            return rows
        if self.info.suite == "quick-1":
            return first_twentieth(config, list(rows))
        return quick_rows(config, list(rows), self._data.hashes)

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
