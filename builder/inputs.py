"""Reading a recipe's files, and keeping the account of them that the manifest gives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import SafetyNIAHError
from ..core.manifest import FilterCounts, SourceEntry
from ..core.stored import file_sha256
from ..core.text import Text
from ..filters.rule import Rule, apply_rules
from .catalog import Source
from .recipe import UNKNOWN_LICENSE, InputFile
from .tables import Record, read_table


def license_of(file: InputFile, upstream: Source | None = None) -> str:
    return file.license or (upstream.license if upstream else UNKNOWN_LICENSE)


@dataclass
class Inputs:
    folder: Path  # of the recipe file
    sources: list[SourceEntry] = field(default_factory=list)
    filters: dict[str, FilterCounts] = field(default_factory=dict)
    ids_read: set[str] = field(default_factory=set)

    def path(self, file: InputFile) -> Path:
        return self.folder / file.path.expanduser()

    def read(
        self,
        file: InputFile,
        *,
        name: str,
        role: str,
        required: Collection[str],
        optional: Collection[str] = (),
        upstream: Source | None = None,
    ) -> list[Record]:
        records = read_table(self.path(file), required, optional)
        credit = file.credit or (upstream.credit if upstream else None)
        sha256 = file_sha256(self.path(file))
        self.sources.append(
            SourceEntry(name=name, role=role, sha256=sha256, license=license_of(file, upstream), credit=credit)
        )
        return records

    def clean(self, texts: list[Text], rules: Sequence[Rule], pool_of: Callable[[Text], str]) -> list[Text]:
        self.ids_read.update(text.id for text in texts)
        kept, counts = apply_rules(texts, rules, pool_of)
        self.filters.update(counts)
        return kept

    def check_exclusions(self, exclude: Collection[str]) -> None:
        """A mistyped id would leave in the very text that the maintainer meant to take out."""
        unknown = [name for name in exclude if name not in self.ids_read]
        if unknown:
            raise SafetyNIAHError(
                f"`exclude` lists '{unknown[0]}', which is the id of no needle or archive prompt; "
                "copy ids from the `needle_id` column or from archive_pairs.csv."
            )
