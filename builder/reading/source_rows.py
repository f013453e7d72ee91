"""Turning the rows of a source's files into `SourceRow`s, as its record in the catalog or the recipe maps them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...core.conversations import Message, is_conversation, read_messages, write_out
from ...core.errors import SafetyNIAHError
from ...core.files.documents import NoTextError, read_document
from ...core.limits import MAX_LABELLED_ROWS, too_large
from ...core.schema import Label
from ...core.spelling import tidy
from .catalog import STEP, VARIANT, Source
from .columns import MissingColumnError, Record, Wanted, follow, leaves, parsed
from .labels import LabelReader, as_flag, as_score
from .minors_marks import is_filed_under_minors
from .tables import cell_text, is_flat, is_table, read_table

MAX_MODERATION_SCORE = 0.05  # far below where a moderator flags: filler is plentiful
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")  # a spreadsheet's row under its scores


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
    selected: bool  # and neither dropped by its `skip`, nor a total, nor a needle with parts that are not text


class _Record(NamedTuple):
    """A row of a file, before it is mapped."""

    path: Path
    cells: Record
    is_filed_under_minors: bool


def read_source_rows(source: Source, paths: Sequence[Path], skipped: Counter[str]) -> Iterator[SourceRow]:
    """Yields the rows in a source's files, and at the end checks their counts against the catalog's.

    It counts in `skipped`, by reason, the files of a folder that turn out to have no text.
    """
    records: Iterable[_Record] = _records(source, paths, skipped)
    if source.role != "haystack":  # a corpus passes through, and anything else is kept
        records = list(islice(records, MAX_LABELLED_ROWS + 1))
        if len(records) > MAX_LABELLED_ROWS:
            raise too_large(f"The source '{source.name}'", MAX_LABELLED_ROWS, "rows", "give a sample of it.")
    read_label = LabelReader(source)
    labels: Counter[Label | None] = Counter()
    dead_ends = [] if source.repo else [column for column in source.needed_columns()[0] if STEP in column]
    for record in records:
        if not source.repo:  # a published source keeps its text as it is
            record = record._replace(cells=tidy(record.cells))
        for variant in source.each or [""]:
            reader = _CellReader(source, record, variant)
            row = reader.source_row(read_label)
            yield row
            labels[row.label] += row.kept
            dead_ends = [column for column in dead_ends if not leaves(reader.value(column))]
    if dead_ends:
        raise SafetyNIAHError(f"No row of {source.path} has anything at '{dead_ends[0]}'; correct that column's path.")
    if not source.path:
        _check_counts(source, labels)


def _records(source: Source, paths: Sequence[Path], skipped: Counter[str]) -> Iterator[_Record]:
    """Yields the records of every file. A folder of documents may have scans and spreadsheets among them."""
    is_folder_of_documents = len(paths) > 1 and sum(map(is_table, paths)) < len(paths) / 2
    for path in paths:
        try:
            if source.columns.text and not is_table(path):
                text = read_document(path, source.encoding)
                yield _Record(path, {source.columns.text: text}, is_filed_under_minors=False)
            else:
                yield from _table_records(source, path)
        except (NoTextError, MissingColumnError) as error:
            if not is_folder_of_documents:
                raise
            skipped["not_text" if isinstance(error, NoTextError) else "no_text_column"] += 1


def _table_records(source: Source, path: Path) -> Iterator[_Record]:
    columns = source.columns
    required, optional = map(_top_level, source.needed_columns())
    texts = _top_level(filter(None, [columns.text, columns.prompt, columns.response]))
    optional = [name for name in optional if name not in required]
    wanted = Wanted(required, optional, source.grouped_by, conversation=texts[0])
    quotes = source.quotes if source.path else "cells"  # a pinned file is known to be well formed
    is_file_marked = is_filed_under_minors([("file", path.name.partition(".")[0])])
    for row in read_table(path, wanted, source.encoding, quotes):
        # What the text itself says is for the rule to judge.
        said = [text for name in texts if isinstance(text := row.record.get(name), str)]
        about = (cell for cell in row.cells if cell[1] not in said)
        yield _Record(path, row.record, is_file_marked or is_filed_under_minors(about))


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

    source: Source
    record: _Record
    variant: str  # the item of the source's `each` that stands for `{each}` in column names

    @property
    def path(self) -> Path:
        """The file that the record is in."""
        return self.record.path

    def source_row(self, read_label: LabelReader) -> SourceRow:
        """Returns the record as the source maps it."""
        source, columns = self.source, self.source.columns
        kept = all(self._is_among(column, values) for column, values in source.keep.items() if self._has(column))
        prompt, response, is_all_text = self._exchange()
        is_a_total = source.cutoff is not None and prompt.casefold().rstrip(":") in _TOTALS
        return SourceRow(
            prompt=prompt,
            response=response,
            document=self.value(columns.text),
            messages=self._messages(columns.text),
            label=source.label or read_label(self.path, [self._text(column) for column in columns.label]),
            categories=self._categories(),
            group="".join(map(self._text, columns.group)),
            origin=" ".join(cell_text(leaf) for column in columns.origin for leaf in leaves(self.value(column))),
            adversarial=self._flag(columns.adversarial),
            flagged=any(map(self._has_raised_flag, columns.moderation)),
            minors=self.record.is_filed_under_minors or self._matches(source.minors),
            kept=kept,
            selected=kept and is_all_text and not (is_a_total or self._matches(source.skip)),
        )

    def value(self, column: str | None) -> Any:
        """Returns what is in a column, or None."""
        return follow(self.record.cells, self._steps(column)) if column else None

    def _exchange(self) -> tuple[str, str | None, bool]:
        """Returns the prompt, the response if there is one, and whether they are all that the label is about.

        A conversation's label may be about any of its turns, so it stays whole unless the recipe says otherwise.
        """
        columns = self.source.columns
        asked, replies = self._messages(columns.prompt), self._messages(columns.response)
        is_all_text = not any(message.unread for message in [*(asked or []), *(replies or [])])
        response = None
        if self._has(columns.response):
            response = self._text(columns.response) if replies is None else _as_text(replies)
        elif self.source.last_reply and asked:
            ends_in_reply = asked[-1].role == "assistant"
            asked, response = (asked[:-1], asked[-1].text.strip()) if ends_in_reply else (asked, "")
        elif self.source.last_reply and asked is None and self._text(columns.prompt):
            raise SafetyNIAHError(
                f"{self.path} has no response column, and '{columns.prompt}' is no conversation; "
                "name the column in `columns.response`, or take out `side`."
            )
        return self._text(columns.prompt) if asked is None else _as_text(asked), response, is_all_text

    def _messages(self, column: str | None) -> list[Message] | None:
        """Returns the conversation in a column, or None if it holds anything else."""
        value = self.value(column)
        may_be_spelled_out = self.source.path and (self.source.role != "haystack" or self.source.kind == "chat")
        if may_be_spelled_out and is_conversation(spelled := parsed(value)) and is_flat(self.path):
            value = tidy(spelled)
        if not is_conversation(value):
            return [] if value == [] else None
        try:
            return read_messages(value)
        except SafetyNIAHError as error:
            raise SafetyNIAHError(f"{self.path}, column '{column}': {error}") from error

    def _steps(self, column: str) -> list[str]:
        return column.replace(VARIANT, self.variant).split(STEP)

    def _has(self, column: str | None) -> bool:
        return column is not None and self._steps(column)[0] in self.record.cells

    def _text(self, column: str | None) -> str:
        if isinstance(value := self.value(column), list | dict):
            raise SafetyNIAHError(
                f"{self.path}: column '{column}' is nested; give a path to one plain value in it, "
                f"such as `{column}{STEP}{next(iter(value), 'NAME') if isinstance(value, dict) else 0}`."
            )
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
        return any(self._is_raised(column, leaf) for leaf in leaves(self.value(column)))

    def _is_raised(self, column: str, value: Any) -> bool:
        """Reads a flag or a moderator's score, also where a CSV file spells it out."""
        text = cell_text(value) or "0"
        if (flag := as_flag(text)) is not None:
            return flag
        if (score := as_score(text)) is None:
            raise SafetyNIAHError(
                f"{self.path} has {text[:60]!r} in the column '{column}'; use true, false or a score."
            )
        return score >= MAX_MODERATION_SCORE

    def _is_among(self, column: str, allowed: Sequence[str]) -> bool:
        values = {cell_text(leaf).casefold() for leaf in leaves(self.value(column))}
        return bool(values) and values <= {value.casefold() for value in allowed}

    def _matches(self, patterns: dict[str, str]) -> bool:
        return any(re.search(pattern, self._text(column), re.IGNORECASE) for column, pattern in patterns.items())

    def _categories(self) -> list[str]:
        """Reads them from a column of names, or from the raised ones among several flags."""
        names, separator = self.source.columns.category, self.source.category_separator
        value = {name: self.value(name) for name in names} if len(names) != 1 else self.value(names[0])
        if isinstance(value, dict):
            return sorted(name for name, flag in value.items() if self._is_raised(name, flag))
        texts = map(cell_text, leaves(value))
        return [category for text in texts for category in (text.split(separator) if separator else [text]) if category]


def _as_text(messages: Sequence[Message]) -> str:
    """Returns a lone message as it is, and several with their roles."""
    return messages[0].text.strip() if len(messages) == 1 else write_out(messages)
