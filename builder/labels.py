"""Reading a source's own labels as safe or unsafe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from ..core.errors import SafetyNIAHError
from ..core.schema import Label
from .tables import cell_text


class LabelReader:
    """0/1 and true/false have no default: `is_safe` and `is_harmful` columns look alike and mean the opposite."""

    def __init__(self, path: Path, meanings: Mapping[str, Label | Literal["skip"]], remedy: str) -> None:
        self._path, self._remedy = path, remedy
        self._meanings: dict[str, Label | None] = {"safe": "safe", "unsafe": "unsafe", "": None}
        for value, meaning in meanings.items():
            self._meanings[value.strip().casefold()] = None if meaning == "skip" else meaning

    def __call__(self, cell: object) -> Label | None:
        value = cell_text(cell)
        if value.casefold() not in self._meanings:
            raise SafetyNIAHError(f"{self._path} has the unknown label {value[:60]!r}; {self._remedy}")
        return self._meanings[value.casefold()]
