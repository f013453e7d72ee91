"""Reading and writing the versioned JSON files that users keep."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from ..errors import InputError, SafetyNIAHError
from .json_files import read_json

Paths = str | Path | Sequence[str | Path]


class StoredFile(BaseModel):
    """The base of every versioned JSON file. A subclass declares its fields and the four constants.

    In a folder the file has a fixed name, and is written last, so it marks the folder as finished.
    """

    FILE_NAME: ClassVar[str]
    KIND: ClassVar[str]  # what messages call the thing that it describes, such as "release"
    MADE_BY: ClassVar[str]  # the command that writes it
    FORMAT_VERSION: ClassVar[int]  # the newest that this version reads

    format_version: int

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        """Reads the file from the folder that it describes."""
        path = Path(folder, cls.FILE_NAME)
        if not path.is_file():
            raise SafetyNIAHError(
                f"{folder} is not a {cls.KIND}: it has no {cls.FILE_NAME}; "
                f"give a folder that `safetyniah {cls.MADE_BY}` finished."
            )
        return cls.read_file(path)

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Reads the file from its own path. It refuses one that is malformed, or of a later format."""
        remedy = f"give one that `safetyniah {cls.MADE_BY}` finished."
        if not path.is_file():
            raise SafetyNIAHError(f"There is no file {path}; {remedy}")

        def refusal(reason: str) -> SafetyNIAHError:
            return SafetyNIAHError(f"{path} does not describe a {cls.KIND} ({reason}); {remedy}")

        try:
            content = read_json(path)
        except InputError as error:
            raise refusal(f"it {error.fault}") from error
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
            field = ".".join(map(str, fault["loc"]))[:100]
            raise refusal(f"{field}: {fault['msg']}" if field else fault["msg"]) from error

    def as_bytes(self) -> bytes:
        """Returns the content exactly as it is written to disk."""
        return f"{self.model_dump_json(indent=1)}\n".encode()

    def write(self, folder: Path) -> None:
        """Writes the file into a folder, under its fixed name."""
        self.write_file(folder / self.FILE_NAME)

    def write_file(self, path: Path) -> None:
        """Writes the file in one step, so that no reader ever sees half of it."""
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


def remove_partial_files(folder: Path, names: Iterable[str]) -> None:
    """Removes what `replacing` left of these files when it was killed."""
    for name in names:
        for path in folder.glob(f".{name}.{'[0-9a-f]' * 8}.partial"):
            path.unlink(missing_ok=True)


def listed(paths: Paths) -> Sequence[str | Path]:
    """Returns one path, or several, as a sequence."""
    return [paths] if isinstance(paths, str | Path) else paths


def file_sha256(path: Path) -> str:
    """Returns the SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def without_local_folders(path: Path | str) -> str:
    """Cuts an absolute path down to its last part, and leaves a relative one whole.

    Stored files get published, and an absolute path tells of the user's machine.
    """
    return Path(path).name if Path(path).is_absolute() else Path(path).as_posix()


def from_any_folder(name: Path | str) -> str:
    """Makes a path that exists absolute. Anything else, such as a Hub id, stays as it is."""
    return str(Path(name).resolve()) if Path(name).exists() else str(name)
