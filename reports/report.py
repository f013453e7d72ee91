"""Writes the report on finished runs: a page, with its figures and tables beside it."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from ..core.families import Family
from ..core.files.escaping import write_sheet
from ..core.files.stored import Paths, listed
from ..scorers.metrics.metrics import FACET_COLUMNS
from ..scorers.runs.finished import Run, open_runs
from .charts import Chart, charts_of, side_by_side
from .comparison import comparison_tables
from .differences import contrasts
from .drawing import columns_of, draw
from .misses import worst_misses
from .pages import FIGURES, REPORT_FOLDERS, TABLES, claim_folder, write_page
from .sheets import cell_rows, chart_rows, difference_rows
from .shown_run import ShownRun, show_runs
from .summary import summarize
from .tables import TextTable, families, tables_by

MODEL_CARD = "model-card.md"

_TEMPLATE = Path(__file__).with_name("report.html.jinja")


def report(runs: Paths, out: str | Path, *, show_text: bool = False) -> Path:
    """Writes a page, figures, tables and a block for a model card.

    The page needs no other file. It sums up each run, and compares those that scored the same rows with the first of
    them. Beside it go the figures as PNG and SVG, the numbers as CSV, and model-card.md. Returns the page's path.

    Args:
        runs: Finished run folders, or the output of `lm_eval --log_samples`.
        out: The folder to write to. The page is its index.html.
        show_text: Put the harmful needles of the worst misses in the page. They are read from the release, which has
            to be where it was when it was scored.
    """
    return write_report(open_runs(*listed(runs)), Path(out), show_text=show_text)


def write_report(runs: Sequence[Run], out: Path, *, show_text: bool) -> Path:
    """Does what `report` does, for runs that are already open."""
    shown = show_runs(runs)
    summaries = [summarize(run) for run in shown]
    compared = contrasts(shown)
    misses = {run.name: worst_misses(run, show_text=show_text) for run in shown}
    charts = charts_of(shown)
    if compared and (overview := side_by_side(compared[0].runs, compared[0].family)):
        charts.insert(0, overview)

    claim_folder(out, [MODEL_CARD], REPORT_FOLDERS)
    figures = [(chart, b64encode(_write_chart(chart, out)).decode(), columns_of(chart)) for chart in charts]
    write_sheet(out / TABLES / "cells.csv", cell_rows(shown))
    if compared:
        write_sheet(out / TABLES / "differences.csv", difference_rows(compared))
    (out / MODEL_CARD).write_text("\n\n".join(summary.as_markdown() for summary in summaries) + "\n", encoding="utf-8")
    return write_page(
        out,
        _TEMPLATE,
        summaries=summaries,
        figures=figures,
        contrasts=[
            (contrast, comparison_tables({run.name: run.results for run in contrast.runs})) for contrast in compared
        ],
        runs=[(run, misses[run.name], _breakdowns(run)) for run in shown],
        show_text=show_text,
    )


def _write_chart(chart: Chart, out: Path) -> bytes:
    """Writes a chart's figures and numbers, and returns the SVG for the page to embed."""
    images = draw(chart)
    for file_type, image in images.items():
        (out / FIGURES / f"{chart.name}.{file_type}").write_bytes(image)
    write_sheet(out / TABLES / f"{chart.name}.csv", chart_rows(chart))
    return images["svg"]


def _breakdowns(run: ShownRun) -> dict[Family, list[TextTable]]:
    """Returns each family's tables: by length, and then by each other facet that varies."""
    tables: dict[Family, list[TextTable]] = {family: [] for family in families(run.results)}
    for family in tables:
        for facet in FACET_COLUMNS:
            if facet == "length" or len(run.cells(family, facet)) > 1:
                tables[family] += tables_by(run.results, family, facet, ranking=True)
    return tables
