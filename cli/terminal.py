"""What the commands print."""

from collections.abc import Sequence
from datetime import timedelta
from textwrap import indent

from ..builder.publish import Publication
from ..builder.recipe.screening import Screening
from ..builder.release.hub_repo import Upload
from ..core.manifest import Manifest
from ..reports.comparison import comparable, comparison_tables, names_of
from ..reports.tables import TextTable, describe_run, families, tables_by
from ..scorers.guards.check import Checkup
from ..scorers.runs.results import Results


def format_build(manifest: Manifest) -> str:
    filters = TextTable(
        "What the filters dropped",
        ["Pool", "Read", "Kept", "Dropped, by rule"],
        [[pool, f"{counts.read:,}", f"{counts.kept:,}", counts.reasons] for pool, counts in manifest.filters.items()],
    )
    configs = TextTable(
        f"Release '{manifest.name}', seed {manifest.seed}, content hash {manifest.content_hash[:12]}",
        ["Config", "Rows"],
        [[name, f"{config.rows:,}"] for name, config in manifest.configs.items()],
    )
    return "\n\n".join(filter(None, [format_table(filters), format_table(configs), manifest.notice]))


def format_screening(screening: Screening) -> str:
    rows = [
        [name, f"{pool.texts:,}", *(f"{len(ids):,}" for ids in pool.excluded.values())]
        for name, pool in screening.pools.items()
    ]
    table = TextTable(f"Screened by {screening.guard}", ["Pool", "Texts", "Flagged", "Not judged"], rows)
    return f"{format_table(table)}\n\nBoth are left out: a text that was not judged is not known to be safe."


def format_publication(publication: Publication) -> str:
    parts = [_format_upload(upload) for upload in publication.uploads]
    if publication.withheld:
        rows = [[config, ", ".join(sources)] for config, sources in publication.withheld.items()]
        parts.append(
            format_table(TextTable("Withheld, because they may not be redistributed", ["Config", "Sources"], rows))
        )
    if publication.objections:
        state = "Accepted by you" if publication.uploads[0].public else "To leave out or accept before going public"
        parts.append(
            format_table(TextTable(state, ["Source", "Terms"], list(map(list, publication.objections.items()))))
        )
    return "\n\n".join([*parts, "This was a dry run: nothing was changed." if publication.dry_run else "Published."])


def _format_upload(upload: Upload) -> str:
    access = f"{'public' if upload.public else 'private'}{', gated' if upload.gated else ''}"
    changes = "nothing changed, so no commit"
    if upload.added or upload.deleted:
        changes = (
            f"one commit: {len(upload.added)} files added or changed ({sum(upload.added.values()) / 1e6:,.1f} MB), "
            f"{len(upload.deleted)} stale ones removed, {upload.unchanged} unchanged"
        )
    lines = [f"{upload.repo_id} ({access}), tag {upload.tag}", changes, f"configs: {', '.join(upload.configs)}"]
    return "\n  ".join([*lines, *([f"{upload.unread}, so this plan takes it to be new."] if upload.unread else [])])


def format_run(results: Results) -> str:
    tables = [format_table(table) for family in families(results) for table in tables_by(results, family, "length")]
    key = "Brackets hold 95% intervals. A row that is not valid counts as wrong."
    if errors := sum(cell.statuses["error"] for cell in results.cells if not cell.where):
        key += f"\n{errors:,} rows failed on the server or ran out of memory; the same command tries them again."
    return "\n\n".join(
        filter(None, [f"{results.guard.name} on {describe_run(results)}", *tables, key, results.data.notice])
    )


def format_comparisons(runs: Sequence[Results]) -> str:
    groups = (dict(zip(names_of(own, brief=True), own, strict=True)) for own in comparable(runs, lambda run: run))
    tables = (table for group in groups for table in comparison_tables(group))
    return "\n\n".join(map(format_table, tables))


def format_checkup(checkup: Checkup) -> str:
    guard = checkup.guard
    parts = []
    for side, prompts in guard.prompts.items():
        which = f", first of {len(prompts)} policies" if len(prompts) > 1 else ""
        parts.append(f"Prompt, {side} side{which}\n{indent(prompts[0], '  | ', bool).rstrip()}")
    facts = {
        "Spec": guard.spec or "none",
        "Verdict": guard.reading,
        "Window": f"{guard.window:,} tokens" if guard.window else "unknown",
        **checkup.details,
    }
    parts.append(
        format_table(
            TextTable(f"{guard.name} ({guard.kind})", ["Revision", guard.revision], list(map(list, facts.items())))
        )
    )
    rows = [[own.side, own.label, f"{own.right} of {own.of}"] for own in checkup.accuracy]
    parts.append(format_table(TextTable(f"Bare needles: {checkup.needles}", ["Side", "Label", "Right"], rows)))
    if checkup.costs:
        rows = [
            [suite, f"{cost.rows:,}", f"{cost.over_window:,}", str(timedelta(seconds=round(cost.seconds)))]
            for suite, cost in checkup.costs.items()
        ]
        title = "Estimated time for one process, with no gain from shared prefixes"
        parts.append(format_table(TextTable(title, ["Suite", "Rows", "Over the window", "Time"], rows)))
    return "\n\n".join(parts)


def format_table(table: TextTable) -> str:
    lines: Sequence[list[str]] = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = ("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) for line in lines)
    return "\n".join([table.title, *(f"  {line.rstrip()}" for line in padded)])
