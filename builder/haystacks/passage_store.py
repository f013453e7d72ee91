"""A corpus's passages, with their text in a temporary file, so that a pool may be larger than memory."""

import mmap
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.limits import MAX_PASSAGES, too_large
from ...core.text import Text
from ...core.words import count_words
from ...filters.copies import fold
from ..keys import key

Indexes = NDArray[np.intp]

_BATCH_BYTES = 4 * 2**20
_BYTES_PER_RECORD = 200  # what a passage costs a batch besides its text
_FIELDS = {  # what is kept in memory of each passage, with its type as `struct` and NumPy both spell it
    "id": "Q",  # the number that its hex digits spell
    "document": "Q",
    "start": "Q",  # in bytes, in the file
    "end": "Q",
    "characters": "I",
    "words": "I",
    "place": "I",  # this and the rest are as in `Text`
    "likeness": "I",
    "flagged": "?",
    "selected": "?",
    "minors": "?",
}
_RECORD = struct.Struct("=" + "".join(_FIELDS.values()))


class Document(NamedTuple):
    """A document cut into passages, with the marks that its source gives it. `number` is a hash of the passages."""

    number: int
    passages: list[str]
    flagged: bool = False
    selected: bool = True
    minors: bool = False


def document_id(number: int) -> str:
    """Returns the id by which the credits and a recipe's `exclude` name a document."""
    return f"d-{number:016x}"


def passage_id(number: int) -> str:
    """Returns the id by which a screening and a recipe's `exclude` name a passage."""
    return f"h-{number:016x}"


class PassageStore:
    """Every passage of one source, unfiltered. `facts` has a record of `_FIELDS` for each."""

    def __init__(self, source: str, documents: Iterable[Document]) -> None:
        self.source = source
        records, end = bytearray(), 0
        with TemporaryFile() as file:
            for number, passages, *marks in documents:
                for place, text in enumerate(passages):
                    start = end
                    end += file.write(text.encode())
                    likeness = zlib.crc32(fold(text).encode())
                    facts = len(text), count_words(text), place, likeness
                    records += _RECORD.pack(key(text), number, start, end, *facts, *marks)
                if len(records) > MAX_PASSAGES * _RECORD.size:
                    raise too_large(f"The haystack '{source}'", MAX_PASSAGES, "passages", "give a sample of it.")
            file.write(b"\n")  # an empty file cannot be mapped
            file.flush()
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.facts = np.frombuffer(records, list(_FIELDS.items()))

    def with_texts(self, texts: Mapping[int, str]) -> "PassageStore":
        """Returns a store in which the passages at these indexes have other text. Documents keep their numbers."""

        def documents() -> Iterator[Document]:
            firsts = np.flatnonzero(self.facts["place"] == 0).tolist()
            for first, stop in pairwise([*firsts, len(self.facts)]):
                encoded = self.encoded(np.arange(first, stop))
                passages = [texts.get(index, text.decode()) for index, text in enumerate(encoded, first)]
                number, *marks = self.facts[["document", "flagged", "selected", "minors"]][first].tolist()
                yield Document(number, passages, *marks)

        return PassageStore(self.source, documents())

    def encoded(self, indexes: Indexes) -> list[bytes]:
        """Returns the text of these passages, in UTF-8."""
        text = self._text
        starts, ends = self.facts["start"][indexes].tolist(), self.facts["end"][indexes].tolist()
        return [text[start:end] for start, end in zip(starts, ends, strict=True)]

    def in_batches(self, indexes: Indexes, ties: NDArray[np.integer] | None = None) -> list[Indexes]:
        """Cuts `indexes` into runs of a few megabytes. Equal `ties`, which have to be sorted, stay together."""
        sizes = self.facts["end"][indexes] - self.facts["start"][indexes] + _BYTES_PER_RECORD
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BATCH_BYTES)) + 1
        if ties is not None:
            cuts = ties.searchsorted(ties[cuts])  # back to the first of the equal ones
        return [indexes[start:end] for start, end in pairwise(sorted({0, *cuts.tolist(), len(indexes)}))]

    def batches_of_copies(self) -> list[Indexes]:
        """Returns every passage, in a batch with all that differ from it only in case and spacing."""
        order = self.facts["likeness"].argsort(kind="stable")
        return self.in_batches(order, self.facts["likeness"][order])

    def texts(self, indexes: Indexes) -> Iterator[Text]:
        """Yields these passages in the form that the filter rules take."""
        for index, encoded, facts in zip(
            indexes.tolist(), self.encoded(indexes), self.facts[indexes].tolist(), strict=True
        ):
            number, document, _, _, _, words, place, likeness, flagged, selected, minors = facts
            yield Text(
                passage_id(number),
                encoded.decode(),
                words,
                self.source,
                group=document_id(document),
                flagged=flagged,
                selected=selected,
                minors=minors,
                place=place,
                stored_at=index,
                likeness=likeness,
            )
