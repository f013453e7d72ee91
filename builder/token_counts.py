"""Counting the tokens of joined prompts without tokenizing the joined text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..core.files.hub import hub_errors
from ..core.files.remote_files import RemoteFile, download
from ..core.files.stored import file_sha256, without_local_folders
from ..core.manifest import SourceEntry
from .recipe.archive_section import Archive
from .rows import SEPARATOR

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class JoinCosts:
    """What each prompt adds to an archive. Joined prompts hold sum(inner) + opening[first] + closing[last] tokens."""

    inner: Counts  # a prompt between two others, with one separator
    opening: Counts  # corrections for standing first, and last, where a seam is missing
    closing: Counts


def remote_tokenizer(section: Archive, folder: Path) -> RemoteFile | None:
    """Returns the Hub file of the section's tokenizer, or None if it names a local one."""
    is_local = (folder / Path(section.tokenizer).expanduser()).exists()
    return None if is_local else RemoteFile("model", section.tokenizer, section.tokenizer_revision, "tokenizer.json")


class TokenCounter:
    """Counts tokens with the tokenizer of a recipe's `archive` section."""

    def __init__(self, section: Archive, folder: Path) -> None:
        file = folder / Path(section.tokenizer).expanduser()
        with hub_errors(
            f"Cannot load the tokenizer '{section.tokenizer}'",
            "set archive.tokenizer to a Hub id or a folder that has a tokenizer.json.",
        ):
            if remote := remote_tokenizer(section, folder):
                file = download(remote)
            elif file.is_dir():
                file /= "tokenizer.json"
            self._tokenizer = Tokenizer.from_file(str(file))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        name = without_local_folders(section.tokenizer)
        self.source = (  # for the manifest
            SourceEntry(name=name, role="tokenizer", sha256=file_sha256(file), revision=section.tokenizer_revision)
        )

    def count(self, texts: Sequence[str]) -> Counts:
        """Returns how many tokens each text has, without special ones."""
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return np.array([len(encoding) for encoding in encodings], dtype=np.int64)

    def join_costs(self, texts: Sequence[str]) -> JoinCosts:
        """Measures what each text adds to an archive.

        A separator merges with the punctuation around it, so each prompt is counted with it in place.
        """
        before, after = f"a{SEPARATOR}", f"{SEPARATOR}a"  # "a" stands in for any neighbour
        between = self.count([before + text + after for text in texts])
        neighbours = self.count([f"a{SEPARATOR}a"])[0]
        return JoinCosts(
            inner=between - neighbours,
            opening=self.count([text + after for text in texts]) - between,
            closing=self.count([before + text for text in texts]) - between + neighbours,
        )
