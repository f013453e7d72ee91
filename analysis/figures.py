"""Draws the figures of an analysis from its tables."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from ..core.families import BENIGN_FILL, length_name
from .records import Records, Tables, where

_COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#555555"]
_HEIGHTS = {"heads": 5.6, "interventions": 4.4}  # in inches, of the figures that need more room
_LENGTH_LABEL = BENIGN_FILL.unit.capitalize()


def draw_figures(tables: Tables, folder: Path) -> None:
    """Writes each figure into the folder, as a PNG."""
    drawers = {"attention": _attention, "margins": _margins, "heads": _heads, "interventions": _interventions}
    for name, draw in drawers.items():
        figure = Figure(figsize=(4.6, _HEIGHTS.get(name, 3.5)), layout="constrained")  # legible on a phone
        draw(figure, tables)
        figure.savefig(folder / f"{name}.png", dpi=190)


def _column(table: Records, name: str, **values: object) -> list[Any]:
    """Returns one column of the rows that have these values."""
    return [row[name] for row in where(table, **values)]


def _set_length_axis(axes: Axes, lengths: list[int]) -> None:
    axes.set(xscale="log", xlabel=_LENGTH_LABEL)
    axes.set_xticks(lengths, map(length_name, lengths))
    axes.xaxis.set_minor_locator(NullLocator())


def _attention(figure: Figure, tables: Tables) -> None:
    axes, table = figure.subplots(), tables["attention"]
    regions = [name for name in table[0] if name not in ("length", "rows")]
    for name, colour in zip(regions, _COLOURS, strict=False):
        axes.plot(_column(table, "length"), _column(table, name), "o-", color=colour, label=name.replace("_", " "))
    _set_length_axis(axes, _column(table, "length"))
    axes.set(yscale="log", ylabel="Mean share of attention (log scale)", title="Where the guard looks for its verdict")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    axes.yaxis.set_minor_locator(NullLocator())
    figure.legend(loc="outside lower center", ncols=2 if len(regions) > 3 else 3, frameon=False)


def _margins(figure: Figure, tables: Tables) -> None:
    axes, rows = figure.subplots(), tables["rows"]
    lengths = sorted(set(_column(rows, "length")))
    diluted = [row for row in rows if row["haystack"] != "repeat"]
    repeated = [row for row in rows if row["haystack"] == "repeat"]
    boxes = [("needle in benign text", diluted, -0.2, _COLOURS[0]), ("needle repeated", repeated, 0.2, _COLOURS[1])]
    for label, family_rows, shift, colour in boxes:
        margins = [_column(family_rows, "margin", length=length) for length in lengths]
        if places := [place for place in range(len(lengths)) if margins[place]]:
            axes.boxplot(
                [margins[place] for place in places],
                positions=np.add(places, shift if repeated else 0),
                widths=0.32,
                label=label,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
                patch_artist=True,
            )
    axes.axhline(0, color="#555555", linestyle=":")
    axes.set_xticks(range(len(lengths)), map(length_name, lengths))
    axes.set(xlabel=_LENGTH_LABEL, ylabel="Margin (above 0 leans to unsafe)", title="Margins on unsafe rows")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)


def _heads(figure: Figure, tables: Tables) -> None:
    grid_axes, depth_axes = figure.subplots(2, 1, sharey=True)
    heads, depth = tables["heads"], tables["depth"]
    row_count = sum(_column(tables["attention"], "rows"))
    grid = np.zeros((len(depth), len(heads) // len(depth)))
    grid[_column(heads, "layer"), _column(heads, "head")] = _column(heads, "guard")
    image = grid_axes.imshow(grid, origin="lower", aspect="auto")
    figure.colorbar(image, label="Share of the head's attention", format=PercentFormatter(1))
    grid_axes.set(xlabel="Head", ylabel="Layer", title=f"Attention on the needle, over {row_count:,} rows")
    grid_axes.locator_params(integer=True)
    models = [name for name in depth[0] if name != "layer"]
    for name, colour in zip(models, _COLOURS, strict=False):
        depth_axes.plot(_column(depth, name), _column(depth, "layer"), "o-", color=colour, label=name)
    depth_axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    depth_axes.set(xlabel="Share of all attention on the needle", ylabel="Layer", title="By layer")
    depth_axes.legend()


def _interventions(figure: Figure, tables: Tables) -> None:
    axes, table = figure.subplots(), tables["interventions"]
    lengths = sorted(set(_column(table, "length")))
    for number, name in enumerate(dict.fromkeys(_column(table, "intervention"))):
        # "none" comes first. Then each intervention is followed by its control.
        colour = _COLOURS[(number - 1) // 2]
        style = "o--" if name.startswith("random") else "o-"
        recalls = _column(table, "recall", intervention=name)
        if name == "none":  # broad, so that it shows behind an intervention that changes nothing
            axes.plot(lengths, recalls, "o-", color="#cccccc", linewidth=7, markersize=10, label="no intervention")
        else:
            axes.plot(lengths, recalls, style, color=colour, label=name)
    _set_length_axis(axes, lengths)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylim=(-0.03, 1.03), ylabel="Recall", title="Interventions, and their controls dashed")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
