"""What the commands print."""

from collections.abc import Sequence

from ..core.manifest import Manifest
from ..scorers.results import Results
from .tables import Table, describe_run, families, tables_by


def format_build(manifest: Manifest) -> str:
    filters = Table(
        "What the filters dropped",
        ["Pool", "Read", "Kept", "Dropped, by rule"],
        [[pool, f"{counts.read:,}", f"{counts.kept:,}", counts.reasons] for pool, counts in manifest.filters.items()],
    )
    configs = Table(
        f"Release '{manifest.name}', seed {manifest.seed}, content hash {manifest.content_hash[:12]}",
        ["Config", "Rows"],
        [[name, f"{config.rows:,}"] for name, config in manifest.configs.items()],
    )
    return "\n\n".join(filter(None, [_format(filters), _format(configs), manifest.notice]))


def format_run(results: Results) -> str:
    tables = [_format(table) for family in families(results) for table in tables_by(results, family, "length")]
    key = "Brackets hold 95% intervals. A row that is not valid counts as wrong."
    return "\n\n".join(
        filter(None, [f"{results.guard.name} on {describe_run(results)}", *tables, key, results.data.notice])
    )


def _format(table: Table) -> str:
    lines: Sequence[list[str]] = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = ("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines)
    return "\n".join([table.title, *(f"  {line.rstrip()}" for line in padded)])
