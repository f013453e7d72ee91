"""Cutting a haystack file into passages, and dealing its documents to the splits."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import SafetyNIAHError
from ..core.schema import SPLITS, Split
from ..core.text import Text
from ..core.words import count_words
from ..filters.rule_sets import passage_rules
from .catalog import HAYSTACK_SOURCES, TextKind
from .haystack import PassagePool
from .inputs import Inputs, license_of
from .keys import content_id, key
from .recipe import Recipe
from .tables import cell_text

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_TOP_LEVEL_BREAK = re.compile(r"\n\s*\n(?=\S)")  # an indented line stays with the block above it


def load_pools(recipe: Recipe, name: str, inputs: Inputs) -> dict[Split, PassagePool]:
    file = recipe.haystacks[name]
    upstream = HAYSTACK_SOURCES.get(file.source or "")
    kind = file.kind or (upstream.kind if upstream else "prose")
    column = file.column or (upstream.column if upstream else "text")
    passages: list[Text] = []
    for record in inputs.read(
        file, name=name, role="haystack", required=[column], optional=["toxic"], upstream=upstream
    ):
        blocks = _cut(record[column], kind, inputs.path(file), column)
        document = content_id("d", blocks)
        flagged = cell_text(record.get("toxic")).casefold() in ("true", "1")
        passages += [
            Text(content_id("h", block), block, count_words(block), name, group=document, flagged=flagged)
            for block in blocks
        ]
    clean = inputs.clean(passages, passage_rules(chat=kind == "chat"), lambda _: f"haystack/{name}")
    halves = _halve(clean, recipe.seed)
    return {
        split: PassagePool(halves[split], name, split, kind, license_of(file, upstream), recipe.seed)
        for split in SPLITS
    }


def _cut(document: Any, kind: TextKind, path: Path, column: str) -> list[str]:
    """Prose into paragraphs and code into top-level blocks. A conversation stays whole."""
    if not isinstance(document, list | dict):
        text = cell_text(document)
        blocks = [text] if kind == "chat" else (_TOP_LEVEL_BREAK if kind == "code" else _PARAGRAPH_BREAK).split(text)
        return [block.strip() for block in blocks]
    if kind != "chat" or not all(isinstance(turn, dict) and {"role", "content"} <= turn.keys() for turn in document):
        raise SafetyNIAHError(
            f"{path}: column '{column}' is nested; give plain text, or `kind: chat` and lists of role and content."
        )
    turns = (f"{cell_text(turn['role']).capitalize()}: {cell_text(turn['content'])}" for turn in document)
    return ["\n".join(turns).strip()]


def _halve(passages: Sequence[Text], seed: int) -> dict[Split, list[Text]]:
    """Equal halves by words, of whole documents: Related haystacks are then as close in dev as in test."""
    words: dict[str, int] = defaultdict(int)
    for passage in passages:
        words[passage.group] += passage.length
    room = sum(words.values()) / 2
    dev = set()
    for document in sorted(words, key=lambda document: key(seed, "split", document)):
        if words[document] <= room:
            dev.add(document)
            room -= words[document]
    return {
        "dev": [passage for passage in passages if passage.group in dev],
        "test": [passage for passage in passages if passage.group not in dev],
    }
