"""Writes the report on finished runs: a page, with its figures and tables beside it."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.families import Family
from ..core.files.escaping import write_sheet
from ..core.files.stored import Paths, listed
from ..scorers.runs.finished import Run, open_runs
from .charts import Chart, charts_of
from .comparison import comparison_tables
from .differences import contrasts
from .drawing import columns_of, draw, draw_narrow
from .misses import worst_misses
from .omissions import sift
from .overview import overview_tables
from .pages import FIGURES, REPORT_FOLDERS, TABLES, claim_folder, write_page
from .sheets import cell_rows, chart_rows, difference_rows
from .shown_run import FACETS, ShownRun, show_runs
from .summary import summarize
from .tables import TextTable, families, main_facet, tables_by

MODEL_CARD = "model-card.md"

_TEMPLATE = Path(__file__).with_name("report.html.jinja")


class _PageFigure(NamedTuple):
    """A chart with its SVG images, in base64 for the page to embed."""

    chart: Chart
    svg: str
    narrow_svg: str | None  # for a phone; None if the chart has one column anyway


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
    charts, omissions = sift(charts_of(shown))

    claim_folder(out, [MODEL_CARD], REPORT_FOLDERS)
    figures = [_write_chart(chart, out) for chart in charts]
    write_sheet(out / TABLES / "cells.csv", cell_rows(shown))
    if compared:
        write_sheet(out / TABLES / "differences.csv", difference_rows(compared))
    (out / MODEL_CARD).write_text("\n\n".join(summary.as_markdown() for summary in summaries) + "\n", encoding="utf-8")
    return write_page(
        out,
        _TEMPLATE,
        summaries=summaries,
        overview=overview_tables(shown),
        figures=figures,
        omissions=omissions,
        contrasts=[
            (contrast, comparison_tables({run.name: run.results for run in contrast.runs})) for contrast in compared
        ],
        runs=[(run, misses[run.name], _breakdowns(run)) for run in shown],
        show_text=show_text,
    )


def _write_chart(chart: Chart, out: Path) -> _PageFigure:
    """Writes a chart's figures and numbers, and returns it as the page shows it."""
    images = draw(chart)
    for file_type, image in images.items():
        (out / FIGURES / f"{chart.name}.{file_type}").write_bytes(image)
    write_sheet(out / TABLES / f"{chart.name}.csv", chart_rows(chart))
    narrow_svg = b64encode(draw_narrow(chart)).decode() if columns_of(chart) > 1 else None
    return _PageFigure(chart, b64encode(images["svg"]).decode(), narrow_svg)


def _breakdowns(run: ShownRun) -> dict[Family, list[TextTable]]:
    """Returns each family's tables: by its main facet, and then by each other facet that varies."""
    tables: dict[Family, list[TextTable]] = {family: [] for family in families(run.results)}
    for family in tables:
        varying = [facet for facet in FACETS if len(run.cells(family, facet)) > 1]
        for facet in dict.fromkeys([main_facet(family), *varying]):
            tables[family] += tables_by(run.results, family, facet, ranking=True)
    return tables
