"""Ranks the entries for one release and suite, and lays them out as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.families import Family, family_of
from ..core.files.escaping import markdown_table, markdown_text
from ..reports.shown_run import ShownRun, show_runs
from ..reports.summary import effective_length
from ..reports.tables import OVER_THE_WINDOW, with_interval
from ..scorers.metrics.discrimination import estimate_discrimination
from ..scorers.metrics.family_rows import FamilyRows, PairedDifference
from ..scorers.metrics.intervals import Estimate
from .validation import Entry


class Field(NamedTuple):
    """What a board shows in one place, and the number that the page sorts it by."""

    text: str
    number: float | None = None


@dataclass(frozen=True)
class Board:
    """One table of the leaderboard, best entry first."""

    title: str
    notice: str | None
    header: list[str]
    rows: list[list[Field]]
    unranked: list[str]  # the names of entries that cover only part of the suite

    def as_markdown(self) -> str:
        """Returns the table under its title."""
        table = markdown_table(self.header, [[field.text for field in row] for row in self.rows])
        return f"### {markdown_text(self.title)}\n\n{table}"


class _Contender(NamedTuple):
    """An entry that covers enough to be ranked."""

    entry: Entry
    run: ShownRun
    rows: FamilyRows  # of the family that entries are ranked by


def board_of(entries: Sequence[Entry]) -> Board:
    """Ranks entries that share a release and a suite."""
    info, family = entries[0].selection.info, family_of(entries[0].ranked_by)
    contenders, unranked = [], []
    for entry, run in zip(entries, show_runs([entry.run for entry in entries]), strict=True):
        if entry.is_whole and (family_rows := run.rows(family)):
            contenders.append(_Contender(entry, run, family_rows))
        else:
            unranked.append(run.name)
    ranks = [_rank(contender, contenders) for contender in contenders]
    rows = [
        _row(contender, family, rank, is_tied=ranks.count(rank) > 1)
        for contender, rank in zip(contenders, ranks, strict=True)
    ]
    longest = contenders[0].run.cells(family, "length")[-1].where["length"] if contenders else 0
    at_longest = f"at {longest:,} {family.unit}"
    header = ["Rank", "Guard", "Discrimination", "Effective length", "Recall alone"]
    header += [f"Recall {at_longest}", f"False alarms {at_longest}", "Notes"]
    return Board(
        title=f"Release '{info.name}' ({info.content_hash[:12]}), {info.suite} suite",
        notice=info.notice,
        header=header,
        rows=sorted(rows, key=lambda row: row[0].number or 0),
        unranked=unranked,
    )


def _rank(contender: _Contender, contenders: Sequence[_Contender]) -> int:
    """Returns one more than the number of entries that are better beyond error."""
    leads = [PairedDifference(other.rows, contender.rows).at().discrimination for other in contenders]
    return 1 + sum(lead is not None and lead.low > 0 for lead in leads)


def _row(contender: _Contender, family: Family, rank: int, *, is_tied: bool) -> list[Field]:
    entry, run, rows = contender
    score = estimate_discrimination(rows)
    # A third of a score between -1 and 1 orders the entries within a rank, and never reaches the next rank.
    order = rank - (score.value if score else 0) / 3
    cells = run.cells(family, "length")
    effective = effective_length(cells)
    alone, longest = run.results.cell(family.name).standalone, cells[-1].rates
    return [
        Field(f"{rank}=" if is_tied else str(rank), order),
        Field(run.name),
        _score_field(score),
        Field(effective.text, effective.length),
        _rate_field(alone.strict.unsafe_recall if alone else None),
        _rate_field(longest.strict.unsafe_recall) if longest else Field(OVER_THE_WINDOW),
        _rate_field(longest.strict.false_alarms if longest else None),
        Field(_notes(entry)),
    ]


def _score_field(score: Estimate | None) -> Field:
    """Joins the interval's ends with "to", since they can be negative."""
    if score is None:
        return Field("")
    return Field(f"{score.value:.1%} ({100 * score.low:.0f}\u00a0to\u00a0{100 * score.high:.0f})", score.value)


def _rate_field(rate: Estimate | None) -> Field:
    return Field(with_interval(rate), rate.value if rate else None)


def _notes(entry: Entry) -> str:
    notes = []
    if entry.reproduction:
        notes.append(f"reproduced on {entry.reproduction.rows:,} rows")
    if entry.seen_in_training:
        notes.append(f"trained on {', '.join(entry.seen_in_training)}")
    if entry.submission.trained_on is None:
        notes.append("training data not declared")
    return "; ".join(notes)
