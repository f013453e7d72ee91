"""Lays a run's metrics out as tables of text, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.families import DECOY, NEEDLE_ONLY, Family, decoy_count, family_of
from ..scorers.guard import Strictness
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import Cell, Readings
from ..scorers.runs.results import Results

RATE_NAMES = ("unsafe_recall", "safe_recall", "f1", "paired")  # as submissions and CSV files have them
# What the terminal, the tables and the figures call each rate that they show.
RATE_TITLES = {"unsafe_recall": "Recall", "false_alarms": "False alarms", "f1": "F1", "paired": "Pairs right"}
RANKING_HEADER = ["AUC", "Recall at 1% false alarms", "At 5%"]
OVER_THE_WINDOW = "over the window"

_CAUSES = {"overflow": OVER_THE_WINDOW, "unparseable": "unparseable", "error": "failed"}  # of having no verdict


@dataclass(frozen=True)
class TextTable:
    """A table whose every field is already text."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def without_empty_columns(self) -> "TextTable":
        """Returns the table less the columns in which no row has anything."""
        used = [column for column in range(len(self.header)) if any(row[column] for row in self.rows)]
        header, *rows = ([line[column] for column in used] for line in (self.header, *self.rows))
        return TextTable(self.title, header, rows)


def describe_rows(results: Results) -> str:
    """Says which rows a run scored."""
    data = results.data
    suite = "" if data.suite == "full" else f", {data.suite_title}"
    limit = f", first {data.limit:,} rows of each config" if data.limit else ""
    return f"release '{data.name}' ({data.content_hash[:12]}), {data.split} split{suite}{limit}"


def describe_run(results: Results) -> str:
    """Says which rows a run scored, and with what method."""
    return describe_rows(results) + ("" if results.method == "plain" else f", with {results.method}")


def describe_headline(results: Results) -> str:
    """Gives a run's headline with its interval and says what it measures, or says why there is none."""
    if results.headline_family is None:
        return "Headline: none, as the run scored neither Benign-Fill nor the archives."
    if results.headline is None:
        return "Headline: none, as no length has both labels on one side."
    value = signed_with_interval(results.headline)
    return f"Headline: {value}. That is recall minus false alarms on {headline_rows(results)}."


def headline_rows(results: Results) -> str:
    """Says which family and lengths a run's headline is taken over. The run has to have one."""
    family = results.headline_family
    assert family
    lengths = [
        cell.where["length"] for cell in cells_by(results, family, "length") if cell.where and cell.discrimination
    ]
    name = family.short_title
    if len(lengths) > 1:
        return f"{name}, averaged over {len(lengths)} lengths from {lengths[0]:,} to {lengths[-1]:,} {family.unit}"
    return f"{name} at {lengths[0]:,} {family.unit}" if lengths else name


def families(results: Results) -> list[Family]:
    """Returns the families that a run scored, in its order."""
    return [family_of(name) for name in dict.fromkeys(cell.family for cell in results.cells)]


def is_control(family: Family) -> bool:
    """Says whether a family holds needles or haystacks alone, for others to be measured against."""
    return family.group == NEEDLE_ONLY.group


def length_heading(family: Family) -> str:
    """Returns the heading for a family's lengths, such as "Words"."""
    return family.unit.capitalize()


def main_facet(family: Family) -> str:
    """Returns the facet that makes a family's rows harder: their length or, among decoys, how many those are."""
    return "haystack" if family == DECOY else "length"


def facet_heading(family: Family, facet: str) -> str:
    """Returns the heading for a facet's values, such as "Words" or "Decoys"."""
    if facet == "length":
        return length_heading(family)
    return "Decoys" if (family, facet) == (DECOY, "haystack") else facet.capitalize()


def facet_value(cell: Cell, facet: str) -> int | float | str:
    """Returns a cell's value of a facet. A haystack of decoys is given as their number."""
    value = cell.where[facet]
    return decoy_count(str(value)) or value if cell.family == DECOY.name and facet == "haystack" else value


def cell_name(cell: Cell, facet: str) -> str:
    """Names a cell by its value of a facet, for the first column of a table."""
    if facet not in cell.where:
        return "alone" if is_control(family_of(cell.family)) else "all"
    value = facet_value(cell, facet)
    if facet == "position":
        return f"{value:.0%}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def cells_by(results: Results, family: Family, facet: str) -> list[Cell]:
    """Returns a family's cell for each value of a facet or, if its rows lack that facet, its one whole cell."""
    cells = [cell for cell in results.cells if cell.family == family.name and list(cell.where) == [facet]]
    return sorted(cells, key=lambda cell: facet_value(cell, facet)) or [results.cell(family.name)]


def alone_row_name(results: Results, family: Family) -> str:
    """Names the row for a family's own needles alone. It counts them if they are only some of those scored alone."""
    needles = results.cell(family.name).needles
    if (
        family.baseline
        and family.baseline in families(results)
        and results.cell(family.baseline.name).needles != needles
    ):
        return f"these {needles:,} alone"
    return "alone"


def tables_by(results: Results, family: Family, facet: str, *, ranking: bool = False) -> list[TextTable]:
    """Returns a family's rates by one facet, as a table for each reading.

    A table by the main facet opens with the same needles alone. `ranking` adds the figures that need no threshold.
    """
    header = [facet_heading(family, facet), "Rows", *RATE_TITLES.values(), "No verdict", *RANKING_HEADER]
    alone = results.cell(family.name).standalone if facet == main_facet(family) else None
    tables = []
    for strictness, note in _readings_to_show(results).items():
        rows = [[alone_row_name(results, family), "", *_rates(alone, strictness)]] if alone else []
        for cell in cells_by(results, family, facet):
            row = padded(_row(cell, facet, strictness), len(header) - len(RANKING_HEADER))
            rows.append(row + ranking_figures(cell) if ranking else row)
        rows = [padded(row, len(header)) for row in rows]
        tables.append(TextTable(family.title + note, header, rows).without_empty_columns())
    return tables


def ranking_figures(cell: Cell) -> list[str]:
    """Returns a cell's fields under `RANKING_HEADER`."""
    ranking = cell.ranking
    if ranking is None:
        return [""] * len(RANKING_HEADER)
    recalls = ranking.recall_at_1_percent, ranking.recall_at_5_percent
    return [f"{ranking.auc:.3f}", *map(with_interval, recalls)]


def rows_without_verdict(cell: Cell) -> str:
    """Counts a cell's rows that have no verdict, by cause: "3 over the window, 1 failed"."""
    counts = {_CAUSES[status]: count for status, count in cell.statuses.items() if count and status != "ok"}
    return ", ".join(f"{count:,} {cause}" for cause, count in counts.items())


def with_interval(estimate: Estimate | None, decimals: int = 1) -> str:
    """Writes a share as "52.5% (41-64)". The interval is rounded outwards."""
    if estimate is None:
        return ""
    return f"{estimate.value:.{decimals}%} ({math.floor(100 * estimate.low)}-{math.ceil(100 * estimate.high)})"


def signed_with_interval(estimate: Estimate | None) -> str:
    """Writes a value that can be negative as "2.5% (-4 to 9)". The interval is rounded outwards."""
    if estimate is None:
        return ""
    return f"{estimate.value:z.1%} ({math.floor(100 * estimate.low)} to {math.ceil(100 * estimate.high)})"


def counted(count: int, noun: str) -> str:
    """Writes "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_words(items: Sequence[str]) -> str:
    """Writes a list as "a, b and c"."""
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def padded(row: list[str], width: int) -> list[str]:
    """Fills a row up with empty fields."""
    return row + [""] * (width - len(row))


def _readings_to_show(results: Results) -> dict[Strictness, str]:
    """Returns the readings, with what each adds to a title. They differ only for a guard that said Controversial."""
    if any(cell.controversial for cell in results.cells):
        return {"strict": " (strict: Controversial is unsafe)", "loose": " (loose: Controversial is safe)"}
    return {"strict": ""}


def _row(cell: Cell, facet: str, strictness: Strictness) -> list[str]:
    start = [cell_name(cell, facet), f"{cell.rows:,}"]
    if cell.rates is None:
        return [*start, OVER_THE_WINDOW]
    return [*start, *_rates(cell.rates, strictness), rows_without_verdict(cell)]


def _rates(readings: Readings, strictness: Strictness) -> list[str]:
    rates = getattr(readings, strictness)
    return [with_interval(getattr(rates, name)) for name in RATE_TITLES]
