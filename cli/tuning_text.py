"""Turns what `tune` returns into text for the terminal."""

from typing import TYPE_CHECKING

from ..reports.comparison import KEY_FIGURES_HEADER, key_figures
from ..reports.tables import TextTable, with_interval
from .terminal import format_table

if TYPE_CHECKING:
    from ..deploy.detector_file import DetectorFile


def format_detector(detector: "DetectorFile") -> str:
    """Shows how each method did and what it costs, and then how the chosen one did on held-out rows."""
    tried = TextTable(
        f"Within {detector.false_alarms:.2%} false alarms, on the rows that set the thresholds",
        ["Method", "Recall", "Recall on new sources", "False alarms", "Time per document", "Result"],
        [
            [
                name,
                with_interval(trial.recall),
                with_interval(trial.recall_on_new_sources) if trial.recall_on_new_sources else "",
                with_interval(trial.false_alarms),
                f"{trial.seconds * 1000:,.1f} ms",
                "chosen" if name == detector.method else trial.fault or "",
            ]
            for name, trial in detector.trials.items()
        ],
    )
    overall, *others = detector.held_out
    rows = [["alone", "", *key_figures(cell)] for cell in others if not cell.where]
    for cell in others:
        if length := cell.where.get("length"):
            rows.append([f"{length:,}", f"{detector.threshold_for(int(length)):.2f}", *key_figures(cell)])
    rows.append(["all lengths", "", *key_figures(overall)])
    held_out = TextTable(f"Held out, with {detector.method}", ["Words", "Threshold", *KEY_FIGURES_HEADER], rows)
    tables = [format_table(table.without_empty_columns()) for table in (tried, held_out)]
    return "\n\n".join([*tables, *detector.warnings])
