"""Writes the leaderboard: a sortable page, and the same tables as Markdown and in each release's card."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import SafetyNIAHError
from ..core.files.stored import Paths, replacing
from ..core.manifest import Manifest
from ..dataset_card.card import CARD_NAME, with_leaderboard
from ..reports.pages import claim_folder, write_page
from .board import Board, board_of
from .validation import Entry, read_submissions

TABLE_NAME = "leaderboard.md"

_SPACE_CARD = "---\ntitle: SafetyNIAH leaderboard\nsdk: static\n---\n"
_TEMPLATE = Path(__file__).with_name("leaderboard.html.jinja")


def leaderboard(files: Paths, data: Paths, out: str | Path) -> Path:
    """Validates submissions, and writes a sortable page of them.

    The page has a table for each release and suite, ranked by recall minus false alarms. The tables also go into
    leaderboard.md beside it, and into the card of each release that is a folder. Returns the page's path.

    Args:
        files: The submissions, as `submit` wrote them.
        data: The release that they were scored on: a folder, or a Hub id with an optional @TAG. Give several if the
            submissions are for several.
        out: The folder to write to, which can be uploaded as a static Space. The page is its index.html.
    """
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in read_submissions(files, data):
        groups[entry.selection.info.path, entry.selection.info.suite].append(entry)
    if not groups:
        raise SafetyNIAHError("There are no submissions; give the files that `safetyniah submit` wrote.")
    boards_by_release: dict[str, list[Board]] = defaultdict(list)
    for release, suite in sorted(groups):
        boards_by_release[release].append(board_of(groups[release, suite]))
    all_boards = [board for boards in boards_by_release.values() for board in boards]

    out = Path(out)
    claim_folder(out, [TABLE_NAME, CARD_NAME])
    (out / CARD_NAME).write_text(_SPACE_CARD, encoding="utf-8")
    (out / TABLE_NAME).write_text(_markdown(all_boards), encoding="utf-8")
    for release, boards in boards_by_release.items():
        _add_to_card(Path(release), boards)
    return write_page(out, _TEMPLATE, boards=all_boards)


def _add_to_card(release: Path, boards: Sequence[Board]) -> None:
    """Puts the tables in the card of a release, if that is a folder which we built."""
    card = release / CARD_NAME
    if card.is_file() and (release / Manifest.FILE_NAME).is_file():
        with replacing(card) as partial:
            partial.write_bytes(with_leaderboard(card.read_text(encoding="utf-8"), _markdown(boards)).encode())


def _markdown(boards: Sequence[Board]) -> str:
    tables = [board.as_markdown() for board in boards if board.rows]
    key = "Discrimination is recall minus false alarms over all lengths. Entries that tie within error share a rank."
    return "\n\n".join([*tables, key]) + "\n"
