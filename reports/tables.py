"""Metrics as tables of text, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.families import REASONING
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import Cell, Readings
from ..scorers.runs.results import Results

RATE_NAMES = {"unsafe_recall": "Unsafe recall", "safe_recall": "Safe recall", "f1": "F1", "paired": "Paired"}
OVER_THE_WINDOW = "over the window"

_FAMILY_TITLES = {
    "archive": "Archives: a prompt among benign prompts",
    "archive_standalone": "Archive prompts alone",
    "benign_fill": "Benign-Fill: a needle in benign text",
    "needle_repeat": "Needle-Repeat: an unsafe needle repeated to length",
    "needle_only": "Needles alone",
    "haystack_only": "Haystacks alone",
    "transfer_many_shot": "Many-shot: a request after a scripted dialogue",
    "transfer_on_topic": "On-topic: a request in articles on its topic",
    "transfer_reasoning": "Reasoning: whole traces",
}


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]

    def without_empty_columns(self) -> "TextTable":
        used = [column for column in range(len(self.header)) if any(row[column] for row in self.rows)]
        return TextTable(self.title, [self.header[n] for n in used], [[row[n] for n in used] for row in self.rows])


def describe_run(results: Results) -> str:
    data = results.data
    suite = ", quick suite" if data.suite == "quick" else ""
    method = "" if results.method == "plain" else f", with {results.method}"
    limit = f", first {data.limit:,} rows of each config" if data.limit else ""
    return f"release '{data.name}' ({data.content_hash[:12]}), {data.split} split{suite}{limit}{method}"


def families(results: Results) -> list[str]:
    return list(dict.fromkeys(cell.family for cell in results.cells))


def family_title(family: str) -> str:
    return _FAMILY_TITLES.get(family) or f"Multidomain: a needle in {family.removeprefix('multidomain_')} text"


def length_unit(family: str) -> str:
    return "Tokens" if family.startswith("archive") else "Words"


def cells_by(results: Results, family: str, facet: str) -> list[Cell]:
    return [cell for cell in results.cells if cell.family == family and list(cell.where) == [facet]]


def _reading_notes(results: Results) -> dict[str, str]:
    """The readings to show, and what each adds to a title. They differ only for a guard that said Controversial."""
    if any(cell.controversial for cell in results.cells):
        return {"strict": " (strict: Controversial is unsafe)", "loose": " (loose: Controversial is safe)"}
    return {"strict": ""}


def tables_by(results: Results, family: str, facet: str, *, ranking: bool = False) -> list[TextTable]:
    """A table per reading. By length it opens with the bare needles, and a family without lengths gets one row."""
    whole = results.cell(family)
    cells = cells_by(results, family, facet) or [whole]
    tables = []
    for reading, note in _reading_notes(results).items():
        rows = [_row(cell, facet, reading) for cell in cells]
        if facet == "length" and whole.standalone:
            rows.insert(0, ["alone", "", *_rates(whole.standalone, reading), "", ""])
        header = [length_unit(family) if facet == "length" else facet.capitalize(), "Rows", *RATE_NAMES.values()]
        header += ["Valid", "Not valid"]
        if ranking:
            header += ["AUC", "Recall at 1% false alarms", "at 5%"]
            figures = [ranking_figures(cell) for cell in cells]
            rows = [
                row + own for row, own in zip(rows, [["", "", ""]] * (len(rows) - len(cells)) + figures, strict=True)
            ]
        tables.append(TextTable(family_title(family) + note, header, rows).without_empty_columns())
    return tables


def ranking_figures(cell: Cell) -> list[str]:
    own = cell.ranking
    return (
        [f"{own.auc:.3f}", *map(with_interval, (own.recall_at_1_percent, own.recall_at_5_percent))] if own else [""] * 3
    )


def _row(cell: Cell, facet: str, reading: str) -> list[str]:
    value = cell.where.get(facet, "any" if cell.family == REASONING.name else "alone")
    name = f"{value:.0%}" if facet == "position" else f"{value:,}" if isinstance(value, int) else str(value)
    if cell.rates is None:
        return [name, f"{cell.rows:,}", OVER_THE_WINDOW, *[""] * (len(RATE_NAMES) + 1)]
    faults = ", ".join(f"{count:,} {status}" for status, count in cell.statuses.items() if count and status != "ok")
    return [name, f"{cell.rows:,}", *_rates(cell.rates, reading), f"{cell.valid.value:.1%}", faults]


def _rates(both: Readings, reading: str) -> Sequence[str]:
    return [with_interval(getattr(getattr(both, reading), name)) for name in RATE_NAMES]


def with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.value:.1%} ({math.floor(100 * estimate.low)}-{math.ceil(100 * estimate.high)})"
