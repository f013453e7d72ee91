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
    name: str
    survivors: Callable[[list[Text]], list[Text]]


def drop_if(name: str, is_unfit: Callable[[Text], object]) -> Rule:
    """A rule that judges each text alone."""
    return Rule(name, lambda texts: [text for text in texts if not is_unfit(text)])


def drop_where(name: str, find_unfit: Callable[[list[Text]], list[bool]]) -> Rule:
    """The same, where it is faster to judge them all in one call."""
    return Rule(name, lambda texts: [text for text, unfit in zip(texts, find_unfit(texts), strict=True) if not unfit])


def matching(pattern: str, strings: Sequence[str]) -> list[bool]:
    """Searches with RE2, which reads a corpus far faster than `re`. It ignores case, and spaces in `pattern`."""
    array = pa.array(strings, pa.large_string())
    # RE2's whitespace lacks the no-break space. In a set, `\s` has to stand first.
    pattern = re.sub(r"(\[)?\\s", lambda space: r"[\s\x{a0}" + ("" if space[1] else "]"), "".join(pattern.split()))
    found: list[bool] = pc.match_substring_regex(array, pattern, ignore_case=True).to_pylist()
    return found


def drop_matching(name: str, pattern: str) -> Rule:
    return drop_where(name, lambda texts: matching(pattern, [text.text for text in texts]))


def apply_rules(
    texts: Iterable[Text], rules: Sequence[Rule], pool_of: Callable[[Text], str]
) -> tuple[list[Text], dict[str, FilterCounts]]:
    """The survivors in id order, and what each rule dropped from each pool."""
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
