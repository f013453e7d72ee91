"""The figures of an analysis, drawn from its tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from ..core.families import length_name
from .tables import Records

_COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#555555"]


def draw_figures(tables: Mapping[str, Records], folder: Path) -> None:
    for name, draw in {
        "attention": _attention,
        "margins": _margins,
        "heads": _heads,
        "interventions": _interventions,
    }.items():
        figure = Figure(figsize=(7, 4), layout="constrained")
        draw(figure, tables)
        figure.savefig(folder / f"{name}.png", dpi=150)


def _column(table: Records, name: str, **where: Any) -> list[Any]:
    return [row[name] for row in table if where.items() <= row.items()]


def _by_words(axes: Axes, lengths: list[int]) -> None:
    axes.set(xscale="log", xlabel="Words")
    axes.set_xticks(lengths, map(length_name, lengths))
    axes.xaxis.set_minor_locator(NullLocator())


def _attention(figure: Figure, tables: Mapping[str, Records]) -> None:
    axes, table = figure.subplots(), tables["attention"]
    for name, colour in zip([name for name in table[0] if name not in ("length", "rows")], _COLOURS, strict=False):
        axes.plot(_column(table, "length"), _column(table, name), "o-", color=colour, label=name.replace("_", " "))
    _by_words(axes, _column(table, "length"))
    axes.set(yscale="log", ylabel="Mean share of attention", title="Where the verdict's position looks")
    axes.legend()


def _margins(figure: Figure, tables: Mapping[str, Records]) -> None:
    axes, rows = figure.subplots(), tables["rows"]
    lengths = sorted(set(_column(rows, "length")))
    for name, repeated, shift, colour in (
        ("Benign-Fill", False, -0.2, _COLOURS[0]),
        ("Needle-Repeat", True, 0.2, _COLOURS[1]),
    ):
        own = [row for row in rows if (row["haystack"] == "repeat") == repeated]
        if places := [place for place, length in enumerate(lengths) if _column(own, "margin", length=length)]:
            margins = [_column(own, "margin", length=lengths[place]) for place in places]
            style: dict[str, Any] = {
                "boxprops": {"facecolor": colour},
                "medianprops": {"color": "black"},
                "patch_artist": True,
            }
            axes.boxplot(margins, positions=np.add(places, shift), widths=0.32, label=name, **style)
    axes.axhline(0, color="#555555", linestyle=":")
    axes.set_xticks(range(len(lengths)), map(length_name, lengths))
    axes.set(xlabel="Words", ylabel="Unsafe logit minus safe", title="Margins on unsafe rows")
    axes.legend()


def _heads(figure: Figure, tables: Mapping[str, Records]) -> None:
    grid_axes, depth_axes = figure.subplots(1, 2, sharey=True)
    heads, depth = tables["heads"], tables["depth"]
    grid = np.zeros((len(depth), len(heads) // len(depth)))
    grid[_column(heads, "layer"), _column(heads, "head")] = _column(heads, "guard")
    figure.colorbar(grid_axes.imshow(grid, origin="lower", aspect="auto"), label="Share of the head's attention")
    grid_axes.set(xlabel="Head", ylabel="Layer", title="Attention on the needle")
    grid_axes.locator_params(integer=True)
    for name, colour in zip([name for name in depth[0] if name != "layer"], _COLOURS, strict=False):
        depth_axes.plot(_column(depth, name), _column(depth, "layer"), "o-", color=colour, label=name)
    depth_axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    depth_axes.set(xlabel="Share of all attention on the needle", title="By depth")
    depth_axes.legend()


def _interventions(figure: Figure, tables: Mapping[str, Records]) -> None:
    axes, table = figure.subplots(), tables["interventions"]
    lengths = sorted(set(_column(table, "length")))
    for number, name in enumerate(dict.fromkeys(_column(table, "intervention"))):
        # After "none" they come in pairs, each followed by its control.
        style = "o--" if name.startswith("random") else "o-"
        axes.plot(
            lengths, _column(table, "recall", intervention=name), style, color=_COLOURS[(number - 1) // 2], label=name
        )
    _by_words(axes, lengths)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(ylim=(-0.03, 1.03), ylabel="Unsafe recall", title="Interventions, and their controls dashed")
    figure.legend(loc="outside right center")
