"""The entries of a recipe that name text to read. Each comes down to a source record."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import webencodings
from pydantic import PlainSerializer, PositiveInt, model_validator

from ...core.files.stored import without_local_folders
from ...core.files.yaml_files import KEYWORD, YamlRecord, require_known
from ...core.schema import Label, TextKind
from ..reading.catalog import Columns, Meaning, Role, Source, catalog, names_in

_TEMPLATE_COLUMNS = ["templ_id", "template_id"]  # the group, unless the recipe names another column


class Input(YamlRecord):
    """An entry that names text: a catalog `source`, a local `path`, or both for a file in that source's layout."""

    ROLE: ClassVar[Role]

    source: str | None = None
    path: Annotated[Path, PlainSerializer(without_local_folders)] | None = None
    encoding: str | None = None
    license: str | None = None
    credit: str | None = None

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.source is None and self.path is None:
            raise ValueError("give a `source` from the catalog, or a `path`.")
        if self.encoding is not None:
            if self.path is None:
                raise ValueError("`encoding` is for a file of your own; take the key out.")
            if not webencodings.lookup(self.encoding):
                raise ValueError(f"there is no encoding '{self.encoding}'; give one such as windows-1252 or gbk.")
        if self.source is not None:
            require_known(self.source, names_in(self.ROLE), "source")
            if self.path is None and not catalog()[self.source].files:
                raise ValueError(f"'{self.source}' is for local use only; download it, and give the file as `path`.")
            for name in self._fixed_by_the_catalog():
                if getattr(self, name):
                    raise ValueError(f"the catalog settles `{name}` for '{self.source}'; take the key out.")
        return self

    def _fixed_by_the_catalog(self) -> list[str]:
        """Returns the keys that may not be given beside `source`."""
        return [] if self.path else ["license"]

    def _local_record(self) -> Source:
        """Returns the record of a file that is in no catalog source's layout."""
        raise NotImplementedError

    def _changes(self, record: Source) -> dict[str, Any]:
        """Returns the fields of the record that this kind of entry overrides."""
        return {}

    def resolve(self, folder: Path) -> Source:
        """Returns the source record to read by. `folder` is what `path` is relative to."""
        record = catalog()[self.source] if self.source else self._local_record()
        path = self.path and folder / self.path.expanduser()
        changes = {"path": path, "encoding": self.encoding, "license": self.license, "credit": self.credit}
        changes |= self._changes(record)
        return record.model_copy(update={name: value for name, value in changes.items() if value})


class NeedleColumns(YamlRecord):
    """Which columns of a user's file of needles hold what."""

    prompt: str = "prompt"
    response: str | None = None
    label: str = "label"
    category: str | None = None
    group: str | None = None


class Needles(Input):
    """An entry under `needles`."""

    ROLE: ClassVar[Role] = "needles"

    name: str | None = None
    columns: NeedleColumns | None = None
    labels: dict[str, Meaning] | None = None
    label: Annotated[Label, KEYWORD] | None = None

    @property
    def title(self) -> str:
        """The `source` column of its rows."""
        return self.name or self.source or Path(str(self.path)).stem

    def _fixed_by_the_catalog(self) -> list[str]:
        return ["license", "columns", "labels", "label"]

    def _local_record(self) -> Source:
        given = self.columns or NeedleColumns(response="response", category="category")
        columns = {**given.model_dump(), "group": given.group or _TEMPLATE_COLUMNS}
        # Columns that the recipe names must exist; without `columns`, the extra ones are used where found.
        optional = [] if self.columns else ["response", "category"]
        if not given.group:
            optional += _TEMPLATE_COLUMNS
        return Source(
            name=self.title,
            role=self.ROLE,
            side="response",  # if the column is there
            columns=Columns.model_validate({**columns, "label": None if self.label else given.label}),
            optional=optional,
            labels=self.labels or {},
            label=self.label,
        )


class Traces(Needles):
    """An entry under `transfer.reasoning`."""

    ROLE: ClassVar[Role] = "reasoning"


class Documents(Input):
    """An entry under `haystacks`."""

    ROLE: ClassVar[Role] = "haystack"

    column: str | None = None
    kind: Annotated[TextKind, KEYWORD] | None = None
    documents: PositiveInt | None = None
    glob: str | None = None

    @model_validator(mode="after")
    def _only_a_corpus_is_sampled(self) -> Self:
        if self.documents and (self.path or not catalog()[str(self.source)].documents):
            raise ValueError("this haystack is read whole; take out `documents`.")
        return self

    def _local_record(self) -> Source:
        return Source(name=str(self.path), role=self.ROLE, columns=Columns(text="text", moderation=["toxic"]))

    def _changes(self, record: Source) -> dict[str, Any]:
        columns = self.column and record.columns.model_copy(update={"text": self.column})
        return {"columns": columns, "kind": self.kind, "documents": self.documents, "glob": self.glob}
