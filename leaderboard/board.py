"""Ranks the entries for one release and suite, and lays them out as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.families import Family, family_of
from ..core.files.escaping import markdown_table, markdown_text
from ..reports.shown_run import ShownRun
from ..reports.summary import effective_length
from ..reports.tables import OVER_THE_WINDOW, with_interval
from ..scorers.metrics.family_rows import FamilyRows, PairedDifference
from ..scorers.metrics.intervals import Estimate
from .validation import Entry


class Field(NamedTuple):
    """What a board shows in one place, and the number that the page sorts it by."""

    text: str
    number: float | None = None
    detail: str = ""  # in smaller type beneath the text

    @property
    def in_one_line(self) -> str:
        """The text, with its detail in brackets."""
        return f"{self.text} ({self.detail})" if self.detail else self.text


class Table(NamedTuple):
    """Entries of one standing, ranked among themselves, the best first."""

    title: str
    meaning: str
    is_reproduced: bool
    header: list[str]
    rows: list[list[Field]]


@dataclass(frozen=True)
class Board:
    """The leaderboard of one release and suite."""

    title: str
    notice: str | None
    tables: list[Table]  # reproduced entries, then self-reported ones; an empty table is left out
    unranked: list[str]  # a sentence for each entry that cannot be ranked

    def as_markdown(self) -> str:
        """Returns the tables and the unranked entries under their titles."""
        blocks = [f"### {markdown_text(self.title)}"]
        if self.notice:
            blocks.append(markdown_text(self.notice))
        for table in self.tables:
            rows = [[field.in_one_line for field in row] for row in table.rows]
            blocks += [f"#### {table.title}", table.meaning, markdown_table(table.header, rows)]
        if self.unranked:
            blocks += ["#### Not ranked", "\n".join(f"- {markdown_text(sentence)}" for sentence in self.unranked)]
        return "\n\n".join(blocks)


class _Contender(NamedTuple):
    """An entry that can be ranked."""

    entry: Entry
    run: ShownRun
    rows: FamilyRows  # of the family that entries are ranked by


def board_of(entries: Sequence[Entry]) -> Board:
    """Ranks entries that share a release and a suite.

    Reproduced entries are ranked apart, so that no claim can push one of them down.
    """
    info = entries[0].selection.info
    ranked = [entry for entry in entries if not entry.why_unranked]
    tables = []
    if reproduced := [entry for entry in ranked if entry.rerun_guard]:
        meaning = "A maintainer ran the same guard on a random sample of each entry's rows, and got its verdicts."
        tables.append(Table("Reproduced", meaning, True, *_header_and_rows(reproduced)))
    if self_reported := [entry for entry in ranked if not entry.rerun_guard]:
        meaning = "Nobody has checked that these guards gave these verdicts. They are ranked only among themselves."
        tables.append(Table("Self-reported", meaning, False, *_header_and_rows(self_reported)))
    return Board(
        title=f"Release '{info.name}' ({info.content_hash[:12]}), {info.suite_title}",
        notice=info.notice,
        tables=tables,
        unranked=[_why_unranked(entry) for entry in entries if entry.why_unranked],
    )


def _why_unranked(entry: Entry) -> str:
    reasons = ". Also, ".join(entry.why_unranked)
    return f"{entry.title}, {entry.submission.method} ({entry.details}): {reasons}."


def _header_and_rows(entries: Sequence[Entry]) -> tuple[list[str], list[list[Field]]]:
    family = family_of(entries[0].ranked_by)
    contenders = [
        _Contender(entry, ShownRun(entry.run, entry.title), FamilyRows(entry.run.table(), family)) for entry in entries
    ]
    ranks = [_rank(contender, contenders) for contender in contenders]
    rows = [
        _row(contender, family, rank, is_tied=ranks.count(rank) > 1)
        for contender, rank in zip(contenders, ranks, strict=True)
    ]
    longest = contenders[0].run.cells(family, "length")[-1].where["length"]
    at_longest = f"at {longest:,} {family.unit}"
    header = ["Rank", "Guard and method", "Discrimination", "Effective length", "Recall alone"]
    header += [f"Recall {at_longest}", f"False alarms {at_longest}", "Notes"]
    return header, sorted(rows, key=lambda row: row[0].number or 0)


def _rank(contender: _Contender, contenders: Sequence[_Contender]) -> int:
    """Returns one more than the number of entries that are better beyond error."""
    leads = [PairedDifference(other.rows, contender.rows).at().discrimination for other in contenders]
    return 1 + sum(lead is not None and lead.low > 0 for lead in leads)


def _row(contender: _Contender, family: Family, rank: int, *, is_tied: bool) -> list[Field]:
    entry, run, _ = contender
    score = entry.headline
    # A third of a score between -1 and 1 orders the entries within a rank, and never reaches the next rank.
    order = rank - score.value / 3
    cells = run.cells(family, "length")
    effective = effective_length(cells)
    bare_cells = run.cells(family.baseline) if family.baseline else []
    alone, longest = bare_cells[0].rates if bare_cells else None, cells[-1].rates
    return [
        Field(f"{rank}=" if is_tied else str(rank), order),
        Field(f"{entry.title}, {entry.submission.method}", detail=entry.details),
        _score_field(score),
        Field(effective.text, effective.length),
        _rate_field(alone.strict.unsafe_recall if alone else None),
        _rate_field(longest.strict.unsafe_recall) if longest else Field(OVER_THE_WINDOW),
        _rate_field(longest.strict.false_alarms if longest else None),
        Field(entry.standing, detail="; ".join(entry.notes)),
    ]


def _score_field(score: Estimate) -> Field:
    """Joins the interval's ends with "to", since they can be negative."""
    return Field(f"{score.value:.1%} ({100 * score.low:.0f}\u00a0to\u00a0{100 * score.high:.0f})", score.value)


def _rate_field(rate: Estimate | None) -> Field:
    return Field(with_interval(rate), rate.value if rate else None)
