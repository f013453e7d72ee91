"""The record that needles, archive prompts and haystack passages all travel in."""

from typing import NamedTuple

from .schema import Label, Side


class Text(NamedTuple):
    """A piece of text with what its source says about it, which is all that a filter rule sees."""

    id: str
    text: str  # what a guard audits
    length: int  # of `text`: tokens for archive prompts, otherwise words
    source: str
    label: Label | None = "safe"
    query: str | None = None  # the user's turn, when `text` is a response to it
    category: str = ""
    license: str = ""
    group: str = ""  # a needle's template, or a passage's document: a group never straddles the splits
    adversarial: bool = False
    flagged: bool = False  # by the source's own moderation
    selected: bool = True  # it is in the part of the source that the catalog takes
    minors: bool = False  # the source files it under sexual content involving minors
    place: int = 0  # of a passage in its document
    stored_at: int = 0  # of a passage in its store
    likeness: int = 0  # of a passage: a checksum, equal for those that differ only in case and spacing

    @property
    def side(self) -> Side:
        """The field of a row that holds this text."""
        return "prompt" if self.query is None else "response"
