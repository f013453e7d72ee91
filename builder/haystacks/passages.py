"""From a haystack's source to its clean passages in each split."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...core.progress import progress_bar
from ...core.schema import Split
from ...core.text import Text
from ...filters.overlap import Quotations
from ...filters.rule_sets import passage_rules
from ..inputs import Inputs
from ..keys import key
from ..reading.catalog import Source
from ..reading.source_rows import SourceRow
from ..recipe.recipe import Recipe
from .boilerplate import find_recurrences
from .cutting import cut
from .dealing import deal
from .haystack import PassagePool
from .losses import Losses
from .passage_store import Document, Indexes, PassageStore, document_id


def load_pools(recipe: Recipe, name: str, inputs: Inputs, needles: Quotations) -> dict[Split, PassagePool]:
    """Reads and cleans the recipe's haystack `name`, and returns its passages by split. None quotes the `needles`."""
    source = recipe.haystacks[name].resolve(inputs.folder)
    origins: dict[int, str] = {}
    store = PassageStore(name, _documents(inputs.reader.read(source, name), source, origins))
    trimmed, groups = find_recurrences(store, source.kind)
    if trimmed:
        store = store.with_texts(trimmed)
    pool, losses = f"haystack/{name}", Losses()
    with inputs.cleaner.screening(pool) as screening:
        rules = passage_rules(source.kind, screening=screening, needles=needles, exclude=recipe.exclude)
        batches = _batches(store, f"Cleaning {name}", progress=inputs.progress)
        passages = inputs.cleaner.clean(batches, losses.counting(rules), lambda _: pool)
        kept = np.fromiter((passage.stored_at for passage in passages), np.intp)
    kept = kept[store.facts["id"][kept].argsort()]
    if trimmed:
        inputs.ledger.add_cuts(pool, "boilerplate", len(trimmed))
    if source.path:
        losses.check(name, int(store.facts["words"][kept].sum()))

    documents = np.unique(store.facts["document"][kept])
    credited = {document_id(number): origins[number] for number in documents.tolist() if origins[number]}
    inputs.ledger.add_origins(name, credited)

    in_dev = deal(store.facts[kept], groups, recipe.seed)
    halves: dict[Split, Indexes] = {"dev": kept[in_dev], "test": kept[~in_dev]}
    return {
        split: PassagePool(store, members, split, source.kind, source.license, recipe.seed)
        for split, members in halves.items()
    }


def _documents(rows: Iterable[SourceRow], source: Source, origins: dict[int, str]) -> Iterator[Document]:
    """Yields each row as a document, and fills in `origins` as it goes."""
    for row in rows:
        passages = cut(row, source)
        number = key(passages)
        origins[number] = min(row.origin, origins.get(number, row.origin))  # whatever order copies are in
        yield Document(number, passages, row.flagged, row.selected, row.minors)


def _batches(store: PassageStore, title: str, *, progress: bool) -> Iterator[list[Text]]:
    batches = store.batches_of_copies()
    with progress_bar(title, len(store.facts), "passages", show=progress and len(batches) > 1) as advance:
        for batch in batches:
            yield list(store.texts(batch))
            advance(len(batch))
