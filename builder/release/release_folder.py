"""Replacing the release in a folder so that a kill at any moment leaves a whole one, or none."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ...core.errors import SafetyNIAHError
from ...core.files.ours import is_ours, require_ours
from ...core.manifest import Manifest
from ...dataset_card.card import CARD_NAME, is_card
from .shards import is_shard
from .sheets import PAIR_SHEET, is_credits_sheet, is_pair_sheet

_WORK = ".building"  # hidden, so that `datasets` never finds the shards in it
_HASH = "[0-9a-f]" * 12
# The names that we give the files that a manifest lists, each with the sign of such a file.
_SIGNS_BY_PATTERN = {f"data/*/*-{_HASH}-{'[0-9]' * 5}.parquet": is_shard, f"credits/*-{_HASH}.csv": is_credits_sheet}
LISTED_FILES = tuple(_SIGNS_BY_PATTERN)


def check_destination(out: Path, only_configs: Collection[str] | None) -> None:
    """Refuses a folder in which a build would destroy something that it does not replace."""
    require_ours(out, {Manifest.FILE_NAME: Manifest.read_file, CARD_NAME: is_card, PAIR_SHEET: is_pair_sheet})
    if is_ours(out / Manifest.FILE_NAME, Manifest.read_file):
        earlier = Manifest.read(out)
        if only_configs is not None and (lost := [name for name in earlier.configs if name not in only_configs]):
            raise SafetyNIAHError(
                f"{out} holds a release with {len(lost)} configs that this choice leaves out, such as {lost[0]}; "
                "build into another folder, or build every config."
            )
    elif (out / "data").exists() and not (out / _WORK).exists():  # a killed build leaves both
        raise SafetyNIAHError(f"{out} is not a release, yet has its own data; build into a new or empty folder.")


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """Yields an empty folder to write a whole release in. If the block ends well, it becomes the release in `out`."""
    work = out / _WORK
    staged = work / "release"
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout as error:
        raise SafetyNIAHError(f"Another build is writing to {out}; wait for it or choose another folder.") from error
    with lock:
        shutil.rmtree(staged, ignore_errors=True)  # left by a build that was killed
        staged.mkdir()
        try:
            yield staged
            _move_in(staged, out)
        finally:
            shutil.rmtree(staged, ignore_errors=True)
    shutil.rmtree(work, ignore_errors=True)


def _move_in(staged: Path, out: Path) -> None:
    """Moves a staged release into place.

    New shards go in beside the old ones, then the two files that list shards switch over, then old shards go.
    """
    listed = {file.path for file in Manifest.read(staged).files()}
    has_sheet = (staged / PAIR_SHEET).exists()
    sheets = [PAIR_SHEET] if has_sheet else []
    for name in (*listed, *sheets, CARD_NAME, Manifest.FILE_NAME):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).replace(out / name)
    if not has_sheet and is_ours(out / PAIR_SHEET, is_pair_sheet):
        (out / PAIR_SHEET).unlink()
    # Found by name, not from the old manifest, so that shards stranded by a killed build go too.
    for pattern, sign in _SIGNS_BY_PATTERN.items():
        for path in list(out.glob(pattern)):
            if path.relative_to(out).as_posix() not in listed and is_ours(path, sign):
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()
