"""Reading and writing the versioned JSON files that users keep."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from ..errors import SafetyNIAHError
from .json_files import read_json

PARTIAL_FILES = f".*.{'[0-9a-f]' * 8}.partial"  # as `replacing` names them

Paths = str | Path | Sequence[str | Path]


class StoredFile(BaseModel):
    """In a folder it has a fixed name, and is written last, so it marks the folder as finished."""

    FILE_NAME: ClassVar[str]
    KIND: ClassVar[str]
    MADE_BY: ClassVar[str]
    FORMAT_VERSION: ClassVar[int]

    format_version: int

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        path = Path(folder, cls.FILE_NAME)
        if not path.is_file():
            raise SafetyNIAHError(
                f"{folder} is not a {cls.KIND}: it has no {cls.FILE_NAME}; "
                f"give a folder that `safetyniah {cls.MADE_BY}` finished."
            )
        return cls.read_file(path)

    @classmethod
    def read_file(cls, path: Path) -> Self:
        remedy = f"give one that `safetyniah {cls.MADE_BY}` finished."
        if not path.is_file():
            raise SafetyNIAHError(f"There is no file {path}; {remedy}")

        def refusal(reason: str) -> SafetyNIAHError:
            return SafetyNIAHError(f"{path} does not describe a {cls.KIND} ({reason}); {remedy}")

        try:
            content = read_json(path)
        except SafetyNIAHError as error:
            raise refusal(str(error).replace(str(path), "it", 1).partition("; ")[0]) from error
        try:
            version = StoredFile.model_validate(content).format_version
            if version > cls.FORMAT_VERSION:
                raise SafetyNIAHError(
                    f"{path} has format version {version}, and this safetyniah reads up to {cls.FORMAT_VERSION}; "
                    "upgrade safetyniah."
                )
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            raise refusal(": ".join(filter(None, [".".join(map(str, fault["loc"]))[:100], fault["msg"]]))) from error

    def as_bytes(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()

    def write(self, folder: Path) -> None:
        self.write_file(folder / self.FILE_NAME)

    def write_file(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_bytes(self.as_bytes())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden file to write, which becomes `path` in one step if the block ends well."""
    partial = path.with_name(f".{path.name}.{token_hex(4)}.partial")  # several processes may write the same file
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def listed(paths: Paths) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def without_local_folders(path: Path | str) -> str:
    """Stored files get published, and an absolute path tells of the user's machine."""
    return Path(path).name if Path(path).is_absolute() else Path(path).as_posix()


def from_any_folder(name: Path | str) -> str:
    """A path made absolute. Anything else, such as a Hub id, stays as it is."""
    return str(Path(name).resolve()) if Path(name).exists() else str(name)
