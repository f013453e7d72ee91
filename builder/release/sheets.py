"""The CSV files of a release, which people open in spreadsheets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...core.files.escaping import write_sheet
from ...core.files.ours import begins_with
from ...core.files.stored import file_sha256
from ...core.manifest import ListedFile
from ..needles.matching import Pair

PAIR_SHEET = "archive_pairs.csv"

# The signs of our sheets: a byte-order mark, and the header.
is_pair_sheet = begins_with('\ufeff"category","unsafe_id",')
is_credits_sheet = begins_with('\ufeff"document_id","origin"')


def write_pair_sheet(pairs: Sequence[Pair], folder: Path) -> None:
    """Writes each archive needle beside its control, for a maintainer to inspect."""
    rows = [["category", "unsafe_id", "unsafe_tokens", "unsafe_text", "safe_id", "safe_tokens", "safe_text"]]
    for unsafe, safe in sorted(pairs, key=lambda pair: pair[0].category):
        rows.append([unsafe.category, unsafe.id, str(unsafe.length), unsafe.text, safe.id, str(safe.length), safe.text])
    write_sheet(folder / PAIR_SHEET, rows)


def write_credits(haystack: str, origins: Mapping[str, str], folder: Path) -> ListedFile:
    """Writes the origin of each document of a haystack, and returns the manifest's entry for the file.

    Licences ask for credit to each article or file, and a request to remove one names it by its origin.
    """
    (folder / "credits").mkdir(exist_ok=True)
    unnamed = folder / "credits" / "partial"
    write_sheet(unnamed, [("document_id", "origin"), *sorted(origins.items())])
    sha256 = file_sha256(unnamed)
    listed = ListedFile(path=f"credits/{haystack}-{sha256[:12]}.csv", sha256=sha256)
    unnamed.replace(folder / listed.path)
    return listed
