"""What a build needs to get clean text from the entries of a recipe."""

from collections.abc import Iterable
from pathlib import Path
from typing import Final

from .cleaner import Cleaner
from .ledger import Ledger
from .reading.catalog import held_out_source
from .reading.fetch import check_remote_access, local_files, still_to_fetch
from .reading.reader import SourceReader
from .recipe.archive_section import Archive
from .recipe.recipe_inputs import Input
from .recipe.screening import Screener
from .token_counts import remote_tokenizer


class Inputs:
    """One build's reader and cleaner, and the ledger that both report to."""

    def __init__(
        self, folder: Path, *, screener: Screener | None = None, exclude: Iterable[str] = (), progress: bool = False
    ) -> None:
        self.folder: Final = folder  # that the recipe's paths are relative to
        self.progress: Final = progress
        self.ledger: Final = Ledger()
        self.reader: Final = SourceReader(self.ledger, progress=progress)
        self.cleaner: Final = Cleaner(self.ledger, screener, exclude)


def check_access(entries: Iterable[Input], folder: Path) -> None:
    """Raises if a file that these entries need is missing or may not be fetched, before anything is downloaded."""
    distinct = list({id(entry): entry for entry in entries}.values())
    sources = [entry.resolve(folder) for entry in distinct]
    for source in sources:
        if source.path:
            local_files(source)  # raises if there are none
    test_sets = [test_set for source in sources if (test_set := held_out_source(source))]
    first_files = {source.name: files[0] for source in sources + test_sets if (files := still_to_fetch(source))}
    tokenizers = [remote_tokenizer(entry, folder) for entry in distinct if isinstance(entry, Archive)]
    tokenizer_files = [("tokenizer", file) for file in tokenizers if file and not file.is_cached]
    check_remote_access([*first_files.items(), *tokenizer_files])
