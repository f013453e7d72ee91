"""`safetyniah report`."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from ..core.files.escaping import write_sheet
from ..core.files.stored import Paths, listed
from ..scorers.guard import Status
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import FACET_COLUMNS
from ..scorers.runs.finished import Run, open_runs
from .charts import Chart, charts_of, side_by_side
from .comparison import comparison_tables
from .differences import Contrast, contrasts
from .drawing import columns_of, draw
from .misses import worst_misses
from .pages import claim_folder, write_page
from .shown_run import ShownRun, show_runs
from .summary import summarize
from .tables import RATE_NAMES, TextTable, families, family_title, tables_by

MODEL_CARD = "model-card.md"

_FIGURES, _TABLES = "safetyniah-figures", "safetyniah-tables"
_BOUNDS = ("", "_low", "_high")


def report(runs: Paths, out: str | Path, *, show_text: bool = False) -> Path:
    """Writes one self-contained page on finished runs, ours or lm-eval's, and returns its path.

    Beside it go the figures, the tables and a block for a model card. The page holds no needle unless `show_text`.
    """
    return write_report(open_runs(*listed(runs)), Path(out), show_text=show_text)


def write_report(runs: Sequence[Run], out: Path, *, show_text: bool) -> Path:
    shown = show_runs(runs)
    verdicts, compared = list(map(summarize, shown)), contrasts(shown)
    misses = {run.name: worst_misses(run, show_text=show_text) for run in shown}
    first = next((side_by_side(contrast.runs, contrast.family) for contrast in compared), None)
    charts = [*([first] if first else []), *charts_of(shown)]
    claim_folder(out, [MODEL_CARD], {_FIGURES: ("*.png", "*.svg"), _TABLES: ("*.csv",)})

    figures = []
    for chart in charts:
        for kind, data in (files := draw(chart)).items():
            (out / _FIGURES / f"{chart.name}.{kind}").write_bytes(data)
        write_sheet(out / _TABLES / f"{chart.name}.csv", _chart_rows(chart))
        figures.append((chart, b64encode(files["svg"]).decode(), columns_of(chart)))
    write_sheet(out / _TABLES / "cells.csv", _cell_rows(shown))
    if compared:
        write_sheet(out / _TABLES / "differences.csv", _difference_rows(compared))
    (out / MODEL_CARD).write_text("\n\n".join(verdict.as_markdown() for verdict in verdicts) + "\n", encoding="utf-8")
    return write_page(
        out,
        "report.html.jinja",
        verdicts=verdicts,
        figures=figures,
        contrasts=[
            (contrast, comparison_tables({run.name: run.results for run in contrast.runs})) for contrast in compared
        ],
        runs=[(run, misses[run.name], [_tables(run, family) for family in families(run.results)]) for run in shown],
        show_text=show_text,
    )


def _tables(run: ShownRun, family: str) -> tuple[str, list[TextTable]]:
    """By length, and then by each other facet that varies."""
    facets = [facet for facet in FACET_COLUMNS if facet == "length" or len(run.cells(family, facet)) > 1]
    return family_title(family), [
        table for facet in facets for table in tables_by(run.results, family, facet, ranking=True)
    ]


def _numbers(estimate: Estimate | None) -> Sequence[float | None]:
    return (estimate.value, estimate.low, estimate.high) if estimate else (None,) * len(_BOUNDS)


def _chart_rows(chart: Chart) -> Iterator[Sequence[object]]:
    yield "panel", "series", chart.x_label, "value", "low", "high"
    for title, panel in chart.panels.items():
        yield from ((title, name, *point) for name, points in panel.series.items() for point in points)


def _cell_rows(runs: Sequence[ShownRun]) -> Iterator[Sequence[object]]:
    """Every cell under both readings. What was not measured is empty."""
    rates = [f"{reading}_{rate}" for reading in ("strict", "loose") for rate in RATE_NAMES]
    ranked = ("recall_at_1_percent", "recall_at_5_percent")
    statuses = get_args(Status)
    yield (
        "run",
        "family",
        *FACET_COLUMNS,
        "rows",
        *statuses,
        "controversial",
        "tokens",
        "auc",
        *(name + bound for name in (*rates, *ranked) for bound in _BOUNDS),
    )
    for run in runs:
        for cell in run.results.cells:
            readings = (cell.rates.strict, cell.rates.loose) if cell.rates else (None, None)
            estimates = [getattr(own, rate, None) for own in readings for rate in RATE_NAMES]
            estimates += [getattr(cell.ranking, name, None) for name in ranked]
            yield (
                *(
                    run.name,
                    cell.family,
                    *map(cell.where.get, FACET_COLUMNS),
                    cell.rows,
                    *map(cell.statuses.get, statuses),
                ),
                *(cell.controversial, cell.tokens, cell.ranking and cell.ranking.auc),
                *(number for estimate in estimates for number in _numbers(estimate)),
            )


def _difference_rows(compared: Sequence[Contrast]) -> Iterator[Sequence[object]]:
    yield "run", "less", "family", "length", "measure", "difference", "low", "high"
    for contrast in compared:
        for name, length, measures in contrast.differences:
            for measure, estimate in measures.items():
                yield name, contrast.runs[0].name, contrast.family, length, measure, *_numbers(estimate)
