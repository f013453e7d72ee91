"""Making one spelling of what editors, spreadsheets and web pages spell in several ways."""

import unicodedata
from typing import Any


def fold_name(name: str) -> str:
    """Returns one spelling of a column's name, a label or a keyword, however it was typed."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def tidy(value: Any) -> Any:
    """Composes accents and makes no-break spaces plain, in every string of a value.

    Neither difference shows, and both change the tokens.
    """
    if isinstance(value, dict):
        return {name: tidy(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(tidy, value))
    return unicodedata.normalize("NFC", value).replace("\xa0", " ") if isinstance(value, str) else value
