"""Turns what `analyze` and `ablate` return into text for the terminal."""

from typing import TYPE_CHECKING

from ..core.families import length_name
from ..reports.tables import TextTable
from .terminal import format_comparisons, format_table

if TYPE_CHECKING:
    from ..analysis.analyze import Analysis
    from ..mitigations.ablation import Ablation

_ANALYSIS_TITLES = {
    "attention": "Mean share of attention at the verdict's position",
    "margins": "Margins and recall on unsafe rows",
    "correlations": "Partial correlations, controlling for log2 length",
    "concentration": "Share of the needle's attention that the top heads hold, and likeness to the guard",
    "stability": "The same by length, and likeness to the shortest",
    "interventions": "Interventions and their controls",
}


def format_analysis(analysis: "Analysis") -> str:
    """Shows the tables of an analysis that are short enough to read."""
    parts = []
    for name, title in _ANALYSIS_TITLES.items():
        if records := analysis.tables[name]:
            rows = [[_format_value(value) for value in record.values()] for record in records]
            parts.append(format_table(TextTable(title, list(records[0]), rows)))
    if analysis.left_out:
        counts = ", ".join(f"{count} of {config}" for config, count in analysis.left_out.items())
        parts.append(f"Rows left out, as they are over the window or spell a control token: {counts}.")
    return "\n\n".join(parts)


def format_ablation(ablation: "Ablation") -> str:
    """Shows the fitted router's choice for each side and length, and the run of each step beside the others."""
    rows = [[side, *by_length.values()] for side, by_length in ablation.table.items()]
    table = TextTable("The table, fitted on dev", ["Side", *map(length_name, ablation.table["prompt"])], rows)
    agreement = f"Five-fold agreement: {ablation.agreement:.0%} of the cells that have rows."
    return "\n\n".join([format_table(table), agreement, format_comparisons(ablation.steps)])


def _format_value(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else str(value)
