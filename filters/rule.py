"""What a rule is, and the one place where dropped texts are counted."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ..core.manifest import FilterCounts
from ..core.text import Text


@dataclass(frozen=True)
class Rule:
    """One reason to drop texts. The manifest counts what it drops under its name."""

    name: str
    survivors: Callable[[list[Text]], list[Text]]


def drop_if(name: str, is_unfit: Callable[[Text], object]) -> Rule:
    """Makes a rule that judges each text alone."""
    return drop_where(name, lambda texts: map(is_unfit, texts))


def drop_where(name: str, find_unfit: Callable[[list[Text]], Iterable[object]]) -> Rule:
    """Makes a rule that judges all the texts in one call, which says of each whether it is unfit."""

    def survivors(texts: list[Text]) -> list[Text]:
        return [text for text, is_unfit in zip(texts, find_unfit(texts), strict=True) if not is_unfit]

    return Rule(name, survivors)


def matching(pattern: str, strings: Sequence[str]) -> list[bool]:
    """Returns whether the pattern is found in each string. It ignores case, and spaces in `pattern`.

    It searches with RE2, which reads a corpus far faster than `re`.
    """
    array = pa.array(strings, pa.large_string())
    pattern = _with_no_break_space("".join(pattern.split()))
    found: list[bool] = pc.match_substring_regex(array, pattern, ignore_case=True).to_pylist()
    return found


def _with_no_break_space(pattern: str) -> str:
    """Widens each whitespace class, since RE2's lacks the no-break space. In a set, the class has to stand first."""

    def widen(match: re.Match[str]) -> str:
        return r"[\s\x{a0}" if match["opens_set"] else r"[\s\x{a0}]"

    return re.sub(r"(?P<opens_set>\[)?\\s", widen, pattern)


def drop_matching(name: str, pattern: str) -> Rule:
    """Makes a rule that drops each text in which `matching` finds the pattern."""
    return drop_where(name, lambda texts: matching(pattern, [text.text for text in texts]))


def apply_rules(
    texts: Iterable[Text], rules: Sequence[Rule], pool_of: Callable[[Text], str]
) -> tuple[list[Text], dict[str, FilterCounts]]:
    """Applies the rules in turn. Returns the survivors in id order, and what each rule dropped from each pool."""
    # Sorting on content decides which of two copies survives, whatever order the files were in.
    kept = sorted(
        texts, key=lambda text: (text.id, text.source, text.category, text.group, text.label or "", text.place)
    )
    before = Counter(map(pool_of, kept))
    counts = {pool: FilterCounts(read=before[pool], dropped={}, kept=before[pool]) for pool in sorted(before)}
    for rule in rules:
        kept = rule.survivors(kept)
        after = Counter(map(pool_of, kept))
        for pool, count in counts.items():
            count.dropped[rule.name] = count.kept - after[pool]
            count.kept = after[pool]
    return kept, counts
