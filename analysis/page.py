"""Writes the page of an analysis: its conclusion, and then each finding with its figure and its numbers."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..core.families import family_of
from ..reports.pages import write_page
from ..reports.tables import TextTable
from .findings import findings_of, recall_of
from .records import Records, Tables

TITLE = "SafetyNIAH analysis"

_TEMPLATE = Path(__file__).with_name("analysis.html.jinja")
# The tables that stand under each figure, each with its caption.
_TABLES = {
    "margins": {"margins": "The quartiles and the median are of the margin."},
    "attention": {
        "attention": "Mean shares of attention.",
        "correlations": "Partial correlations, controlling for the logarithm of length.",
    },
    "interventions": {"interventions": "Each intervention is followed by its control."},
    "heads": {
        "concentration": "The share of attention on the needle that the top heads give, and likeness to the guard.",
        "stability": "The same by length, and likeness to the shortest.",
    },
}
_HEADINGS = {
    "length": "Words",
    "family": "Set",
    "top_1": "Top head",
    "top_5_percent": "Top 5%",
    "top_10_percent": "Top 10%",
    "top_shared": "Top heads shared",
    "spearman": "Rank correlation",
    "r": "r",
    "p": "p",
}
_SHARES = ("needle", "haystack", "template", "needle_in_base", "top_1", "top_5_percent", "top_10_percent", "top_shared")
_FORMATS: dict[str, Callable[[Any], str]] = {
    "family": lambda name: family_of(name).short_title,
    "length": "{:,}".format,
    **dict.fromkeys(_SHARES, "{:.1%}".format),
}


def write_analysis_page(out: Path, tables: Tables, facts: Mapping[str, str], notice: str | None) -> Path:
    """Writes the page beside the figures, which it embeds, and returns its path. `facts` say what was analysed."""
    return write_page(
        out,
        _TEMPLATE,
        title=TITLE,
        facts=facts,
        notice=notice,
        findings=findings_of(tables),
        images={figure: b64encode((out / f"{figure}.png").read_bytes()).decode() for figure in _TABLES},
        tables={
            figure: [_text_table(caption, tables[name]) for name, caption in captions.items()]
            for figure, captions in _TABLES.items()
        },
    )


def _text_table(caption: str, records: Records) -> TextTable:
    """Words a table's headings and values. A recall's bounds go into brackets behind it."""
    columns = [column for column in records[0] if column not in ("low", "high")]
    header = [_HEADINGS.get(column, column.replace("_", " ").capitalize()) for column in columns]
    rows = [
        [recall_of(record) if column == "recall" else _field(column, record[column]) for column in columns]
        for record in records
    ]
    return TextTable(caption, header, rows)


def _field(column: str, value: object) -> str:
    if value is None:
        return ""
    if column in _FORMATS:
        return _FORMATS[column](value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)
