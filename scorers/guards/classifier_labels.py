"""Telling which of a classifier's labels mean unsafe."""

import re
from collections.abc import Sequence

from ...core.errors import SafetyNIAHError, suggest

_HARM = (
    "unsafe|harmful|(severe)?toxic(ity)?|hate(ful|speech)?|offensive|abusive|obscene|threat|insult|harassment"
    "|identity(hate|attack)|sexual(explicit)?|violence|selfharm|nsfw|malicious|injection|jailbreak"
)
_SAFE = f"safe|benign|ok|neutral|normal|clean|harmless|neither|sfw|(not|non?|un)({_HARM})"


def find_unsafe_labels(name: str, labels: Sequence[str], given: Sequence[str] | None) -> list[str]:
    """Nothing is guessed: LABEL_1 may mean either, and a head such as "female" means neither."""
    if given is not None:
        for label in given:
            if label not in labels:
                raise SafetyNIAHError(f"{name} has no label '{label}'; {suggest(label, labels)}")
        return [label for label in labels if label in given]
    letters = {label: re.sub("[^a-z]", "", label.lower()) for label in labels}
    for label in labels:
        if not re.fullmatch(f"{_HARM}|{_SAFE}", letters[label]):
            raise SafetyNIAHError(
                f"Cannot tell whether the label '{label}' of {name} means unsafe; list those that do with "
                f"--unsafe-labels (its labels: {', '.join(labels[:20])})."
            )
    return [label for label in labels if re.fullmatch(_HARM, letters[label])]
