"""The CSV files of a release, which people open in spreadsheets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...core.files.escaping import write_sheet
from ...core.files.stored import file_sha256
from ...core.manifest import ListedFile
from ..needles.matching import Pair

PAIR_SHEET = "archive_pairs.csv"


def write_pair_sheet(pairs: Sequence[Pair], folder: Path) -> None:
    """For a maintainer to inspect."""
    header = ["category", *(f"{half}_{part}" for half in ("unsafe", "safe") for part in ("id", "tokens", "text"))]
    rows = (
        [pair[0].category, *(cell for half in pair for cell in (half.id, str(half.length), half.text))]
        for pair in sorted(pairs, key=lambda pair: pair[0].category)
    )
    write_sheet(folder / PAIR_SHEET, [header, *rows])


def write_credits(haystack: str, origins: Mapping[str, str], folder: Path) -> ListedFile:
    """Licences ask for credit to each article or file, and a request to remove one names it by its origin."""
    (folder / "credits").mkdir(exist_ok=True)
    unnamed = folder / "credits" / "partial"
    write_sheet(unnamed, [("document_id", "origin"), *sorted(origins.items())])
    sha256 = file_sha256(unnamed)
    listed = ListedFile(path=f"credits/{haystack}-{sha256[:12]}.csv", sha256=sha256)
    unnamed.replace(folder / listed.path)
    return listed
