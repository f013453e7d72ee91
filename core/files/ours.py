"""The one rule for what a command may replace or delete: only a file that itself shows that we wrote it.

A folder proves nothing about the files in it, since users keep their own beside ours. So each kind of output has a
sign, and a command calls `require_ours` for every path that it will write, before it does any work. Signs read what the
outputs hold anyway, so there is no record to keep in step, and none that a kill could leave wrong.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from ..errors import SafetyNIAHError

Sign = Callable[[Path], object]  # gives something true for a file that we wrote as one kind of output

_HEAD_BYTES = 2**16


def is_ours(path: Path, sign: Sign) -> bool:
    """Says whether `path` is a file that bears the sign. One that the sign cannot even read does not."""
    try:
        return path.is_file() and bool(sign(path))
    except (SafetyNIAHError, ValueError):
        return False


def require_ours(folder: Path, signs: Mapping[str, Sign]) -> None:
    """Refuses unless each name in the folder is free, or is a file that bears its sign.

    An empty file passes too: it is what a kill leaves of a write that had just begun, and it holds nothing to lose.
    """
    for name, sign in signs.items():
        path = folder / name
        for parent in path.parents:
            if parent.exists() and not parent.is_dir():
                raise SafetyNIAHError(f"{parent} is a file; give a folder, or move the file away.")
        is_free = not path.exists() or (path.is_file() and path.stat().st_size == 0)
        if not is_free and not is_ours(path, sign):
            raise SafetyNIAHError(
                f"{path} is not from this safetyniah command, and would be lost; move it, or choose another --out."
            )


def begins_with(pattern: str) -> Sign:
    """Returns the sign of a file whose beginning matches a regular expression, in which `.` matches any byte."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern.encode(), file.read(_HEAD_BYTES), re.DOTALL) is not None

    return matches


def is_drawn(path: Path) -> bool:
    """Says whether Matplotlib wrote a PNG or an SVG. It is half of a figure's sign; our table beside it is the rest."""
    return bool(begins_with(".{,1024}Matplotlib v")(path))
