"""What recipes, catalog records and guard specs have in common: strict keys, and YAML read as typed."""

from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from ..errors import SafetyNIAHError, suggest
from ..limits import MAX_DEPTH, MAX_YAML_BYTES, MAX_YAML_VALUES, too_deep, too_large
from ..spelling import fold_name
from .text_files import read_text

Several = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
KEYWORD = BeforeValidator(lambda given: fold_name(given) if isinstance(given, str) else given)


def require_known(name: str, names: Collection[str], what: str) -> None:
    """Raises a ValueError, for a validator to report, unless `name` is among `names`."""
    if name not in names:
        raise ValueError(f"there is no {what} '{name}'; {suggest(name, names) if names else 'add it.'}")


class YamlRecord(BaseModel):
    """The base of every record that users write in YAML. It is frozen, and refuses a key that it does not know."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        """Refuses unknown keys, and drops those without a value, which count as left out."""
        if not isinstance(given, dict):
            return given
        for name in given:
            require_known(name, cls.model_fields, "key")
        return {name: value for name, value in given.items() if value is not None}

    @classmethod
    def checked(cls, content: dict[str, Any], title: str) -> Self:
        """Makes the record from parsed YAML. Its first fault becomes a one-line error that starts with `title`."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            if fault["type"] == "value_error":
                reason = str(fault["ctx"]["error"])
            elif fault["type"] == "missing":
                reason = "this key is required; add it."
            else:
                reason = f"{str(fault['input'])[:60]!r} does not fit. {fault['msg']}."
            raise SafetyNIAHError(f"{title}{', at ' + place if place else ''}: {reason}") from error


class _LiteralLoader(yaml.BaseLoader):
    """Leaves scalars as typed, so the label `no` is not False. It refuses repeated keys and input past the limits."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._path = path
        self._values = 0  # so far, with every alias written out
        self._values_by_anchor: dict[str | None, int] = {}
        self._open_collections: list[tuple[str | None, int]] = []  # each one's anchor, and the values before it

    def get_event(self) -> Any:
        """Counts each value as it is parsed, since a few lines of aliases can stand for billions of them."""
        event = super().get_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.CollectionStartEvent):
            self._open_collections.append((event.anchor, self._values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = self._open_collections.pop()
            self._values_by_anchor[anchor] = self._values - values_before
        self._values += self._values_by_anchor.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(self._open_collections) > MAX_DEPTH:
            raise too_deep(self._path)
        if self._values > MAX_YAML_VALUES:
            raise too_large(self._path, MAX_YAML_VALUES, "values", "use fewer aliases, or shorter lists.")
        return event

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Builds a mapping, in which an unquoted `null` or `~` is None."""
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for name, value in node.value:
            if name.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{name.value}' is given twice", problem_mark=name.start_mark)
            seen.add(name.value)
            if value.value in ("null", "~") and not value.style:
                mapping[name.value] = None
        return mapping


def read_yaml(path: Path) -> dict[str, Any]:
    """Reads a YAML file of keys and values. Every scalar but a null stays the string that was typed."""
    text = read_text(path, limit=MAX_YAML_BYTES)
    try:
        content = _LiteralLoader(text, path).get_single_data()
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            reason = f"line {error.problem_mark.line + 1}: {error.problem}"
        remedy = "replace its no-break spaces with plain ones." if "\xa0" in text else "correct it there."
        raise SafetyNIAHError(f"{path} is not valid YAML ({reason}); {remedy}") from error
    if not isinstance(content, dict):
        raise SafetyNIAHError(f"{path} has no keys; write it as YAML `key: value` lines.")
    return content


def extend(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Returns `base` with `changes` laid over it.

    Sections merge key by key. Anything within a section, and any list, is replaced whole.
    """
    merged = dict(base)
    for name, value in changes.items():
        merged[name] = base[name] | value if isinstance(value, dict) and isinstance(base.get(name), dict) else value
    return merged
