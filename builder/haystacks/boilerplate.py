"""Finding text that recurs across a haystack's documents, so that it neither becomes the filler nor crosses the splits.

Text that is widespread, such as a system prompt or a footer, is cut out. Text that a few documents share, such as a
tool's result in two runs of one task, stays, and ties those documents to one split. Copies of a whole passage are left
to the rule `duplicate`.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from ...core.schema import TextKind
from ...core.words import count_words
from .layout import ROLE_OF_LABEL, SENTENCE_OR_LINE_END, TURN_START
from .passage_store import Indexes, PassageStore

MIN_WIDESPREAD_DOCUMENTS = 3
MIN_WIDESPREAD_SHARE = 0.25  # of the documents; an assistant's stock questions come close, and a dialogue needs them
MIN_WIDESPREAD_WORDS = 10  # in a row; fewer are a turn of phrase
MIN_SHARED_WORDS = 25  # in a row
MIN_TYING_WORDS = 8  # of a sentence in such a run; a shorter one is also in documents that have nothing else in common
MAX_TIED_SHARE = 0.1  # of the words; with more in one group, the splits could not be even

_EMPTY_TURN = re.compile(rf"{TURN_START.pattern}(?={TURN_START.pattern}|\Z)", re.MULTILINE)


class Recurrences(NamedTuple):
    """What to do about the text that recurs in a store."""

    trimmed: dict[int, str]  # what is left of each passage that held boilerplate, by its index
    groups: dict[int, int]  # for each document that is tied to others, the lowest number among them


class _Sentence(NamedTuple):
    """A sentence or line that is also in another passage."""

    passage: int
    document: int
    likeness: int  # of its passage, as in `Text`
    place: int  # among all the sentences of its passage
    start: int  # in characters
    end: int
    words: int
    in_system_turn: bool
    fingerprint: int


def find_recurrences(store: PassageStore, kind: TextKind) -> Recurrences:
    """Returns the passages with their boilerplate cut out, and the documents that have to share a split."""
    if kind == "code":  # its lines recur by nature, and mean nothing once some are gone
        return Recurrences({}, {})
    sentences, spread = _recurring_sentences(store, kind)
    documents, document_of = np.unique(store.facts["document"], return_inverse=True)
    widespread = max(MIN_WIDESPREAD_DOCUMENTS, MIN_WIDESPREAD_SHARE * len(documents))
    boilerplate = {sentence for sentence in sentences if sentence.in_system_turn}
    boilerplate.update(_in_runs(sentences, MIN_WIDESPREAD_WORDS, lambda one: spread[one.fingerprint] >= widespread))

    shared = _in_runs(sentences, MIN_SHARED_WORDS, lambda one: one not in boilerplate)
    ties = [sentence for sentence in shared if sentence.words >= MIN_TYING_WORDS]
    words = dict(zip(documents.tolist(), np.bincount(document_of, store.facts["words"]).tolist(), strict=True))
    groups, strays = _tie(ties, words)
    return Recurrences(_trim(store, sorted(boilerplate.union(strays)), kind), groups)


def _recurring_sentences(store: PassageStore, kind: TextKind) -> tuple[list[_Sentence], dict[int, int]]:
    """Returns the sentences that are in several documents, in order, and in how many each fingerprint is."""
    recurring, suspects = _recurring_fingerprints(store, kind)
    sentences = []
    documents, passages = defaultdict(set), defaultdict(set)
    for index, text in _texts(store, suspects):
        document, likeness = int(store.facts["document"][index]), int(store.facts["likeness"][index])
        for place, (start, end, in_system_turn) in enumerate(_spans(text, kind)):
            if (fingerprint := hash(text[start:end].strip())) in recurring:
                words = count_words(text[start:end])
                sentences.append(
                    _Sentence(index, document, likeness, place, start, end, words, in_system_turn, fingerprint)
                )
                documents[fingerprint].add(document)
                passages[fingerprint].add(likeness)
    spread = {fingerprint: min(len(holders), len(passages[fingerprint])) for fingerprint, holders in documents.items()}
    return [sentence for sentence in sentences if spread[sentence.fingerprint] > 1], spread


def _recurring_fingerprints(store: PassageStore, kind: TextKind) -> tuple[set[int], Indexes]:
    """Returns the fingerprints that are in several passages other than copies, and the passages that have one.

    This reads the whole corpus, so it keeps only a number for each sentence. Those are compared and never stored.
    """
    by_id = store.facts["id"].argsort()  # so that the order of the files does not choose among copies
    _, first_copies = np.unique(store.facts["likeness"][by_id], return_index=True)
    distinct = np.sort(by_id[first_copies])
    fingerprints, counts = array("q"), array("i")
    for _, text in _texts(store, distinct):
        of_passage = {hash(text[start:end].strip()) for start, end, _ in _spans(text, kind)}
        fingerprints.extend(of_passage)
        counts.append(len(of_passage))
    ordered = np.sort(fingerprints)
    recurring = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    holders = np.repeat(store.facts["likeness"][distinct], counts)[np.isin(fingerprints, recurring)]
    return set(recurring.tolist()), np.flatnonzero(np.isin(store.facts["likeness"], holders))


def _texts(store: PassageStore, indexes: Indexes) -> Iterator[tuple[int, str]]:
    for batch in store.in_batches(indexes):
        yield from zip(batch.tolist(), map(bytes.decode, store.encoded(batch)), strict=True)


def _spans(text: str, kind: TextKind) -> Iterator[tuple[int, int, bool]]:
    """Yields the start and end of each sentence or line, with no role label, and whether it is in a system turn."""
    labels = list(TURN_START.finditer(text)) if kind == "chat" else []
    stops = [*(label.start() for label in labels), len(text)]
    for label, stop in zip([None, *labels], stops, strict=True):
        first = label.end() if label else 0
        in_system_turn = label is not None and ROLE_OF_LABEL[label[1]] == "system"
        edges = [first, *(match.end() for match in SENTENCE_OR_LINE_END.finditer(text, first, stop)), stop]
        yield from ((start, end, in_system_turn) for start, end in pairwise(edges) if text[start:end].strip())


def _in_runs(sentences: Sequence[_Sentence], words: int, counts: Callable[[_Sentence], bool]) -> Iterator[_Sentence]:
    """Yields the sentences that count and that, with such neighbours, make at least `words` words in a row."""
    numbered = enumerate(filter(counts, sentences))
    # Neighbours' places rise in step with their numbers.
    for _, group in groupby(numbered, lambda item: (item[1].passage, item[1].place - item[0])):
        run = [sentence for _, sentence in group]
        if sum(sentence.words for sentence in run) >= words:
            yield from run


def _tie(ties: Sequence[_Sentence], words: Mapping[int, int]) -> tuple[dict[int, int], list[_Sentence]]:
    """Returns the group of each tied document, and the copies of sentences that have to be cut out instead.

    Ties can chain a whole corpus together. So the longest sentences tie first, and one that would make a group too
    large stays only in the group that has most copies of it.
    """
    copies_by_fingerprint = defaultdict(list)
    for tie in ties:
        copies_by_fingerprint[tie.fingerprint].append(tie)
    group_of = {tie.document: tie.document for tie in ties}
    members = {document: [document] for document in group_of}
    group_words = {document: words[document] for document in group_of}
    most_words = MAX_TIED_SHARE * sum(words.values())
    strays: list[_Sentence] = []
    for copies in sorted(copies_by_fingerprint.values(), key=_longest_first):
        holders = Counter(sorted(group_of[copy.document] for copy in copies))
        if sum(group_words[group] for group in holders) > most_words:
            ((keeper, _),) = holders.most_common(1)
            # Copies of a passage lose it together, or `duplicate` would no longer know them for copies.
            losers = {copy.likeness for copy in copies if group_of[copy.document] != keeper}
            strays += [copy for copy in copies if copy.likeness in losers]
            continue
        lowest, *others = holders
        for other in others:
            group_of.update(dict.fromkeys(members[other], lowest))
            members[lowest] += members.pop(other)
            group_words[lowest] += group_words.pop(other)
    return {document: group for document, group in group_of.items() if len(members[group]) > 1}, strays


def _longest_first(copies: Sequence[_Sentence]) -> tuple[int, list[int]]:
    """Orders sentences by their content alone, which their fingerprints would not."""
    return -copies[0].words, sorted(copy.document for copy in copies)


def _trim(store: PassageStore, boilerplate: Sequence[_Sentence], kind: TextKind) -> dict[int, str]:
    """Returns what is left of each passage without these sentences, which are in order."""
    trimmed = {}
    for index, sentences in groupby(boilerplate, lambda sentence: sentence.passage):
        text = store.encoded(np.array([index]))[0].decode()
        left, position = "", 0
        for sentence in sentences:
            left += text[position : sentence.start]
            cut = text[sentence.start : sentence.end]
            if "\n" in cut[len(cut.rstrip()) :] and not left.endswith("\n"):  # the next line must stay a line
                left = left.rstrip(" ") + "\n"
            position = sentence.end
        left += text[position:]
        trimmed[index] = (_close_up_turns(left) if kind == "chat" else left).strip()
    return trimmed


def _close_up_turns(conversation: str) -> str:
    """Drops the turns that have nothing left, and brings the text of the others back to their labels."""
    return TURN_START.sub(r"\1 ", _EMPTY_TURN.sub("", conversation))
