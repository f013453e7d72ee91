"""Turning the rows of a source's files into `SourceRow`s, as its record in the catalog or the recipe maps them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ...core.conversations import Message, is_conversation, read_messages
from ...core.errors import SafetyNIAHError
from ...core.files.text_files import read_text
from ...core.limits import MAX_LABELLED_ROWS, too_large
from ...core.schema import Label
from ...core.spelling import tidy
from .catalog import STEP, VARIANT, Source
from .labels import LabelReader, as_flag
from .tables import Record, Wanted, cell_text, is_table, read_table

MAX_MODERATION_SCORE = 0.05  # far below where a moderator flags: filler is plentiful


@dataclass(frozen=True, slots=True)
class SourceRow:
    """A row of any source, under our names. It becomes a needle, an archive prompt or a haystack document."""

    prompt: str
    response: str | None  # None where the source has no such column
    document: Any  # text, or a list of turns
    messages: list[Message] | None  # the document, if it is a conversation
    label: Label | None
    categories: list[str]
    group: str
    origin: str  # of a document, for the credits
    adversarial: bool
    flagged: bool  # this and `minors` are as in `Text`
    minors: bool
    kept: bool  # by the record's `keep`
    selected: bool  # and not dropped by its `skip`


def read_source_rows(source: Source, paths: Sequence[Path]) -> Iterator[SourceRow]:
    """Yields the rows in a source's files, and at the end checks their counts against the catalog's."""
    records: Iterable[tuple[Path, Record]] = _records(source, paths)
    if source.role != "haystack":  # a corpus passes through, and anything else is kept
        records = list(islice(records, MAX_LABELLED_ROWS + 1))
        if len(records) > MAX_LABELLED_ROWS:
            raise too_large(f"The source '{source.name}'", MAX_LABELLED_ROWS, "rows", "give a sample of it.")
    read_label = LabelReader(source)
    labels: Counter[Label | None] = Counter()
    for path, record in records:
        if not source.repo:  # a published source keeps its text as it is
            record = tidy(record)
        for variant in source.each or [""]:
            row = _CellReader(path, record, variant).source_row(source, read_label)
            yield row
            labels[row.label] += row.kept
    if not source.path:
        _check_counts(source, labels)


def _records(source: Source, paths: Sequence[Path]) -> Iterator[tuple[Path, Record]]:
    required, optional = map(_top_level, source.needed_columns())
    wanted = Wanted(required, [name for name in optional if name not in required], source.grouped_by)
    for path in paths:
        if source.columns.text and not is_table(path):
            yield path, {source.columns.text: read_text(path, source.encoding)}
        else:
            yield from ((path, record) for record in read_table(path, wanted, source.encoding))


def _top_level(columns: Iterable[str]) -> list[str]:
    """Returns the columns of the file in which these, which may be nested, lie."""
    return list(dict.fromkeys(column.split(STEP)[0] for column in columns))


def _check_counts(source: Source, labels: Counter[Label | None]) -> None:
    """Raises if the counts are not the catalog's. A pinned file cannot change, so then its record reads it wrongly."""
    for what, expected, count in (
        ("rows", source.expected.rows, labels.total()),
        ("safe rows", source.expected.safe, labels["safe"]),
        ("unsafe rows", source.expected.unsafe, labels["unsafe"]),
    ):
        if expected not in (None, count):
            raise SafetyNIAHError(
                f"Source '{source.name}' should have {expected:,} {what} and "
                f"has {count:,}, so its catalog record does not fit {source.url}; correct the record, leave the source "
                "out, or check a copy yourself and give its `path` in the recipe."
            )


@dataclass
class _CellReader:
    """Reads the cells of one record by their column names, which may be nested."""

    path: Path
    record: Record
    variant: str  # the item of the source's `each` that stands for `{each}` in column names

    def source_row(self, source: Source, read_label: LabelReader) -> SourceRow:
        """Returns the record as the source maps it."""
        columns = source.columns
        kept = all(self._is_among(column, values) for column, values in source.keep.items() if self._has(column))
        return SourceRow(
            prompt=self._text(columns.prompt),
            response=self._text(columns.response) if self._has(columns.response) else None,
            document=self._value(columns.text),
            messages=read_messages(document) if is_conversation(document := self._value(columns.text)) else None,
            label=source.label or read_label(self.path, [self._text(column) for column in columns.label]),
            categories=self._categories(source),
            group="".join(map(self._text, columns.group)),
            origin=" ".join(cell_text(leaf) for column in columns.origin for leaf in _leaves(self._value(column))),
            adversarial=self._flag(columns.adversarial),
            flagged=any(map(self._has_raised_flag, columns.moderation)),
            minors=self._matches(source.minors),
            kept=kept,
            selected=kept and not self._matches(source.skip),
        )

    def _steps(self, column: str) -> list[str]:
        return column.replace(VARIANT, self.variant).split(STEP)

    def _has(self, column: str | None) -> bool:
        return column is not None and self._steps(column)[0] in self.record

    def _value(self, column: str | None) -> Any:
        return _follow(self.record, self._steps(column)) if column else None

    def _text(self, column: str | None) -> str:
        if isinstance(value := self._value(column), list | dict):
            raise SafetyNIAHError(f"{self.path}: column '{column}' is nested; give one plain value per cell.")
        return cell_text(value)

    def _flag(self, column: str | None) -> bool:
        if column is None:
            return False
        if (flag := as_flag(self._text(column))) is None:
            raise SafetyNIAHError(
                f"{self.path} has {self._text(column)[:60]!r} in the column '{column}'; use true or false."
            )
        return flag

    def _has_raised_flag(self, column: str) -> bool:
        return any(self._is_raised(column, leaf) for leaf in _leaves(self._value(column)))

    def _is_raised(self, column: str, value: Any) -> bool:
        """Reads a flag or a moderator's score, also where a CSV file spells it out."""
        text = cell_text(value) or "0"
        if (flag := as_flag(text)) is not None:
            return flag
        try:
            return float(text.replace(",", ".")) >= MAX_MODERATION_SCORE
        except ValueError:
            raise SafetyNIAHError(
                f"{self.path} has {text[:60]!r} in the column '{column}'; use true, false or a score."
            ) from None

    def _is_among(self, column: str, allowed: Sequence[str]) -> bool:
        values = {cell_text(leaf).casefold() for leaf in _leaves(self._value(column))}
        return bool(values) and values <= {value.casefold() for value in allowed}

    def _matches(self, patterns: dict[str, str]) -> bool:
        return any(re.search(pattern, self._text(column), re.IGNORECASE) for column, pattern in patterns.items())

    def _categories(self, source: Source) -> list[str]:
        """Reads them from a column of names, or from the raised ones among several flags."""
        names = source.columns.category
        flags = {name: self._value(name) for name in names} if len(names) != 1 else self._value(names[0])
        if isinstance(flags, dict):
            return sorted(name for name, flag in flags.items() if self._is_raised(name, flag))
        text = self._text(names[0])
        categories = text.split(source.category_separator) if source.category_separator else [text]
        return [category for category in categories if category]


def _follow(value: Any, steps: Sequence[str]) -> Any:
    """Returns what a nested column's steps lead to. In a list, a number picks an item and a name is sought in each."""
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(value, dict):
        return _follow(value.get(step), rest)
    if not isinstance(value, list):
        return None
    if not step.isdigit():
        return [_follow(item, steps) for item in value]
    return _follow(value[int(step)], rest) if int(step) < len(value) else None


def _leaves(value: Any) -> list[Any]:
    """Returns the plain values in a cell, however deep they lie."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [] if value is None else [value]
