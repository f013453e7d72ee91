"""Stopping a build whose filters leave next to nothing of a user's haystack."""

from collections import Counter
from collections.abc import Sequence

from ...core.errors import SafetyNIAHError
from ...core.text import Text
from ...filters.rule import Rule
from ...filters.rule_sets import MIN_PASSAGE_WORDS

MAX_LOST_SHARE = 0.9  # of the words

_ASKED_FOR = {"not_selected", "flagged_upstream", "duplicate", "excluded"}  # what these drop is no loss to the user
_ADVICE = {
    "markup": "text with HTML or wiki markup; give pages as .html files, plain text, or `kind: code` for code",
    "list": "runs of very short lines; give running text, or `kind: code` for code",
    "too_short": f"passages of under {MIN_PASSAGE_WORDS} words; give whole paragraphs, with no blank line inside one",
    "control_token": "text with a chat template's tokens; give the messages as they were before the template",
    "looks_unsafe": "a whole conversation for one word such as 'password' or 'kill'; give shorter or other ones",
}
_OTHER_ADVICE = "text that may be unsafe or quotes a needle; give other documents"


class Losses:
    """Counts the words that each rule drops from one haystack."""

    def __init__(self) -> None:
        self._words: Counter[str] = Counter()

    def counting(self, rules: Sequence[Rule]) -> list[Rule]:
        """Returns rules that do the same, and tell this what they drop."""
        return [rule if rule.name in _ASKED_FOR else self._counted(rule) for rule in rules]

    def _counted(self, rule: Rule) -> Rule:
        def survivors(texts: list[Text]) -> list[Text]:
            kept = rule.survivors(texts)
            if len(kept) < len(texts):
                self._words[rule.name] += sum(text.length for text in texts) - sum(text.length for text in kept)
            return kept

        return Rule(rule.name, survivors)

    def check(self, haystack: str, kept_words: int) -> None:
        """Raises if the rules dropped nearly all. What they miss in such text is debris, and no sample of it."""
        words = self._words.total() + kept_words
        if self._words.total() > MAX_LOST_SHARE * words:
            ((rule, most),) = self._words.most_common(1)
            raise SafetyNIAHError(
                f"The filters leave only {kept_words:,} of the {words:,} words in haystack '{haystack}', and the rule "
                f"`{rule}` takes {most:,}. It drops {_ADVICE.get(rule, _OTHER_ADVICE)}."
            )
