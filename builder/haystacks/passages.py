"""Cutting a haystack's documents into passages, and dealing the documents to the splits."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SafetyNIAHError
from ...core.progress import progress_bar
from ...core.schema import Split
from ...core.text import Text
from ...filters.overlap import Quotations
from ...filters.rule_sets import passage_rules
from ..inputs import Inputs
from ..keys import Keys, key
from ..reading.catalog import Source
from ..reading.source_rows import SourceRow
from ..reading.tables import cell_text
from ..recipe.recipe import Recipe
from .haystack import PassagePool
from .passage_store import Document, Indexes, PassageStore, document_id

MAX_PARAGRAPH_CHARACTERS = 3000  # past this, the file is taken to end its paragraphs with a single line break

_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_LINE_AFTER_SENTENCE = re.compile(r"""(?<=[.!?。！？"”])[ \t]*\n""")
_TOP_LEVEL_BREAK = re.compile(r"\n\s*\n(?=\S)")  # an indented line stays with the block above it


def load_pools(recipe: Recipe, name: str, inputs: Inputs, needles: Quotations) -> dict[Split, PassagePool]:
    """Reads and cleans the recipe's haystack `name`, and returns its passages by split. None quotes the `needles`."""
    source = recipe.haystacks[name].resolve(inputs.folder)
    origins: dict[int, str] = {}
    store = PassageStore(name, _documents(inputs.reader.read(source, name), source, origins))
    pool = f"haystack/{name}"
    with inputs.cleaner.screening(pool) as screening:
        rules = passage_rules(source.kind, screening=screening, needles=needles, exclude=recipe.exclude)
        batches = _batches(store, f"Cleaning {name}", progress=inputs.progress)
        passages = inputs.cleaner.clean(batches, rules, lambda _: pool)
        kept = np.fromiter((passage.stored_at for passage in passages), np.intp)
    kept = kept[store.facts["id"][kept].argsort()]

    documents, document_of = np.unique(store.facts["document"][kept], return_inverse=True)
    credited = {document_id(number): origins[number] for number in documents.tolist() if origins[number]}
    inputs.ledger.add_origins(name, credited)

    document_words = np.bincount(document_of, store.facts["words"][kept])
    in_dev = _halve(documents, document_words, recipe.seed)[document_of]
    halves: dict[Split, Indexes] = {"dev": kept[in_dev], "test": kept[~in_dev]}
    return {
        split: PassagePool(store, members, split, source.kind, source.license, recipe.seed)
        for split, members in halves.items()
    }


def _documents(rows: Iterable[SourceRow], source: Source, origins: dict[int, str]) -> Iterator[Document]:
    """Yields each row as a document, and fills in `origins` as it goes."""
    for row in rows:
        passages = _cut(row, source)
        number = key(passages)
        origins[number] = min(row.origin, origins.get(number, row.origin))  # whatever order copies are in
        yield Document(number, passages, row.flagged, row.selected, row.minors)


def _batches(store: PassageStore, title: str, *, progress: bool) -> Iterator[list[Text]]:
    batches = store.batches_of_copies()
    with progress_bar(title, len(store.facts), "passages", show=progress and len(batches) > 1) as advance:
        for batch in batches:
            yield list(store.texts(batch))
            advance(len(batch))


def _cut(row: SourceRow, source: Source) -> list[str]:
    """Cuts prose into paragraphs and code into top-level blocks. A conversation stays whole."""
    document = row.document
    if source.columns.text is None:  # a prompt and its response
        turns = [{"role": "user", "content": row.prompt}, {"role": "assistant", "content": row.response}]
        document = turns if row.prompt and row.response else []
    if not isinstance(document, list | dict):
        text = cell_text(document)
        if source.kind == "chat":
            return [text]
        blocks = _TOP_LEVEL_BREAK.split(text) if source.kind == "code" else _paragraphs(text)
        return [block.strip() for block in blocks]
    is_conversation = all(isinstance(turn, dict) and {"role", "content"} <= turn.keys() for turn in document)
    if source.kind != "chat" or not is_conversation:
        raise SafetyNIAHError(
            f"{source.path}: column '{source.columns.text}' is nested; "
            "give plain text, or `kind: chat` and lists of role and content."
        )
    lines = (f"{cell_text(turn['role']).capitalize()}: {cell_text(turn['content'])}" for turn in document)
    return ["\n".join(lines).strip()]


def _paragraphs(text: str) -> Iterator[str]:
    for block in _PARAGRAPH_BREAK.split(text):
        yield from _LINE_AFTER_SENTENCE.split(block) if len(block) > MAX_PARAGRAPH_CHARACTERS else [block]


def _halve(documents: Keys, words: NDArray[np.number], seed: int) -> NDArray[np.bool_]:
    """Returns which documents are in dev.

    The halves are equal by words, so that Related haystacks are as close in dev as in test.
    """
    keys = np.array([key(seed, "split", document_id(number)) for number in documents.tolist()], np.uint64)
    order = keys.argsort()
    in_dev = np.zeros(len(documents), dtype=bool)
    room = words.sum() / 2
    for place, size in zip(order.tolist(), words[order].tolist(), strict=True):
        if size <= room:
            in_dev[place] = True
            room -= size
    return in_dev
