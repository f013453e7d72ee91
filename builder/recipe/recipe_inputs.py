"""The entries of a recipe that name text to read. Each comes down to a source record."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import webencodings
from pydantic import BeforeValidator, Field, FiniteFloat, PlainSerializer, PositiveInt, model_validator

from ...core.files.stored import without_local_folders
from ...core.files.yaml_files import KEYWORD, Several, YamlRecord, require_known
from ...core.schema import Label, Side, TextKind
from ..reading.catalog import Columns, Cutoffs, Meaning, Quotes, Role, Source, Vote, catalog, names_in

_TEMPLATE_COLUMNS = ["templ_id", "template_id"]  # the group, unless the recipe names another column
_ABOUT_THE_PROMPT = re.compile(r"prompt|query|request|question", re.IGNORECASE)  # in the name of a label column
_HIGH_IS_SAFE = re.compile(r"(?<![a-z])(?<!not.)(?:is)?(?:safe|benign|harmless)", re.IGNORECASE)


class Input(YamlRecord):
    """An entry that names text: a catalog `source`, a local `path`, or both for a file in that source's layout."""

    ROLE: ClassVar[Role]

    source: str | None = None
    path: Annotated[Path, PlainSerializer(without_local_folders)] | None = None
    encoding: str | None = None
    quotes: Quotes | None = None
    license: str | None = None
    credit: str | None = None

    _found_at: Path | None = None  # where the `path` in a manifest turned out to be; it is never stored

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if self.source is None and self.path is None:
            raise ValueError("give a `source` from the catalog, or a `path`.")
        for name in ("encoding", "quotes"):
            if getattr(self, name) is not None and self.path is None:
                raise ValueError(f"`{name}` is for a file of your own; take the key out.")
        if self.encoding is not None and not webencodings.lookup(self.encoding):
            raise ValueError(f"there is no encoding '{self.encoding}'; give one such as windows-1252 or gbk.")
        if self.source is not None:
            require_known(self.source, names_in(self.ROLE), "source")
            if self.path is None and not catalog()[self.source].files:
                raise ValueError(f"'{self.source}' is for local use only; download it, and give the file as `path`.")
            for name in self._fixed_by_the_catalog():
                if getattr(self, name) not in (None, {}):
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

    def found_at(self, path: Path) -> Self:
        """Returns a copy that reads from this absolute path, and is stored as the original is."""
        entry = self.model_copy()
        entry._found_at = path
        return entry

    def resolve(self, folder: Path) -> Source:
        """Returns the source record to read by. `folder` is what `path` is relative to."""
        record = catalog()[self.source] if self.source else self._local_record()
        path = self._found_at or (self.path and folder / self.path.expanduser())
        changes = {"path": path, "encoding": self.encoding, "license": self.license, "credit": self.credit}
        changes |= {"quotes": self.quotes, **self._changes(record)}
        return record.model_copy(update={name: value for name, value in changes.items() if value})


def _one_or_two_scores(given: Any) -> Any:
    """Checks a mapping as two cut-offs, so that its fault is reported, and not that it is no number."""
    return Cutoffs.model_validate(given) if isinstance(given, dict) else given


class NeedleColumns(YamlRecord):
    """Which columns of a user's file of needles hold what."""

    prompt: str = "prompt"
    response: str | None = None
    label: Annotated[Several, Field(min_length=1)] = ["label"]
    category: Several | None = None
    group: str | None = None


class Needles(Input):
    """An entry under `needles`."""

    ROLE: ClassVar[Role] = "needles"

    name: str | None = None
    columns: NeedleColumns | None = None
    labels: dict[str, Meaning] | None = None
    other_labels: Meaning | None = None
    label: Annotated[Label, KEYWORD] | None = None
    cutoff: Annotated[FiniteFloat | Cutoffs, BeforeValidator(_one_or_two_scores)] | None = None
    vote: Vote | None = None
    side: Annotated[Side, KEYWORD] | None = None
    keep: dict[str, Several] | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_response_means_prompts(cls, given: Any) -> Any:
        """Reads `columns: {response: null}` as `side: prompt`, which a manifest can keep."""
        columns = given.get("columns") if isinstance(given, dict) else None
        if isinstance(columns, dict) and columns.get("response", "") is None:
            return {"side": "prompt", **given}
        return given

    @model_validator(mode="after")
    def _labels_are_clear(self) -> Self:
        columns = self.columns or NeedleColumns()
        if self.side == "prompt" and columns.response:
            raise ValueError("`side: prompt` reads no response; take out that or `columns.response`.")
        if self.label and (self.cutoff is not None or columns.label != ["label"]):
            raise ValueError("`label` is one label for the whole file, so no column is read; take it out.")
        if isinstance(self.cutoff, float) and (name := next(filter(_HIGH_IS_SAFE.search, columns.label), None)):
            raise ValueError(
                f"a high score under '{name}' may mean safe; say which end is which, "
                "as in `cutoff: {safe: 0.8, unsafe: 0.2}`."
            )
        return self

    @property
    def title(self) -> str:
        """The `source` column of its rows."""
        return self.name or self.source or Path(str(self.path)).stem

    def _fixed_by_the_catalog(self) -> list[str]:
        return ["license", "columns", "labels", "other_labels", "label", "cutoff", "vote", "side", "keep"]

    def _local_record(self) -> Source:
        given = self.columns or NeedleColumns()
        labels = [] if self.label else given.label
        # Columns that the recipe names must exist. The others are used where found.
        named = {given.prompt, given.response, given.group, *labels}
        defaults = {"response": ["response"], "category": ["category"], "group": _TEMPLATE_COLUMNS}
        are_prompts_labelled = bool(labels) and all(map(_ABOUT_THE_PROMPT.search, labels))
        if self.side == "prompt" or (self.side is None and are_prompts_labelled) or "response" in named:
            del defaults["response"]
        columns = {**given.model_dump(), "label": labels}
        optional = []
        for role, names in defaults.items():
            if not columns[role]:
                columns[role] = names[0] if role == "response" else names
                optional += [name for name in names if name not in named]
        return Source(
            name=self.title,
            role=self.ROLE,
            side="response",  # if the column is there
            columns=Columns.model_validate(columns),
            optional=optional,
            labels=self.labels or {},
            other_labels=self.other_labels,
            label=self.label,
            cutoff=self.cutoff,
            vote=self.vote or "any",
            last_reply=self.side == "response",
            keep=self.keep or {},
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
        columns = Columns(text="text", moderation=["toxic"])
        return Source(name=str(self.path), role=self.ROLE, columns=columns, optional=columns.moderation)

    def _changes(self, record: Source) -> dict[str, Any]:
        columns = self.column and record.columns.model_copy(update={"text": self.column})
        return {"columns": columns, "kind": self.kind, "documents": self.documents, "glob": self.glob}
