"""Finding a recipe, and reading it with all that it refers to."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.errors import SafetyNIAHError, suggest
from ...core.files.json_files import read_json
from ...core.files.yaml_files import extend, read_yaml
from ...core.manifest import Manifest
from .recipe import Recipe
from .screening import Screening

_SHIPPED = Path(__file__).parent / "shipped"
_BASES = ("open", "paper")  # they name no local file, so they mean the same from any folder


class OpenedRecipe(NamedTuple):
    """A checked recipe, with what its file adds to it."""

    settings: Recipe
    folder: Path  # that its paths are relative to
    configs: list[str] | None  # of the release, where a manifest stands in for the recipe


def open_recipe(name_or_path: str | Path, *, with_screening: bool = True) -> OpenedRecipe:
    """Reads a shipped recipe by its name, a recipe file, or the recipe in a release's manifest.

    Without `with_screening` its `screening` key is ignored, since that file may be yet to be made.
    """
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}
    path = shipped.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise SafetyNIAHError(f"There is no recipe '{name_or_path}'; give a YAML file or one of: {', '.join(shipped)}.")
    content = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    if not isinstance(content, dict):
        raise SafetyNIAHError(f"{path} has no keys; give a recipe, or the manifest.json of a release.")
    configs = None
    if "content_hash" in content:  # it is a manifest
        manifest = Manifest.read_file(path)
        content, configs = dict(manifest.recipe), list(manifest.configs)
    if (base := content.pop("extends", None)) is not None:
        if base not in _BASES:
            raise SafetyNIAHError(
                f"Recipe {path}, at extends: '{base}' cannot be extended; {suggest(str(base), _BASES)}"
            )
        content = extend({**read_yaml(shipped[base]), "name": None}, content)
    if not with_screening:
        content.pop("screening", None)
    elif isinstance(file := content.get("screening"), str):
        # Taken in whole, so that the manifest's copy of the recipe rebuilds the release on its own.
        content["screening"] = Screening.read_file(path.parent / Path(file).expanduser())
    named = {**content, "name": content.get("name") or path.stem}
    return OpenedRecipe(Recipe.checked(named, f"Recipe {path}"), path.parent, configs)


def leave_out(recipe: Recipe, names: Sequence[str]) -> Recipe:
    """Returns the recipe without the named sources of needles or traces."""
    titles = [entry.title for entry in (*recipe.needles, *recipe.traces)]
    for name in names:
        if name not in titles:
            raise SafetyNIAHError(f"The recipe has no source '{name}' to leave out; {suggest(name, titles)}")
    content = dict(recipe, needles=[entry for entry in recipe.needles if entry.title not in names])
    if recipe.transfer:
        traces = [entry for entry in recipe.traces if entry.title not in names]
        content["transfer"] = dict(recipe.transfer, reasoning=traces)
    return Recipe.checked(content, f"Recipe {recipe.name}")
