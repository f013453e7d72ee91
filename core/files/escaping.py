"""Keeping users' text as text in Markdown and in spreadsheets."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def markdown_text(value: object) -> str:
    """Writes a value on one line, with everything escaped that Markdown would take for markup."""
    one_line = " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|&#!~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Writes a Markdown table, with every cell escaped."""
    first, *others = (f"| {' | '.join(map(markdown_text, row))} |" for row in (header, *rows))
    return "\n".join([first, "|" + "---|" * len(header), *others])


def write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Writes a CSV file that a spreadsheet opens as plain text and numbers."""
    # The byte-order mark makes Excel read UTF-8. Quoting every cell stops a semicolon from starting a new one.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """Puts a quote before a cell that starts like a formula, which a spreadsheet would otherwise run."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
