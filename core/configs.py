"""Choosing configs by pattern."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from .errors import SafetyNIAHError, suggest

Globs = str | Sequence[str]  # a string may hold several, separated by commas


def split_names(names: str | Sequence[str]) -> list[str]:
    """Lists the names in an option that may be given many times, each time with commas between names."""
    parts = [names] if isinstance(names, str) else names
    return [name.strip() for part in parts for name in part.split(",")]


def select_configs(names: Sequence[str], patterns: Globs | None) -> list[str]:
    """Returns the names that match any of the globs, or all for None. Every glob has to match something."""
    if patterns is None:
        return list(names)
    globs = split_names(patterns)
    for glob in globs or [""]:
        if not any(fnmatchcase(name, glob) for name in names):
            raise SafetyNIAHError(f"No config matches '{glob}'; {suggest(glob, names)}")
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]
