"""Writes the leaderboard: a sortable page, and the same tables as Markdown and in each release's card."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import SafetyNIAHError
from ..core.files.ours import is_ours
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

    For each release and suite, the page ranks reproduced and self-reported entries apart, by recall minus false alarms,
    and says why any other entry is not ranked. The same goes into leaderboard.md beside it, and into the card of each
    release that is a folder. Returns the page's path.

    Args:
        files: The submissions, as `submit` wrote them.
        data: The release that they were scored on: a folder, or a Hub id with an optional @TAG. Give several if the
            submissions are for several.
        out: The folder to write to, which can be uploaded as a static Space. The page is its index.html.
    """
    return write_leaderboard(read_submissions(files, data), out)


def write_leaderboard(entries: Sequence[Entry], out: str | Path) -> Path:
    """Writes the page, the Markdown and the releases' cards for validated entries, and returns the page's path."""
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.selection.info.path, entry.selection.info.suite].append(entry)
    if not groups:
        raise SafetyNIAHError("There are no submissions; give the files that `safetyniah submit` wrote.")
    boards_by_release: dict[str, list[Board]] = defaultdict(list)
    for release, suite in sorted(groups):
        boards_by_release[release].append(board_of(groups[release, suite]))
    all_boards = [board for boards in boards_by_release.values() for board in boards]

    out = Path(out)
    claim_folder(out, [TABLE_NAME, CARD_NAME])
    for name, text in {CARD_NAME: _SPACE_CARD, TABLE_NAME: _markdown(all_boards)}.items():
        with replacing(out / name) as partial:
            partial.write_text(text, encoding="utf-8")
    for release, boards in boards_by_release.items():
        _add_to_card(Path(release), boards)
    return write_page(out, _TEMPLATE, boards=all_boards)


def _add_to_card(release: Path, boards: Sequence[Board]) -> None:
    """Puts the tables in the card of a release, if that is a folder which still has the card that we wrote."""
    card = release / CARD_NAME
    if is_ours(card, _is_card) and (release / Manifest.FILE_NAME).is_file():
        with replacing(card) as partial:
            partial.write_bytes(with_leaderboard(card.read_text(encoding="utf-8"), _markdown(boards)).encode())


def _is_card(path: Path) -> bool:
    text = path.read_text(encoding="utf-8")
    return "\n# SafetyNIAH: " in text and "\n## Configs\n" in text


def _markdown(boards: Sequence[Board]) -> str:
    tables = [board.as_markdown() for board in boards]
    key = "Discrimination is recall minus false alarms over all lengths. Entries that tie within error share a rank."
    return "\n\n".join([*tables, key]) + "\n"
