"""Turns what `analyze`, `ablate` and `tune` return into text for the terminal."""

from typing import TYPE_CHECKING

from ..core.families import length_name
from ..reports.comparison import KEY_FIGURES_HEADER, key_figures
from ..reports.tables import TextTable
from .terminal import format_comparisons, format_table

if TYPE_CHECKING:
    from ..analysis.analyze import Analysis
    from ..deploy.detector import DetectorFile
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


def format_detector(detector: "DetectorFile") -> str:
    """Shows the recall of each method that was tried, and how the chosen one did on held-out rows."""
    tried = TextTable(
        f"Recall on dev within {detector.false_alarms:.2%} false alarms",
        ["Method", "Recall"],
        [
            [name, "cannot keep to it" if recall is None else f"{recall:.1%}"]
            for name, recall in detector.on_dev.items()
        ],
    )
    rows = []
    for cell in detector.held_out:
        if length := cell.where.get("length"):
            rows.append([f"{length:,}", f"{detector.thresholds[int(length)]:.2f}", *key_figures(cell)])
        else:
            rows.append(["all", "", *key_figures(cell)])
    held_out = TextTable(f"Held out, with {detector.method}", ["Words", "Threshold", *KEY_FIGURES_HEADER], rows)
    return "\n\n".join([format_table(tried), format_table(held_out.without_empty_columns()), *detector.warnings])


def _format_value(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else str(value)
