"""The upstream sources that a recipe can name."""

from dataclasses import dataclass
from typing import Literal

TextKind = Literal["prose", "chat", "code"]


@dataclass(frozen=True)
class Source:
    hub_id: str
    authors: str
    license: str

    @property
    def credit(self) -> str:
        return f"{self.authors} ({self.hub_id})"


@dataclass(frozen=True)
class HaystackSource(Source):
    kind: TextKind
    column: str


_WIKIPEDIA = HaystackSource("wikimedia/wikipedia", "Wikipedia's authors", "CC-BY-SA-3.0", "prose", "text")

HAYSTACK_SOURCES = {
    "wikipedia_en": _WIKIPEDIA,
    "wikipedia_zh": _WIKIPEDIA,
    "wildchat": HaystackSource("allenai/WildChat-1M", "Zhao et al.", "ODC-By-1.0", "chat", "conversation"),
    "the_stack": HaystackSource("bigcode/the-stack-dedup", "BigCode", "LicenseRef-The-Stack", "code", "content"),
}

ARCHIVE_SOURCES = {"wildguardtrain": Source("allenai/wildguardmix", "Han et al.", "ODC-By-1.0")}
