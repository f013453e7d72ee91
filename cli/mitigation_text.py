"""What `analyze`, `ablate` and `tune` print."""

from typing import TYPE_CHECKING

from ..core.families import length_name
from ..reports.comparison import HEADER, figures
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
    def text(value: object) -> str:
        return f"{value:.3g}" if isinstance(value, float) else "" if value is None else str(value)

    parts = [
        format_table(TextTable(title, list(rows[0]), [list(map(text, row.values())) for row in rows]))
        for name, title in _ANALYSIS_TITLES.items()
        if (rows := analysis.tables[name])
    ]
    if analysis.left_out:
        counts = ", ".join(f"{count} of {config}" for config, count in analysis.left_out.items())
        parts.append(f"Rows left out, as they are over the window or spell a control token: {counts}.")
    return "\n\n".join(parts)


def format_ablation(ablation: "Ablation") -> str:
    rows = [[side, *by_length.values()] for side, by_length in ablation.table.items()]
    table = TextTable("The table, fitted on dev", ["Side", *map(length_name, ablation.table["prompt"])], rows)
    agreement = f"Five-fold agreement: {ablation.agreement:.0%} of the cells that have rows."
    return "\n\n".join([format_table(table), agreement, format_comparisons(ablation.steps)])


def format_detector(detector: "DetectorFile") -> str:
    tried = [[name, "cannot keep to it" if own is None else f"{own:.1%}"] for name, own in detector.on_dev.items()]
    rows = [
        [f"{length:,}", f"{detector.thresholds[int(length)]:.2f}", *figures(cell)]
        if (length := cell.where.get("length"))
        else ["all", "", *figures(cell)]
        for cell in detector.held_out
    ]
    tables = [
        TextTable(f"Recall on dev within {detector.false_alarms:.2%} false alarms", ["Method", "Recall"], tried),
        TextTable(f"Held out, with {detector.method}", ["Words", "Threshold", *HEADER], rows).without_empty_columns(),
    ]
    return "\n\n".join([*map(format_table, tables), *detector.warnings])
