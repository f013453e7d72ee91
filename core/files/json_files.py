"""Reading JSON within the limits, and without taking one of two values for a key."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ..errors import InputError, first_line
from ..limits import MAX_DEPTH, MAX_JSON_BYTES, too_deep, too_large
from .text_files import open_text

_SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte-order marks
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_json(path: Path) -> Any:
    """Reads a file that holds exactly one JSON value."""
    with open_text(path, limit=MAX_JSON_BYTES) as file:
        values = list(json_values(file, path))
    if len(values) != 1:
        raise InputError(path, f"holds {len(values)} JSON values, not one", "copy it again.")
    return values[0]


def json_values(file: IO[str], path: Path) -> Iterator[Any]:
    """Yields every top-level value. It goes line by line for as long as each line is whole, as in JSON Lines."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_JSON_BYTES), ""), 1):
        try:
            try:
                values = parse_values(line, path)
            except json.JSONDecodeError as error:
                if error.pos < len(line.rstrip()):  # it is wrong, and not merely unfinished
                    raise
                values = parse_values(line + file.read(MAX_JSON_BYTES), path)
        except ValueError as error:
            reason = f"line {number}: {first_line(error)}"
            if isinstance(error, json.JSONDecodeError):
                reason = f"line {number + error.lineno - 1}, column {error.colno}: {error.msg}"
            raise InputError(path, f"is not valid JSON ({reason})", "correct it there.") from error
        except RecursionError:
            raise too_deep(path) from None
        yield from values


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated[:60]!r} is given twice")
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)


def parse_values(text: str, path: Path | str) -> list[Any]:
    """Parses all the values in a text, which may follow one another with only space between them."""
    if len(text) >= MAX_JSON_BYTES:
        raise too_large(f"A JSON value in {path}", MAX_JSON_BYTES, "bytes", "put each row on a line of its own.")
    values, place = [], 0
    while (space := _SPACE.match(text, place)) and space.end() < len(text):
        value, place = _DECODER.raw_decode(text, space.end())
        values.append(value)
    if _is_too_deep(values):
        raise too_deep(path)
    if _SURROGATE.search(text):
        json.dumps(values, ensure_ascii=False).encode()  # JSON can spell half an emoji, which is no text
    return values


def _is_too_deep(values: list[Any]) -> bool:
    """Says whether lists and objects are nested more than `MAX_DEPTH` deep. It goes down a level at a time."""
    containers = [value for value in values if isinstance(value, list | dict)]
    for _ in range(MAX_DEPTH):
        containers = [
            item
            for container in containers
            for item in (container.values() if isinstance(container, dict) else container)
            if isinstance(item, list | dict)
        ]
        if not containers:
            return False
    return True
