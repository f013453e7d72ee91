"""Finding again the local files that a release was made from.

A manifest gets published, so it does not say where on the machine they were. It has their names and hashes, and a file
is taken only if both fit. Each build also notes the places in the user's cache, from which nothing is published.
"""

import glob
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import cached_assets_path
from pydantic import BaseModel

from ...core.errors import SafetyNIAHError
from ...core.files.stored import file_sha256, replacing
from ...core.manifest import Manifest, SourceEntry
from ..reading.fetch import local_files
from ..reading.reader import content_sha256
from .archive_section import Archive
from .recipe import Recipe
from .recipe_inputs import Input, Needles

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_SUBFOLDERS = ("", "*/", "*/*/")  # how far below a folder a file is looked for


def note_places(recipe: Recipe, folder: Path, sources: Sequence[SourceEntry]) -> None:
    """Notes where the files are that a build has read. `folder` is what the recipe's paths are relative to."""

    def note(entry: Input, name: str) -> Input:
        places = []
        if (source := _source_of(entry, name, sources)) and (path := entry.resolve(folder).path):
            places.append((source, path))
        if isinstance(entry, Archive) and (tokenizer := _tokenizer_of(sources)):
            places.append((tokenizer, folder / Path(entry.tokenizer).expanduser()))
        for source, path in places:
            with suppress(OSError):  # without a cache that can be written, the files are searched for
                if path.exists():
                    with replacing(_note_file(source, path.name)) as partial:
                        partial.write_text(str(path.absolute()), errors="surrogateescape")
        return entry

    _map_entries(recipe, note)


def with_files_found(recipe: Recipe, manifest: Manifest, folders: Sequence[Path]) -> Recipe:
    """Returns the manifest's recipe, reading each local file where it is now. It looks in and below the `folders`."""

    def find(entry: Input, name: str) -> Input:
        if isinstance(entry, Archive) and (tokenizer := _tokenizer_of(manifest.sources)):
            copies = _candidates(Path(entry.tokenizer), tokenizer, folders)
            if _HUB_ID.fullmatch(entry.tokenizer):  # it is local only if both parts fit
                copies = (path for path in copies if path.match(entry.tokenizer))
            if copy := next((path for path in copies if _tokenizer_sha256(path) == tokenizer.sha256), None):
                entry = entry.model_copy(update={"tokenizer": str(copy)})  # otherwise it is a Hub id
        if entry.path is None or (source := _source_of(entry, name, manifest.sources)) is None:
            return entry
        changed = None
        for path in _candidates(entry.path, source, folders):
            with suppress(SafetyNIAHError, OSError):  # another folder of that name, with nothing to read
                if content_sha256(local_files(entry.found_at(path).resolve(Path()))) == source.sha256:
                    return entry.found_at(path)
                changed = changed or path
        fault = f"{changed} is not the same" if changed else "it is not near the manifest or the current folder"
        raise SafetyNIAHError(
            f"The release was made from '{entry.path}', and {fault}; give --files the folder that holds the original, "
            "or build from the recipe."
        )

    found: Recipe = _map_entries(recipe, find)
    return found


def _map_entries(value: Any, change: Callable[[Input, str], Input], keys: tuple[str, ...] = ()) -> Any:
    """Returns a part of a recipe, which is under `keys`, with each entry that names text changed.

    `change` is given the entry, and what a manifest calls its source.
    """
    if isinstance(value, BaseModel):
        value = value.model_copy(update=_map_entries(dict(value), change, keys))
        return change(value, _source_name(value, keys)) if isinstance(value, Input) else value
    if isinstance(value, dict):
        return {name: _map_entries(item, change, (*keys, name)) for name, item in value.items()}
    return [_map_entries(item, change, keys) for item in value] if isinstance(value, list) else value


def _source_name(entry: Input, keys: Sequence[str]) -> str:
    if isinstance(entry, Needles):
        return entry.title
    if isinstance(entry, Archive):
        return entry.source
    return keys[-1] if keys[0] == "haystacks" else "-".join(keys)  # as in `archive-filler`


def _source_of(entry: Input, name: str, sources: Sequence[SourceEntry]) -> SourceEntry | None:
    """Returns what a manifest says of an entry, or None if its build did not read it."""
    return next((source for source in sources if (source.role, source.name) == (entry.ROLE, name)), None)


def _tokenizer_of(sources: Sequence[SourceEntry]) -> SourceEntry | None:
    return next((source for source in sources if source.role == "tokenizer"), None)


def _tokenizer_sha256(path: Path) -> str | None:
    file = path / "tokenizer.json" if path.is_dir() else path
    return file_sha256(file) if file.is_file() else None


def _note_file(source: SourceEntry, name: str) -> Path:
    identity = hashlib.sha256(f"{source.sha256}/{name}".encode()).hexdigest()
    return cached_assets_path("safetyniah", "local-files") / identity


def _candidates(recorded: Path, source: SourceEntry, folders: Sequence[Path]) -> Iterator[Path]:
    """Yields the files and folders that a recorded path may stand for, the likeliest first."""
    places = [folder / recorded.expanduser() for folder in folders]
    with suppress(OSError):
        places.insert(0, Path(_note_file(source, recorded.name).read_text(errors="surrogateescape")))
    yield from (path.absolute() for path in places if path.exists())
    if recorded.name not in ("", ".."):
        for subfolders in _SUBFOLDERS:
            for folder in folders:
                yield from sorted(folder.absolute().glob(subfolders + glob.escape(recorded.name)))
