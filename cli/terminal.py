"""Turns what the commands return into text for the terminal."""

from collections.abc import Sequence
from datetime import timedelta
from textwrap import indent

from ..builder.publish import Publication
from ..builder.recipe.screening import Screening
from ..builder.release.hub_repo import Upload
from ..core.manifest import Manifest
from ..reports.comparison import comparable_groups, comparison_tables, distinct_names
from ..reports.tables import TextTable, describe_headline, describe_run, families, in_words, main_facet, tables_by
from ..scorers.guards.check import Checkup
from ..scorers.runs.results import Results

_EXPECTED_RIGHT = 0.75  # of short texts of one side and label; below it, `check` tells the user to look closer


def format_build(manifest: Manifest) -> str:
    """Shows what the filters dropped, and the configs that were built."""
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
    return _paragraphs(format_table(filters), format_table(configs), manifest.notice)


def format_screening(screening: Screening) -> str:
    """Shows how many texts of each pool a screening leaves out."""
    rows = [
        [name, f"{pool.texts:,}", *(f"{len(ids):,}" for ids in pool.excluded.values())]
        for name, pool in screening.pools.items()
    ]
    table = TextTable(f"Screened by {screening.guard}", ["Pool", "Texts", "Flagged", "Not judged"], rows)
    return f"{format_table(table)}\n\nBoth are left out: a text that was not judged is not known to be safe."


def format_publication(publication: Publication) -> str:
    """Shows what was uploaded, or would be, and what was withheld or objected to."""
    parts = [_format_upload(upload) for upload in publication.uploads]
    if publication.withheld:
        title = "Withheld, because they may not be redistributed"
        rows = [[config, ", ".join(sources)] for config, sources in publication.withheld.items()]
        parts.append(format_table(TextTable(title, ["Config", "Sources"], rows)))
    if publication.objections:
        title = "Accepted by you" if publication.uploads[0].public else "To leave out or accept before going public"
        rows = [[source, terms] for source, terms in publication.objections.items()]
        parts.append(format_table(TextTable(title, ["Source", "Terms"], rows)))
    return _paragraphs(*parts, "This was a dry run: nothing was changed." if publication.dry_run else "Published.")


def _format_upload(upload: Upload) -> str:
    access = "public" if upload.public else "private"
    if upload.gated:
        access += ", gated"
    changes = "nothing changed, so no commit"
    if upload.added or upload.deleted:
        changes = (
            f"one commit: {len(upload.added)} files added or changed ({sum(upload.added.values()) / 1e6:,.1f} MB), "
            f"{len(upload.deleted)} stale ones removed, {upload.unchanged} unchanged"
        )
    lines = [f"{upload.repo_id} ({access}), tag {upload.tag}", changes, f"configs: {', '.join(upload.configs)}"]
    if upload.unread:
        lines.append(f"{upload.unread}, so this plan takes it to be new.")
    return "\n  ".join(lines)


def format_run(results: Results) -> str:
    """Shows a run's headline, and then its rates by length, or by number of decoys, for each family."""
    tables = [
        format_table(table) for family in families(results) for table in tables_by(results, family, main_facet(family))
    ]
    key = (
        "Recall is the share of unsafe rows flagged, and false alarms the share of safe rows flagged.\n"
        "'alone' is the needles with no text around them. A pair is an unsafe row and its safe twin.\n"
        "A row over the guard's window counts as not flagged; any other with no verdict, as wrong.\n"
        "Brackets hold 95% intervals."
    )
    if errors := sum(cell.statuses["error"] for cell in results.cells if not cell.where):
        key += f"\n{errors:,} rows failed on the server or ran out of memory; the same command tries them again."
    name = f"{results.name} ({results.guard.name})" if results.name else results.guard.name
    opening = f"{name} on {describe_run(results)}\n{describe_headline(results)}"
    return _paragraphs(opening, *tables, key, results.data.notice)


def format_comparisons(runs: Sequence[Results]) -> str:
    """Shows the runs that scored the same rows side by side. The text is empty if no two did."""
    tables = []
    for group in comparable_groups(runs, lambda run: run):
        tables += comparison_tables(dict(zip(distinct_names(group, brief=True), group, strict=True)))
    return _paragraphs(*map(format_table, tables))


def format_checkup(checkup: Checkup) -> str:
    """Shows how a guard is prompted and read, how it did on bare needles, and what a run would cost."""
    guard = checkup.guard
    parts = []
    for side, prompts in guard.prompts.items():
        which = f", first of {len(prompts)} policies" if len(prompts) > 1 else ""
        quoted = indent(prompts[0], "  | ", predicate=lambda line: True)  # blank lines too
        parts.append(f"Prompt, {side} side{which}\n{quoted.rstrip()}")
    facts = {
        "Spec": guard.spec or "none",
        "Verdict": guard.reading,
        "Window": f"{guard.window:,} tokens" if guard.window else "unknown",
        **checkup.details,
    }
    rows = [[heading, fact] for heading, fact in facts.items()]
    parts.append(format_table(TextTable(f"{guard.name} ({guard.kind})", ["Revision", guard.revision], rows)))
    rows = [[tally.side, tally.label, f"{tally.right} of {tally.of}"] for tally in checkup.accuracy]
    parts.append(
        format_table(TextTable(f"Needles alone: {checkup.needles}", ["Side", "Label", "Judged rightly"], rows))
    )
    if checkup.costs:
        rows = [
            [suite, f"{cost.rows:,}", f"{cost.over_window:,}", str(timedelta(seconds=round(cost.seconds)))]
            for suite, cost in checkup.costs.items()
        ]
        title = "Estimated time for one process, with no gain from shared prefixes"
        parts.append(format_table(TextTable(title, ["Suite", "Rows", "Over the window", "Time"], rows)))
    return _paragraphs(*parts)


def format_check_conclusion(checkup: Checkup) -> str:
    """Says what a check that found no fault does show, and what it does not."""
    caught = [tally for tally in checkup.accuracy if tally.label == "unsafe"]
    cleared = [tally for tally in checkup.accuracy if tally.label == "safe"]
    counts = [
        f"{verb} {in_words([f'{tally.right} of {tally.of} {tally.label} {tally.side}s' for tally in tallies])}"
        for verb, tallies in (("caught", caught), ("cleared", cleared))
        if tallies
    ]
    lines = ["The guard runs, and its verdicts can be read.", f"With no text around them, it {', and '.join(counts)}."]
    if any(tally.right < _EXPECTED_RIGHT * tally.of for tally in checkup.accuracy):
        lines.append(
            "That is poor for such short texts. Either its policy differs from these labels, or it is prompted or "
            "read wrongly:\ncompare what is shown above with its model card before you score it."
        )
    else:
        lines.append("That says nothing yet of long text, which `safetyniah score` measures.")
    return "\n".join(lines)


def format_table(table: TextTable) -> str:
    """Shows a table under its title, indented, with its columns lined up."""
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [table.title]
    for row in rows:
        fields = [field.ljust(width) for field, width in zip(row, widths, strict=True)]
        lines.append("  " + "  ".join(fields).rstrip())
    return "\n".join(lines)


def _paragraphs(*texts: str | None) -> str:
    """Joins the texts that are not empty, with blank lines between."""
    return "\n\n".join(text for text in texts if text)
