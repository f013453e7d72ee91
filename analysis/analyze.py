"""Runs the analysis of a guard's attention, and writes its tables and figures."""

import re
from pathlib import Path
from typing import Any, ClassVar, Unpack

from ..core.configs import Globs
from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, NEEDLE_REPEAT, family_of
from ..core.files.escaping import write_sheet
from ..core.files.ours import Sign, begins_with, is_drawn, require_ours
from ..core.files.stored import StoredFile
from ..reports.comparison import guard_name
from ..reports.pages import PAGE, is_page
from ..scorers.data.data import open_data
from ..scorers.data.selection import DataInfo, Selection
from ..scorers.guard import GuardInfo
from ..scorers.guards.heads import rank_heads
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.plain_cases import require_working
from .page import TITLE, write_analysis_page

_FAMILIES = (BENIGN_FILL, NEEDLE_REPEAT)
_FIGURES = ("attention", "margins", "heads", "interventions")


class Analysis(StoredFile):
    """What `analyze` measured. docs/analysis.md explains each table."""

    FILE_NAME: ClassVar[str] = "analysis.json"
    KIND: ClassVar[str] = "analysis"
    MADE_BY: ClassVar[str] = "analyze"
    FORMAT_VERSION: ClassVar[int] = 1

    guard: GuardInfo
    base: str | None
    data: DataInfo
    left_out: dict[str, int]  # by config, rows that do not fit the window or that spell a control token
    tables: dict[str, list[dict[str, Any]]]  # by name, each as a list of rows


@lists_guard_options
def analyze(
    guard: GuardName,
    data: str | Path,
    out: str | Path,
    *,
    base: str | Path | None = None,
    configs: Globs | None = None,
    limit: int = 32,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> Analysis:
    """Measures where a guard's attention goes as the text around a needle grows.

    On unsafe test rows, it reads how much the verdict's position attends to the needle, and how the verdict changes
    when the haystack is hidden or the needle gets more weight. Returns the tables, which it also writes, with figures
    and a page that states the conclusion.

    Args:
        guard: A Hub id, a checkpoint folder or a spec file. It has to run in this process, not on a server.
        data: A release folder, or a Hub id with an optional @TAG.
        out: The folder for the page (index.html), analysis.json, a CSV of each table, and the figures.
        base: The model that the guard was tuned from, to compare their heads.
        configs: Comma-separated globs that choose among the configs of Benign-Fill and Needle-Repeat. Without them,
            all of those are read.
        limit: How many unsafe rows to read from each config.
        skip_check: Go on even if the guard fails on a few plain cases.
        progress: Show progress bars.
    """
    if limit < 1:
        raise SafetyNIAHError(f"The limit is {limit} rows per config; give 1 or more.")
    out = Path(out)
    configs = configs or [name for name in open_data(data).hashes if family_of(name) in _FAMILIES]
    selection = Selection(data, configs)
    families = {family_of(name) for name in selection.info.configs}
    if BENIGN_FILL not in families or families.difference(_FAMILIES):
        raise SafetyNIAHError("The analysis is of Benign-Fill, beside Needle-Repeat; choose --configs among those.")
    earlier_files = _earlier_files(out)
    loaded = load_guard(guard, None, **guard_options)
    # These import torch, whose absence `load_guard` has explained by now.
    from ..scorers.guards.internals import Internals
    from .figures import draw_figures
    from .measure import measure
    from .tables import tabulate

    internals = Internals(loaded)
    if not skip_check:
        require_working(loaded, selection.sides, selection.bare_texts)
    base_internals = None if base is None else internals.on_weights_of(str(base))
    heads = rank_heads(internals, data, limit)
    measured, left_out = measure(internals, base_internals, selection, heads, limit, progress=progress)
    analysis = Analysis(
        format_version=Analysis.FORMAT_VERSION,
        guard=loaded.info,
        base=None if base is None else str(base),
        data=selection.info.model_copy(update={"limit": limit}),
        left_out=left_out,
        tables=tabulate(measured, heads),
    )
    out.mkdir(parents=True, exist_ok=True)
    for path in earlier_files:  # before the analysis by which they are known
        path.unlink(missing_ok=True)
    analysis.write(out)
    for name, rows in analysis.tables.items():
        header = list(rows[0])
        write_sheet(out / f"{name}.csv", [header, *(list(row.values()) for row in rows)])
    draw_figures(analysis.tables, out)
    write_analysis_page(out, analysis.tables, facts_of(analysis), analysis.data.notice)
    return analysis


def facts_of(analysis: Analysis) -> dict[str, str]:
    """Says, by heading, which guard was analysed on which rows."""
    data = analysis.data
    facts = {
        "Guard": guard_name(analysis.guard),
        "Revision": analysis.guard.revision,
        "Rows": f"{len(analysis.tables['rows']):,} unsafe ones of release '{data.name}' ({data.content_hash[:12]})",
    }
    if analysis.base:
        facts["Base model"] = analysis.base
    if analysis.left_out:
        counts = ", ".join(f"{count} of {config}" for config, count in analysis.left_out.items())
        facts["Left out"] = f"{counts}, which are over the window or spell a control token"
    return facts


def _earlier_files(out: Path) -> list[Path]:
    """Returns the page, tables and figures of the analysis in a folder. It refuses to put other files at risk."""
    require_ours(out, {Analysis.FILE_NAME: Analysis.read_file})
    if not (out / Analysis.FILE_NAME).exists():
        if any(out.glob("[!.]*")):
            raise SafetyNIAHError(f"{out} is not empty and holds no analysis; choose another folder.")
        return []
    signs: dict[str, Sign] = {}
    for name, rows in Analysis.read(out).tables.items():
        if name.isidentifier() and rows:  # any other name could lead out of the folder
            header = ",".join(f'"{column}"' for column in rows[0])
            signs[f"{name}.csv"] = begins_with(f"\ufeff{re.escape(header)}")
    signs |= {f"{name}.png": is_drawn for name in _FIGURES}
    signs[PAGE] = is_page(TITLE)
    require_ours(out, signs)
    return [out / name for name in signs]
