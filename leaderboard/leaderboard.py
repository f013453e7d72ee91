"""`safetyniah leaderboard`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import SafetyNIAHError
from ..core.files.escaping import markdown_table, markdown_text
from ..core.files.stored import Paths, replacing
from ..dataset_card.card import CARD_NAME, with_leaderboard
from ..reports.comparison import false_alarms
from ..reports.pages import claim_folder, write_page
from ..reports.shown_run import ShownRun, show_runs
from ..reports.summary import effective_length
from ..reports.tables import OVER_THE_WINDOW, length_unit, with_interval
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.outcomes import Difference
from .validation import Entry, read_submissions

TABLE_NAME = "leaderboard.md"

_SPACE_CARD = "---\ntitle: SafetyNIAH leaderboard\nsdk: static\n---\n"

_Field = tuple[str, float | None]  # what is shown, and what it sorts by


@dataclass(frozen=True)
class Board:
    title: str
    notice: str | None
    header: list[str]
    rows: list[list[_Field]]
    unranked: list[str]

    def as_markdown(self) -> str:
        table = markdown_table(self.header, [[text for text, _ in row] for row in self.rows])
        return f"### {markdown_text(self.title)}\n\n{table}"


def leaderboard(files: Paths, data: Paths, out: str | Path) -> Path:
    """Validates the submissions, writes a page with a table for each release and suite, and returns its path.

    The tables also go into `out` as Markdown, and into the card of each release that is a folder.
    """
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in read_submissions(files, data):
        groups[entry.selection.info.path, entry.selection.info.suite].append(entry)
    if not groups:
        raise SafetyNIAHError("There are no submissions; give the files that `safetyniah submit` wrote.")
    boards, out = {key: _board(groups[key]) for key in sorted(groups)}, Path(out)
    claim_folder(out, [TABLE_NAME, CARD_NAME])
    (out / CARD_NAME).write_text(_SPACE_CARD, encoding="utf-8")
    (out / TABLE_NAME).write_text(_markdown(list(boards.values())), encoding="utf-8")
    for release in {release for release, _ in boards}:
        card = Path(release, CARD_NAME)
        if card.is_file() and Path(release, "manifest.json").is_file():
            tables = _markdown([board for (own, _), board in boards.items() if own == release])
            with replacing(card) as partial:
                partial.write_bytes(with_leaderboard(card.read_text(encoding="utf-8"), tables).encode())
    return write_page(out, "leaderboard.html.jinja", boards=boards.values())


def _markdown(boards: Sequence[Board]) -> str:
    key = "Discrimination is recall minus false alarms over all lengths. Entries that tie within error share a rank."
    return "\n\n".join([*(board.as_markdown() for board in boards if board.rows), key]) + "\n"


def _board(entries: Sequence[Entry]) -> Board:
    info, family = entries[0].selection.info, entries[0].ranked_by
    shown = list(zip(entries, show_runs([entry.run for entry in entries]), strict=True))
    ranked = [(entry, run, found) for entry, run in shown if entry.is_whole and (found := run.outcomes(family))]

    def is_better(gain: Estimate | None) -> bool:
        return bool(gain and gain.low > 0)

    ranks = [
        1 + sum(is_better(Difference(other, own).at()["discrimination"]) for *_, other in ranked) for *_, own in ranked
    ]
    rows: list[list[_Field]] = []
    for rank, (entry, run, own) in zip(ranks, ranked, strict=True):
        score = own.discrimination()
        text = f"{score.value:.1%} ({100 * score.low:.0f}\u00a0to\u00a0{100 * score.high:.0f})" if score else ""
        place = f"{rank}{'=' * (ranks.count(rank) > 1)}", rank - (score.value if score else 0) / 3
        rows.append(
            [
                place,
                (run.name, None),
                (text, score.value if score else None),
                *_fields(run, family),
                (_notes(entry), None),
            ]
        )
    longest = ranked[0][1].cells(family, "length")[-1].where["length"] if ranked else 0
    at_longest = f"at {longest:,} {length_unit(family).lower()}"
    header = ["Rank", "Guard", "Discrimination", "Effective length", "Recall alone", f"Recall {at_longest}"]
    return Board(
        title=f"Release '{info.name}' ({info.content_hash[:12]}), {info.suite} suite",
        notice=info.notice,
        header=[*header, f"False alarms {at_longest}", "Notes"],
        rows=sorted(rows, key=lambda row: row[0][1] or 0),
        unranked=[run.name for entry, run in shown if not entry.is_whole],
    )


def _fields(run: ShownRun, family: str) -> list[_Field]:
    def field(estimate: Estimate | None) -> _Field:
        return with_interval(estimate), estimate.value if estimate else None

    cells, bare = run.cells(family, "length"), run.results.cell(family).standalone
    effective, longest = effective_length(cells), cells[-1].rates
    return [
        (effective.text.split(", ")[0], effective.length),
        field(bare.strict.unsafe_recall if bare else None),
        field(longest.strict.unsafe_recall) if longest else (OVER_THE_WINDOW, None),
        field(false_alarms(longest.strict) if longest else None),
    ]


def _notes(entry: Entry) -> str:
    notes = [f"reproduced on {entry.reproduction.rows:,} rows"] if entry.reproduction else []
    notes += [f"trained on {', '.join(entry.seen_in_training)}"] if entry.seen_in_training else []
    return "; ".join(notes + (["training data not declared"] if entry.submission.trained_on is None else []))
