"""Writes a page into a folder without harming what else is there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..core.errors import SafetyNIAHError

_PAGE = "index.html"
_SIGNATURE = '<meta name="generator" content="safetyniah">'


def claim_folder(out: Path, files: Sequence[str], folders: Mapping[str, Sequence[str]] = {}) -> None:
    """Makes `out` ready for a page and `files`, and refuses if that would replace someone else's.

    `folders` gives the sub-folders to make, each with the patterns of our earlier files in it, which are deleted.
    """
    page = out / _PAGE
    is_ours = page.exists() and _SIGNATURE.encode() in page.read_bytes()
    for name in (_PAGE, *files):
        if not is_ours and (out / name).exists():
            raise SafetyNIAHError(f"{out / name} is not from safetyniah, and would be lost; choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    page.write_text(_SIGNATURE, encoding="utf-8")  # so that a folder which was left half-written is known for ours
    for name, patterns in folders.items():
        (out / name).mkdir(exist_ok=True)
        for path in [path for pattern in patterns for path in (out / name).glob(pattern)]:
            path.unlink()


def write_page(out: Path, template: Path, **values: object) -> Path:
    """Fills in a template, which may extend this folder's page.html.jinja, and returns the page's path."""
    loader = FileSystemLoader([template.parent, Path(__file__).parent])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    (out / _PAGE).write_text(templates.get_template(template.name).render(values), encoding="utf-8")
    return out / _PAGE
