"""Turns what `analyze` and `ablate` return into text for the terminal."""

from textwrap import fill
from typing import TYPE_CHECKING

from ..analysis.analyze import Analysis, facts_of
from ..analysis.findings import findings_of
from ..core.families import length_name
from ..reports.tables import TextTable
from .terminal import format_comparisons, format_table

if TYPE_CHECKING:
    from ..mitigations.ablation import Ablation

_LINE_WIDTH = 110


def format_analysis(analysis: Analysis) -> str:
    """States an analysis's conclusion, and the evidence for it."""
    facts, findings = facts_of(analysis), findings_of(analysis.tables)
    evidence = [
        fill(finding, _LINE_WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False)
        for finding in findings.evidence.values()
    ]
    parts = [
        "\n".join(f"{heading}: {fact}" for heading, fact in facts.items()),
        fill(findings.conclusion, _LINE_WIDTH, break_on_hyphens=False),
        "\n".join(evidence),
        "Brackets hold 95% intervals.",
        analysis.data.notice,
    ]
    return "\n\n".join(filter(None, parts))


def format_ablation(ablation: "Ablation") -> str:
    """Shows the fitted router's choice for each side and length, and the run of each step beside the others."""
    rows = [[side, *by_length.values()] for side, by_length in ablation.table.items()]
    table = TextTable(
        "The setting chosen for each side and length in words, fitted on the dev split",
        ["Side", *map(length_name, ablation.table["prompt"])],
        rows,
    )
    agreement = (
        f"Fitted again without a fifth of the needles, {ablation.agreement:.0%} of these choices stay the same "
        "(five-fold agreement)."
    )
    return "\n\n".join([format_table(table), agreement, format_comparisons(ablation.steps)])
