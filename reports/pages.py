"""Writes a page into a folder without harming what else is there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.files.ours import Sign, begins_with, is_drawn, is_ours, require_ours
from ..core.files.stored import replacing

FIGURES, TABLES = "safetyniah-figures", "safetyniah-tables"
REPORT_FOLDERS = {FIGURES: ("*.png", "*.svg"), TABLES: ("*.csv",)}

PAGE = "index.html"
_SIGNATURE = '<meta name="generator" content="safetyniah">'  # all that the page holds until it is written

_SIGNS: dict[str, Sign] = {
    "model-card.md": begins_with("### SafetyNIAH: "),
    "leaderboard.md": lambda path: b"Discrimination is recall minus false alarms" in path.read_bytes()[-1000:],
    "README.md": begins_with(r"---\s+title: SafetyNIAH leaderboard\s+sdk: static\s+---\s*\Z"),
}
_is_table = begins_with('\ufeff"(panel","series|run","family|run","less)",')
_is_unwritten_page = begins_with(rf"{_SIGNATURE}\Z")


def is_page(title: str) -> Sign:
    """Returns the sign of our page with this title."""
    return begins_with(rf"{_SIGNATURE}\Z|.*{_SIGNATURE}.*<title>{title}")


def check_folder(
    out: Path, files: Sequence[str] | Mapping[str, Sign], folders: Mapping[str, Sequence[str]] = {}
) -> list[Path]:
    """Refuses a folder in which `claim_folder` would replace what is not ours. Returns the files that it deletes."""
    signs = dict(files) if isinstance(files, Mapping) else {name: _SIGNS[name] for name in files}
    # A report and a leaderboard do not replace each other. Only a report has a block for a model card beside it.
    signs[PAGE] = is_page("SafetyNIAH report" if "model-card.md" in signs else "SafetyNIAH leaderboard")
    earlier = [path for name, patterns in folders.items() for glob in patterns for path in (out / name).glob(glob)]
    tables = {path.stem for path in earlier if is_ours(path, _is_table)}

    def is_figure(path: Path) -> bool:
        """Says whether a figure is of one of our tables, or was drawn just before a kill kept its table from us."""
        return is_drawn(path) and (path.stem in tables or is_ours(out / PAGE, _is_unwritten_page))

    signs |= {str(path.relative_to(out)): _is_table if path.suffix == ".csv" else is_figure for path in earlier}
    # No name in a sub-folder is free if the sub-folder is a file.
    require_ours(out, signs | {f"{name}/{globs[0]}": _is_table for name, globs in folders.items()})
    return earlier


def claim_folder(
    out: Path, files: Sequence[str] | Mapping[str, Sign], folders: Mapping[str, Sequence[str]] = {}
) -> None:
    """Makes `out` ready for a page and `files`, and refuses if that would replace someone else's.

    `files` gives each name with its sign, or just names whose signs are listed above. `folders` gives the sub-folders
    to make, each with the patterns of our earlier figures and tables in it, which are deleted.
    """
    earlier = check_folder(out, files, folders)
    for folder in (out, *(out / name for name in folders)):
        folder.mkdir(parents=True, exist_ok=True)
    _replace_page(out, _SIGNATURE)
    for path in earlier:
        path.unlink()


def write_page(out: Path, template: Path, **values: object) -> Path:
    """Fills in a template, which may extend this folder's page.html.jinja, and returns the page's path."""
    loader = FileSystemLoader([template.parent, Path(__file__).parent])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    _replace_page(out, templates.get_template(template.name).render(values))
    return out / PAGE


def _replace_page(out: Path, text: str) -> None:
    with replacing(out / PAGE) as partial:
        partial.write_text(text, encoding="utf-8")
