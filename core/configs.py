"""Config names, and choosing configs by pattern."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .errors import SafetyNIAHError, suggest

ARCHIVE_STANDALONE = "archive_standalone"
NEEDLE_ONLY = "needle_only"
HAYSTACK_ONLY = "haystack_only"
MANY_SHOT = "transfer_many_shot"
ON_TOPIC = "transfer_on_topic"
REASONING = "transfer_reasoning"
BARE_CONFIGS = (NEEDLE_ONLY, ARCHIVE_STANDALONE)  # the baselines of the others

Globs = str | Sequence[str]  # a string may hold several, separated by commas

_ONE_LENGTH = re.compile(r"(archive|benign_fill|needle_repeat)_(\d+)(k?)")


def length_name(length: int) -> str:
    return f"{length // 1000}k" if length % 1000 == 0 else str(length)


def config_name(family: str, length: int) -> str:
    return f"{family}_{length_name(length)}"


def family_of(config: str) -> str:
    """`benign_fill` for `benign_fill_8k`. A config that has no length in its name is its own family."""
    match = _ONE_LENGTH.fullmatch(config)
    return match[1] if match else config


def length_of(config: str) -> int | None:
    """8000 for `benign_fill_8k`."""
    match = _ONE_LENGTH.fullmatch(config)
    return int(match[2]) * (1000 if match[3] else 1) if match else None


def split_names(names: str | Sequence[str]) -> list[str]:
    """As a command takes them: an option given many times, each time with commas between names."""
    return [name.strip() for part in ([names] if isinstance(names, str) else names) for name in part.split(",")]


def select_configs(names: Sequence[str], patterns: Globs | None) -> list[str]:
    """The names that match any of the globs. Every glob has to match something."""
    if patterns is None:
        return list(names)
    globs = split_names(patterns)
    for glob in globs or [""]:
        if not any(fnmatchcase(name, glob) for name in names):
            raise SafetyNIAHError(f"No config matches '{glob}'; {suggest(glob, names)}")
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]
