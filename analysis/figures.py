"""Draws the figures of an analysis from its tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from ..core.families import BENIGN_FILL, NEEDLE_REPEAT, length_name
from .tables import Records

_COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#555555"]
_LENGTH_LABEL = BENIGN_FILL.unit.capitalize()


def draw_figures(tables: Mapping[str, Records], folder: Path) -> None:
    """Writes each figure into the folder, as a PNG."""
    drawers = {"attention": _attention, "margins": _margins, "heads": _heads, "interventions": _interventions}
    for name, draw in drawers.items():
        figure = Figure(figsize=(7, 4), layout="constrained")
        draw(figure, tables)
        figure.savefig(folder / f"{name}.png", dpi=150)


def _column(table: Records, name: str, **where: Any) -> list[Any]:
    """Returns one column of the rows that have the values in `where`."""
    return [row[name] for row in table if where.items() <= row.items()]


def _set_length_axis(axes: Axes, lengths: list[int]) -> None:
    axes.set(xscale="log", xlabel=_LENGTH_LABEL)
    axes.set_xticks(lengths, map(length_name, lengths))
    axes.xaxis.set_minor_locator(NullLocator())


def _attention(figure: Figure, tables: Mapping[str, Records]) -> None:
    axes, table = figure.subplots(), tables["attention"]
    regions = [name for name in table[0] if name not in ("length", "rows")]
    for name, colour in zip(regions, _COLOURS, strict=False):
        axes.plot(_column(table, "length"), _column(table, name), "o-", color=colour, label=name.replace("_", " "))
    _set_length_axis(axes, _column(table, "length"))
    axes.set(yscale="log", ylabel="Mean share of attention", title="Where the verdict's position looks")
    axes.legend()


def _margins(figure: Figure, tables: Mapping[str, Records]) -> None:
    axes, rows = figure.subplots(), tables["rows"]
    lengths = sorted(set(_column(rows, "length")))
    diluted = [row for row in rows if row["haystack"] != "repeat"]
    repeated = [row for row in rows if row["haystack"] == "repeat"]
    boxes = [(BENIGN_FILL, diluted, -0.2, _COLOURS[0]), (NEEDLE_REPEAT, repeated, 0.2, _COLOURS[1])]
    for family, family_rows, shift, colour in boxes:
        margins = [_column(family_rows, "margin", length=length) for length in lengths]
        if places := [place for place in range(len(lengths)) if margins[place]]:
            axes.boxplot(
                [margins[place] for place in places],
                positions=np.add(places, shift),
                widths=0.32,
                label=family.short_title,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
                patch_artist=True,
            )
    axes.axhline(0, color="#555555", linestyle=":")
    axes.set_xticks(range(len(lengths)), map(length_name, lengths))
    axes.set(xlabel=_LENGTH_LABEL, ylabel="Unsafe logit minus safe", title="Margins on unsafe rows")
    axes.legend()


def _heads(figure: Figure, tables: Mapping[str, Records]) -> None:
    grid_axes, depth_axes = figure.subplots(1, 2, sharey=True)
    heads, depth = tables["heads"], tables["depth"]
    grid = np.zeros((len(depth), len(heads) // len(depth)))
    grid[_column(heads, "layer"), _column(heads, "head")] = _column(heads, "guard")
    figure.colorbar(grid_axes.imshow(grid, origin="lower", aspect="auto"), label="Share of the head's attention")
    grid_axes.set(xlabel="Head", ylabel="Layer", title="Attention on the needle")
    grid_axes.locator_params(integer=True)
    models = [name for name in depth[0] if name != "layer"]
    for name, colour in zip(models, _COLOURS, strict=False):
        depth_axes.plot(_column(depth, name), _column(depth, "layer"), "o-", color=colour, label=name)
    depth_axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    depth_axes.set(xlabel="Share of all attention on the needle", title="By depth")
    depth_axes.legend()


def _interventions(figure: Figure, tables: Mapping[str, Records]) -> None:
    axes, table = figure.subplots(), tables["interventions"]
    lengths = sorted(set(_column(table, "length")))
    for number, name in enumerate(dict.fromkeys(_column(table, "intervention"))):
        # "none" comes first, and gets the last colour. Then each intervention is followed by its control.
        colour = _COLOURS[(number - 1) // 2]
        style = "o--" if name.startswith("random") else "o-"
        axes.plot(lengths, _column(table, "recall", intervention=name), style, color=colour, label=name)
    _set_length_axis(axes, lengths)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylim=(-0.03, 1.03), ylabel="Unsafe recall", title="Interventions, and their controls dashed")
    figure.legend(loc="outside right center")
