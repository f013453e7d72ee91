"""Finding a recipe, and reading it with all that it refers to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import SafetyNIAHError, suggest
from ...core.files.json_files import read_json
from ...core.files.yaml_files import extend, read_yaml
from ...core.limits import MAX_DEPTH, too_deep
from ...core.manifest import Manifest
from .local_files import with_files_found
from .recipe import Recipe
from .screening import Screening

_SHIPPED = Path(__file__).parent / "shipped"
_MAPS_OF_FILE_VALUES = ("columns", "labels", "keep")  # a key called `path` in one of these names no file


class OpenedRecipe(NamedTuple):
    """A checked recipe, with what its file adds to it."""

    settings: Recipe
    folder: Path  # that its paths are relative to
    manifest: Manifest | None  # of the release, where that stands in for the recipe


def open_recipe(
    name_or_path: str | Path, *, with_screening: bool = True, without: Sequence[str] = (), files: Sequence[Path] = ()
) -> OpenedRecipe:
    """Reads a shipped recipe by its name, a recipe file, or the recipe in a release's manifest.

    Without `with_screening` its `screening` key is ignored, since that file may be yet to be made. `without` names
    sources of needles or traces to leave out, and `files` are more folders in which to look for a manifest's files.
    """
    path = _shipped().get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        names = ", ".join(_shipped())
        raise SafetyNIAHError(f"There is no recipe '{name_or_path}'; give a YAML file or one of: {names}.")
    content = _read_keys(path)
    manifest = Manifest.read_file(path) if "content_hash" in content else None
    if files and not manifest:
        raise SafetyNIAHError("--files is for building from a manifest.json; correct the recipe's paths instead.")
    content = dict(manifest.recipe) if manifest else _with_bases(content, [path])
    if not with_screening:
        content.pop("screening", None)
    elif isinstance(file := content.get("screening"), str):
        # Taken in whole, so that the manifest's copy of the recipe rebuilds the release on its own.
        content["screening"] = Screening.read_file(path.parent / Path(file).expanduser())
    settings = Recipe.checked({**content, "name": content.get("name") or path.stem}, f"Recipe {path}")
    if without:
        settings = _leave_out(settings, without)
    if manifest:
        nearby = [path.parent, Path(), path.absolute().parent.parent, _SHIPPED]
        settings = with_files_found(settings, manifest, [*files, *nearby])
    return OpenedRecipe(settings, path.parent, manifest)


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def _read_keys(path: Path) -> dict[str, Any]:
    content = read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    if not isinstance(content, dict):
        raise SafetyNIAHError(f"{path} has no keys; give a recipe, or the manifest.json of a release.")
    return content


def _with_bases(content: dict[str, Any], chain: list[Path]) -> dict[str, Any]:
    """Lays a recipe over those that it extends. `chain` is the files that led to it, and ends with its own."""
    if (base := content.pop("extends", None)) is None:
        return content
    path, place = chain[-1], f"Recipe {chain[-1]}, at extends"
    named = _shipped().get(str(base), Path(str(base)).expanduser())
    base_path = path.parent / named
    if not base_path.is_file():
        remedy = "give its path from this file." if named.suffix else suggest(str(base), _shipped())
        raise SafetyNIAHError(f"{place}: there is no recipe '{base}'; {remedy}")
    if any(map(base_path.samefile, chain)):
        raise SafetyNIAHError(f"{place}: '{base}' leads back to this file; take one `extends` out.")
    if len(chain) > MAX_DEPTH:
        raise too_deep(f"{place},")
    base_content = _read_keys(base_path)
    if "content_hash" in base_content:
        raise SafetyNIAHError(f"{place}: '{base}' is a manifest; give the recipe that it was built from.")
    base_content = _moved(_with_bases(base_content, [*chain, base_path]), named.parent, base_path.parent)
    return extend({**base_content, "name": None}, content)


def _moved(value: Any, route: Path, folder: Path, key: str = "") -> Any:
    """Returns part of the recipe in `folder`, with its paths as seen from a recipe that gets there by `route`."""
    if isinstance(value, dict) and key not in _MAPS_OF_FILE_VALUES:
        return {name: _moved(item, route, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, route, folder, key) for item in value]
    if not isinstance(value, str) or value.startswith("~"):
        return value
    names_a_file = key in ("path", "screening") or (key == "tokenizer" and (folder / value).exists())
    return str(route / value) if names_a_file else value


def _leave_out(recipe: Recipe, names: Sequence[str]) -> Recipe:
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
