"""The one loader: a source's files in, its rows out as its record maps them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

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
    prompt: str
    response: str | None  # None where the source has no such column
    document: Any  # text, or a list of turns
    label: Label | None
    categories: list[str]
    group: str
    origin: str
    adversarial: bool
    flagged: bool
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
    required, optional = ({name.split(STEP)[0]: 0 for name in names} for names in source.needed_columns())
    wanted = Wanted(required, [name for name in optional if name not in required], source.grouped_by)
    for path in paths:
        if source.columns.text and not is_table(path):
            yield path, {source.columns.text: read_text(path, source.encoding)}
        else:
            yield from ((path, record) for record in read_table(path, wanted, source.encoding))


def _check_counts(source: Source, labels: Counter[Label | None]) -> None:
    """A pinned file cannot change, so a difference means that the record reads it wrongly."""
    found = {"rows": labels.total(), "safe": labels["safe"], "unsafe": labels["unsafe"]}
    for name, count in found.items():
        if (expected := getattr(source.expected, name)) not in (None, count):
            raise SafetyNIAHError(
                f"Source '{source.name}' should have {expected:,} {name.removesuffix('rows') and name + ' '}rows and "
                f"has {count:,}, so its catalog record does not fit {source.url}; correct the record, leave the source "
                "out, or check a copy yourself and give its `path` in the recipe."
            )


@dataclass
class _CellReader:
    path: Path
    record: Record
    variant: str

    def source_row(self, source: Source, read_label: LabelReader) -> SourceRow:
        columns = source.columns
        kept = all(self._is_among(column, values) for column, values in source.keep.items() if self._has(column))
        return SourceRow(
            prompt=self._text(columns.prompt),
            response=self._text(columns.response) if self._has(columns.response) else None,
            document=self._value(columns.text),
            label=source.label or read_label(self.path, [self._text(column) for column in columns.label]),
            categories=self._categories(source),
            group="".join(map(self._text, columns.group)),
            origin=" ".join(cell_text(leaf) for column in columns.origin for leaf in _leaves(self._value(column))),
            adversarial=self._flag(columns.adversarial),
            flagged=any(self._is_raised(own, leaf) for own in columns.moderation for leaf in _leaves(self._value(own))),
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

    def _is_raised(self, column: str, value: Any) -> bool:
        """A flag or a moderator's score, also where a CSV file spells it out."""
        if (flag := as_flag(text := cell_text(value) or "0")) is not None:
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
        """From a column of names, or from the raised ones among several flags."""
        names = source.columns.category
        flags = {name: self._value(name) for name in names} if len(names) != 1 else self._value(names[0])
        if isinstance(flags, dict):
            return sorted(name for name, flag in flags.items() if self._is_raised(name, flag))
        text = self._text(names[0])
        return [
            name for name in (text.split(source.category_separator) if source.category_separator else [text]) if name
        ]


def _follow(value: Any, steps: Sequence[str]) -> Any:
    """A number picks from a list, and a name is looked up in each of its items."""
    if not steps:
        return value
    if isinstance(value, dict):
        return _follow(value.get(steps[0]), steps[1:])
    if isinstance(value, list) and not steps[0].isdigit():
        return [_follow(item, steps) for item in value]
    return _follow(value[int(steps[0])], steps[1:]) if isinstance(value, list) and int(steps[0]) < len(value) else None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value
