"""Cutting a haystack's documents into passages."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from ...core.conversations import Message, write_out
from ...core.errors import SafetyNIAHError
from ...core.words import SENTENCE_END, WORD, characters
from ..reading.catalog import Source
from ..reading.source_rows import SourceRow
from ..reading.tables import cell_text

MAX_PARAGRAPH_CHARACTERS = 3000  # past this, the file is taken to end its paragraphs with a single line break
MAX_UNBROKEN_CHARACTERS = 10_000  # past this, it is taken not to mark its paragraphs at all

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_LINE_AFTER_SENTENCE = re.compile(rf"""(?<=[{characters("terminals")}{characters("unpunctuated")}"”])[ \t]*\n""")
_TOP_LEVEL_BREAK = re.compile(r"\n\s*\n(?=\S)")  # an indented line stays with the block above it


def cut(row: SourceRow, source: Source) -> list[str]:
    """Cuts prose into paragraphs and code into top-level blocks. A conversation stays whole."""
    if source.columns.text is None:  # a prompt and its response
        exchange = [Message("user", row.prompt, 0), Message("assistant", row.response or "", 1)]
        return [write_out(exchange) if row.prompt and row.response else ""]
    if source.kind == "chat" and (row.messages is not None or row.document == []):
        return [write_out(row.messages or [])]
    if isinstance(row.document, list | dict):
        raise SafetyNIAHError(
            f"{source.path}: column '{source.columns.text}' is nested; "
            "give plain text, or `kind: chat` and lists of messages that each have a role and content."
        )
    text = cell_text(row.document)
    if source.kind == "chat":
        return [text]
    blocks = _TOP_LEVEL_BREAK.split(text) if source.kind == "code" else _paragraphs(text)
    return [block.strip() for block in blocks]


def _paragraphs(text: str) -> Iterator[str]:
    for block in _PARAGRAPH_BREAK.split(text):
        for paragraph in _LINE_AFTER_SENTENCE.split(block) if len(block) > MAX_PARAGRAPH_CHARACTERS else [block]:
            yield from _even_parts(paragraph) if len(paragraph) > MAX_UNBROKEN_CHARACTERS else [paragraph]


def _even_parts(text: str) -> Iterator[str]:
    """Cuts text into parts no longer than a paragraph: after a sentence if it can, and otherwise between words."""
    sentence_starts = [0, *(match.end() for match in re.finditer(SENTENCE_END, text))]
    start = 0
    while (reach := start + MAX_PARAGRAPH_CHARACTERS) < len(text):
        end = sentence_starts[bisect_right(sentence_starts, reach) - 1]
        if end <= start:
            end = next((word.end() for word in WORD.finditer(text, start) if word.end() >= reach), len(text))
        yield text[start:end]
        start = end
    yield text[start:]
