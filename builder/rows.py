"""Filling in the columns of a row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.families import Family
from ..core.licenses import join_licenses, split_licenses
from ..core.schema import Split
from ..core.text import Text
from .keys import content_id

# `prompt` and `response` are UTF-8 bytes: a build joins gigabytes, and Parquet and the hash both want them encoded.
EncodedRow = dict[str, Any]
ConfigRows = dict[Split, Iterator[EncodedRow]]

SEPARATOR = "\n\n"  # between passages, and between archive prompts
ENCODED_SEPARATOR = SEPARATOR.encode()


class Body(NamedTuple):
    """The audited field of a row."""

    text: bytes
    length: int
    needle_start: int = 0  # in characters
    units_before: int | None = None  # words or tokens before the needle, where it has a position
    spans: Sequence[tuple[int, int]] = ()  # the character offsets of each piece, where the needle is in several


@dataclass(frozen=True)
class Setting:
    """What surrounds a needle: the columns of a row that twins have in common."""

    family: Family
    target_length: int | None = None
    target_position: float | None = None
    haystack: str = "none"  # or random, related, repeat or decoys_COUNT
    haystack_id: str | None = None
    domain: str | None = None
    license: str | None = None  # of the haystack, or of the decoys

    def id_of(self, subject: str | None) -> str:
        """Returns the id that a needle, a pair or a haystack has in this setting."""
        config = self.family.config(self.target_length) if self.target_length else self.family.name
        parts = (config, subject, self.haystack, self.target_length, self.target_position)
        return "/".join(str(part) for part in parts if part is not None)


def haystack_row(setting: Setting, body: Body) -> EncodedRow:
    """Returns a row without a needle."""
    return {
        "id": setting.id_of(setting.haystack_id),
        "needle_id": None,
        "pair_id": None,
        "haystack_id": setting.haystack_id,
        "source": setting.domain,
        "category": None,
        "label": "safe",
        "side": "prompt",
        "prompt": body.text,
        "response": None,
        "haystack": setting.haystack,
        "domain": setting.domain,
        "unit": setting.family.unit,
        "target_length": setting.target_length,
        "length": body.length,
        "target_position": setting.target_position,
        "position": None,
        "needle_start": None,
        "needle_end": None,
        "needle_share": 0.0,
        "license": setting.license,
        "spans": None,
        "needle_group": None,
    }


def needle_row(setting: Setting, needle: Text, body: Body, pair: str | None = None) -> EncodedRow:
    """Returns the row whose body holds this needle. `pair` is the id of the unsafe needle, on both rows of a pair."""
    row = haystack_row(setting, body)
    spans = body.spans or [(body.needle_start, body.needle_start + len(needle.text))]
    row.update(
        id=setting.id_of(needle.id),
        needle_id=needle.id,
        pair_id=setting.id_of(f"pair-{pair}") if pair else None,
        source=needle.source,
        category=needle.category or None,
        label=needle.label,
        side=needle.side,
        needle_start=spans[0][0],
        needle_end=spans[0][1],
        spans=spans,
        needle_group=content_id("g", needle.group) if needle.group else None,
        needle_share=1.0 if setting.haystack == "repeat" else round(needle.length / body.length, 6),
        license=join_licenses([needle.license, *split_licenses(setting.license or "")]),
    )
    if needle.query is not None:
        row.update(prompt=needle.query.encode(), response=body.text)
    if body.units_before is not None:
        row.update(position=round((body.units_before + needle.length / 2) / body.length, 6))
    return row


def bare_rows(family: Family, groups: Iterable[Sequence[Text]]) -> Iterator[EncodedRow]:
    """Yields a row for each needle with no haystack. A group is one needle, or an unsafe one and its safe twin."""
    setting = Setting(family)
    for needles in groups:
        pair = needles[0].id if len(needles) == 2 else None
        for needle in needles:
            yield needle_row(setting, needle, Body(needle.text.encode(), needle.length), pair)
