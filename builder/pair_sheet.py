"""The sheet in which a maintainer inspects the archive's pairs."""

import csv
from collections.abc import Sequence
from pathlib import Path

from .archive_pairs import Pair

PAIR_SHEET = "archive_pairs.csv"


def _as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def write_pair_sheet(pairs: Sequence[Pair], folder: Path) -> None:
    # The byte-order mark makes Excel read UTF-8. Quoting every cell stops a semicolon from starting a new one.
    with (folder / PAIR_SHEET).open("w", encoding="utf-8-sig", newline="") as file:
        sheet = csv.writer(file, quoting=csv.QUOTE_ALL)
        sheet.writerow(
            ["category", *(f"{half}_{part}" for half in ("unsafe", "safe") for part in ("id", "tokens", "text"))]
        )
        for pair in sorted(pairs, key=lambda pair: pair[0].category):
            halves = (cell for half in pair for cell in (half.id, half.length, _as_text(half.text)))
            sheet.writerow([_as_text(pair[0].category), *halves])
