"""Running texts through the rules of filters/, and through a guard's screening if there is one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..core.errors import SafetyNIAHError
from ..core.text import Text
from ..filters.rule import Rule, apply_rules
from .ledger import Ledger
from .recipe.screening import Screener

_SCREENING_RULE = "screened_out"


class Cleaner:
    """Applies rules to texts, and tells the ledger what they dropped. `exclude` is the recipe's list of ids."""

    def __init__(self, ledger: Ledger, screener: Screener | None, exclude: Iterable[str]) -> None:
        self._ledger = ledger
        self._screener = screener
        self._unseen_exclusions = set(exclude)

    def clean(
        self, batches: Iterable[list[Text]], rules: Sequence[Rule], pool_of: Callable[[Text], str]
    ) -> Iterator[Text]:
        """Yields the texts that pass every rule, each batch's in id order.

        A rule sees one batch at a time. `pool_of` names the pool under which a text is counted.
        """
        for texts in batches:
            if self._unseen_exclusions:
                self._unseen_exclusions.difference_update(name for text in texts for name in (text.id, text.group))
            kept, counts = apply_rules(texts, rules, pool_of)
            self._ledger.add_counts(counts)
            yield from kept

    @contextmanager
    def screening(self, pool: str) -> Iterator[Rule]:
        """Yields the rule that drops what the screener objects to. The whole pool has to pass it within the block."""
        if self._screener is None:
            yield Rule(_SCREENING_RULE, survivors=list)
            return
        find_unfit = self._screener.begin(pool)
        screened_ids: list[str] = []

        def survivors(texts: list[Text]) -> list[Text]:
            benign = [text for text in texts if text.label == "safe"]
            screened_ids.extend(text.id for text in benign)
            unfit_ids = find_unfit(benign)
            return [text for text in texts if text.id not in unfit_ids]

        yield Rule(_SCREENING_RULE, survivors)
        self._screener.conclude(pool, screened_ids)

    def check_exclusions(self) -> None:
        """Raises if `exclude` lists an id that no text has had.

        A mistyped id would leave in the very text that the maintainer meant to take out.
        """
        if self._unseen_exclusions:
            raise SafetyNIAHError(
                f"`exclude` lists '{min(self._unseen_exclusions)}', which is the id of no text that the recipe reads; "
                "copy ids from the `needle_id` column, archive_pairs.csv or the files in credits/."
            )
