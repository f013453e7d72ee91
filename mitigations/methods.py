"""What `--method` names, and the guard that it makes of a plain one."""

import re
from typing import ClassVar

from ..core.errors import SafetyNIAHError
from ..core.files.stored import StoredFile
from ..scorers.guard import Guard, GuardInfo
from ..scorers.guards.heads import top_count
from .chunkers import by_content, windows
from .chunking import ChunkedGuard
from .routing import RoutedGuard, RoutingTable

PLAIN = "plain"
DEFAULT_TAU = 0.6
# The settings that each router chooses among, the mildest first.
ROUTERS = {"cahr-cd": ["cd:512", "cd:256", "cd:128", "cd:64"], "cahr-ahs": ["ahs:0.8", "ahs:0.6", "ahs:0.4"]}

_WHOLE = r"[1-9]\d{0,6}"
_FORMS = rf"plain|cahr-cd|cahr-ahs|cd:{_WHOLE}|chunks:{_WHOLE}(:{_WHOLE})?|ahs(:(0?\.\d*[1-9]\d*|1|1\.0)(:{_WHOLE})?)?"


class Fitted(StoredFile):
    """What a method learnt on `dev`. Once written it is frozen."""

    FILE_NAME: ClassVar[str] = "fitted.json"
    KIND: ClassVar[str] = "fitted method"
    MADE_BY: ClassVar[str] = "score"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: GuardInfo
    data: str  # the content hash of the release
    heads: list[tuple[int, int]] | None = None  # every head, the best first
    tables: dict[str, RoutingTable] = {}  # by router


def check_method(method: str) -> str:
    if not re.fullmatch(_FORMS, name := method.strip().lower()):
        raise SafetyNIAHError(
            f"There is no method '{method}'; use plain, cd:WORDS, chunks:WORDS[:OVERLAP], ahs[:TAU[:HEADS]] with tau "
            "above 0 and at most 1, cahr-cd or cahr-ahs."
        )
    return name


def needs_heads(method: str) -> bool:
    return "ahs" in method


def apply_method(guard: Guard, method: str, fitted: Fitted | None = None) -> Guard:
    kind, *numbers = method.split(":")
    if kind == PLAIN:
        return guard
    if kind in ("cd", "chunks"):
        size, *overlap = map(int, numbers)
        return ChunkedGuard(
            guard, lambda text: windows(text, size) if kind == "cd" else by_content(text, size, *overlap)
        )
    assert fitted
    if kind in ROUTERS:
        settings = {setting for by_length in fitted.tables[kind].values() for setting in by_length.values()}
        return RoutedGuard(guard, fitted.tables[kind], {name: apply_method(guard, name, fitted) for name in settings})
    from .sharpening import SharpenedGuard  # it imports torch, which chunking on a server does without

    assert fitted.heads
    count = int(numbers[1]) if numbers[1:] else top_count(len(fitted.heads))
    if count > len(fitted.heads):
        raise SafetyNIAHError(f"{guard.info.name} has only {len(fitted.heads)} heads; sharpen at most that many.")
    return SharpenedGuard(guard, fitted.heads[:count], float(numbers[0]) if numbers else DEFAULT_TAU)
