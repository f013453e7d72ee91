"""The lexical terms of a text, for comparing texts with each other."""

import re

from .words import CJK_LETTERS

_TERM = re.compile(f"[{CJK_LETTERS}]|[^\\W_{CJK_LETTERS}]+")


def terms(text: str) -> list[str]:
    """Lower-case runs of letters and digits, and single CJK characters."""
    return _TERM.findall(text.casefold())
