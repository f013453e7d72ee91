"""Finding and parsing a recipe file."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ..core.errors import SafetyNIAHError
from .recipe import Recipe
from .tables import read_text

_SHIPPED = Path(__file__).parent / "recipes"


class _LiteralLoader(yaml.BaseLoader):
    """Leaves scalars as typed, so the label `no` is not False, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for name, value in node.value:
            if name.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{name.value}' is given twice", problem_mark=name.start_mark)
            seen.add(name.value)
            if value.value in ("null", "~") and not value.style:
                del mapping[name.value]
        return mapping


def find_recipe(name_or_path: str | Path) -> Path:
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}
    path = shipped.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise SafetyNIAHError(f"There is no recipe '{name_or_path}'; give a YAML file or one of: {', '.join(shipped)}.")
    return path


def load_recipe(path: Path) -> Recipe:
    try:
        content = yaml.load(read_text(path), _LiteralLoader)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            reason = f"line {error.problem_mark.line + 1}: {error.problem}"
        raise SafetyNIAHError(f"Recipe {path} is not valid YAML ({reason}); correct it there.") from error
    if not isinstance(content, dict):
        raise SafetyNIAHError(f"Recipe {path} has no keys; write it as YAML `key: value` lines.")
    try:
        return Recipe.model_validate({"name": path.stem, **content})
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        if fault["type"] == "value_error":
            reason = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            reason = "this key is required; add it."
        else:
            reason = f"{str(fault['input'])[:60]!r} does not fit. {fault['msg']}."
        raise SafetyNIAHError(f"Recipe {path}{', at ' + place if place else ''}: {reason}") from error
