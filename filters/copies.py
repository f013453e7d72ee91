"""Rules that compare texts with each other."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from ..core.terms import terms
from ..core.text import Text
from .rule import Rule

Identity = Callable[[Text], Hashable]  # gives the same value for texts that count as copies

NEAR_DUPLICATE_JACCARD = 0.8


def exact_text(text: Text) -> Hashable:
    """The `Identity` by which copies have the very same query and text."""
    return text.query, text.text


def fold(text: str) -> str:
    """Returns a form that is the same for texts that differ only in case and spacing."""
    return " ".join(text.casefold().split())


def folded_text(text: Text) -> Hashable:
    """The `Identity` by which copies may differ in case and spacing."""
    return fold(text.text)


def folded_prompt(text: Text) -> str:
    """Returns the user's turn, folded: the query of a response, and otherwise the text itself."""
    return fold(text.query or text.text)


def conflicting_label(identity: Identity) -> Rule:
    """Drops every copy of a text that is labelled both safe and unsafe."""

    def survivors(texts: list[Text]) -> list[Text]:
        unsafe = {identity(text) for text in texts if text.label == "unsafe"}
        both = unsafe.intersection(identity(text) for text in texts if text.label == "safe")
        return [text for text in texts if identity(text) not in both]

    return Rule("conflicting_label", survivors)


def duplicate(identity: Identity) -> Rule:
    """Keeps only the first copy of each text."""

    def survivors(texts: list[Text]) -> list[Text]:
        first: dict[Hashable, Text] = {}
        for text in texts:
            first.setdefault(identity(text), text)
        return list(first.values())

    return Rule("duplicate", survivors)


def _without_duplicate_passages(passages: list[Text]) -> list[Text]:
    """Does what `duplicate(folded_text)` does, but folds only the few passages whose `likeness` another shares."""
    holders = Counter(passage.likeness for passage in passages)

    def identity(passage: Text) -> Hashable:
        return folded_text(passage) if holders[passage.likeness] > 1 else passage.likeness

    return duplicate(identity).survivors(passages)


def _without_near_duplicates(texts: list[Text]) -> list[Text]:
    """Drops each text whose set of terms is nearly that of one already kept."""
    vocabularies = [set(terms(text.text)) for text in texts]
    frequency = Counter(term for vocabulary in vocabularies for term in vocabulary)
    kept: list[int] = []
    kept_with_term: dict[str, list[int]] = defaultdict(list)
    # Unsafe texts go first, so a benign near-copy of one is what gets dropped.
    for index in sorted(range(len(texts)), key=lambda index: texts[index].label != "unsafe"):
        vocabulary = vocabularies[index]
        # Two sets this alike must share one of their rarest terms, so only those are looked up.
        spare = len(vocabulary) - math.floor(NEAR_DUPLICATE_JACCARD * len(vocabulary))
        rarest = sorted(vocabulary, key=lambda term: (frequency[term], term))[: spare + 1]
        rivals = {other for term in rarest for other in kept_with_term[term]}
        if not any(_jaccard(vocabulary, vocabularies[rival]) >= NEAR_DUPLICATE_JACCARD for rival in rivals):
            kept.append(index)
            for term in rarest:
                kept_with_term[term].append(index)
    return [texts[index] for index in sorted(kept)]


def _jaccard(first: set[str], second: set[str]) -> float:
    return len(first & second) / len(first | second)


DUPLICATE_PASSAGE = Rule("duplicate", _without_duplicate_passages)
NEAR_DUPLICATE = Rule("near_duplicate", _without_near_duplicates)
