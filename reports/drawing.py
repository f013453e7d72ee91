"""Drawing a chart as small multiples: a panel for each run."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ..core.families import length_name
from .charts import Chart, Panel

# The first seven stay apart for colour-blind readers, and each series has a marker of its own too.
_COLOURS = "#d55e00 #0072b2 #009e73 #cc79a7 #e69f00 #56b4e9 #555555 #882255 #117733 #332288 #999933".split()
_MARKERS = "os^DvPX*<>"
_FAILURE_COLOURS = {"over the window": "#bbbbbb", "error": "#000000"}
_MOST_COLUMNS = 3
_MOST_NUMBERED_CELLS = 250  # numbers in a heatmap are slow to draw, and too small to read in many panels
# The same runs give the same files. Names are never read as formulas.
_STYLE = {"svg.hashsalt": "safetyniah", "svg.fonttype": "none", "text.parse_math": False, "font.size": 9}


def columns_of(chart: Chart) -> int:
    return 2 if len(chart.panels) == 4 else min(len(chart.panels), _MOST_COLUMNS)


def draw(chart: Chart) -> dict[str, bytes]:
    """By file type."""
    names = list(dict.fromkeys(name for panel in chart.panels.values() for name in panel.series))
    columns = columns_of(chart)
    rows = -(-len(chart.panels) // columns)
    # Margins are fixed in inches, because a layout engine would draw everything twice.
    width, panel_height = (5.2, 2.7) if columns == 1 else (8.4, 2.5 if rows == 1 else 1.9)
    legend_columns = max(1, min(len(names), int(width / (0.6 + 0.075 * max(map(len, names), default=1)))))
    top = 0.1 + (0 if chart.kind == "heatmap" else 0.2 * math.ceil(len(names) / legend_columns)) + 0.3
    height = top + rows * panel_height + 0.25
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height))
        margins = {"left": 0.7 / width, "right": 1 - 0.15 / width, "bottom": 0.5 / height, "top": 1 - top / height}
        grid = figure.add_gridspec(rows, columns, wspace=0.07, hspace=0.28, **margins)
        xs = sorted({x for panel in chart.panels.values() for x in _xs(panel)})
        handles: dict[str, Artist] = {}
        for place, (title, panel) in enumerate(chart.panels.items()):
            axes = figure.add_subplot(grid[divmod(place, columns)])
            is_left, is_bottom = place % columns == 0, place + columns >= len(chart.panels)
            {"heatmap": _heatmap, "stacked": _stacked}.get(chart.kind, _lines)(axes, chart, panel, names, xs)
            _label(axes, chart, names, xs, is_left=is_left, is_bottom=is_bottom)
            short = title if len(title) <= 110 // columns else f"…{title[-110 // columns :]}"
            axes.set_title(short, fontsize=9, y=1.0)  # with `y` given, it is not measured
            handles |= {number: handle for handle, number in zip(*axes.get_legend_handles_labels(), strict=True)}
        if handles:
            labels = [textwrap.shorten(names[int(number)], 70) or "…" for number in handles]
            figure.legend(list(handles.values()), labels, loc="upper center", ncols=legend_columns, frameon=False)
        files = {kind: io.BytesIO() for kind in ("svg", "png")}
        figure.savefig(files["svg"], format="svg", metadata={"Date": None})
        figure.savefig(files["png"], format="png", dpi=160 if rows < 3 else 110)
    return {kind: file.getvalue() for kind, file in files.items()}


def _xs(panel: Panel) -> list[float]:
    return [*panel.over_window, *(point.x for points in panel.series.values() for point in points)]


def _lines(axes: Axes, chart: Chart, panel: Panel, names: Sequence[str], xs: Sequence[float]) -> None:
    """On a plain axis of logarithms, which is much quicker to draw than a logarithmic one."""
    low, high = math.log2(xs[0]), math.log2(xs[-1])
    pad = max(high - low, 1) / 14
    for name, points in panel.series.items():
        number = names.index(name)
        nudge = 0 if chart.kind == "scatter" else (number - (len(names) - 1) / 2) * min(pad / 5, pad / len(names))
        places = [math.log2(point.x) + nudge for point in points]  # so that no interval hides another
        colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
        bars = [
            (x, y)
            for x, own in zip(places, points, strict=True)
            if own.low is not None
            for y in (own.low, own.high, math.nan)
        ]
        axes.plot(*np.array(bars, dtype=float).reshape(-1, 2).T, color=colour, alpha=0.45, linewidth=1.1)
        # Labels are numbers, as matplotlib would hide a name that starts with an underscore.
        axes.plot(
            places, [point.value for point in points], color=colour, marker=marker, markersize=4, label=str(number)
        )
    if panel.baseline is not None:
        axes.plot([low - pad, high + pad], [panel.baseline] * 2, color="#555555", linestyle="--", linewidth=1)
    if panel.over_window:  # without it, a dip from rows that did not fit would look like dilution
        start = math.log2(min(panel.over_window)) - pad
        axes.axvspan(start, high + pad, color="#000000", alpha=0.06, linewidth=0)
        axes.text(
            high + pad / 2, 0.5, "over the window", rotation=90, ha="center", va="center", color="#555555", fontsize=8
        )
    axes.set_xlim(low - pad, high + pad)


def _heatmap(axes: Axes, chart: Chart, panel: Panel, names: Sequence[str], xs: Sequence[float]) -> None:
    grid = np.full((len(names), len(xs)), np.nan)
    for name, points in panel.series.items():
        grid[names.index(name), [xs.index(point.x) for point in points]] = [point.value for point in points]
    edges = np.arange(len(xs) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(*edges, grid, cmap=colormaps["viridis"], vmin=0, vmax=1)
    if grid.size * len(chart.panels) <= _MOST_NUMBERED_CELLS:
        for row, column in np.argwhere(~np.isnan(grid)):
            colour = "white" if grid[row, column] < 0.6 else "black"
            axes.text(column, row, f"{100 * grid[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=8)


def _stacked(axes: Axes, chart: Chart, panel: Panel, names: Sequence[str], xs: Sequence[float]) -> None:
    base = np.zeros(len(xs))
    for name, points in panel.series.items():
        values: Mapping[float, float] = {point.x: point.value for point in points}
        tops = base + [values.get(x, 0) for x in xs]
        colour = _FAILURE_COLOURS.get(name) or _COLOURS[names.index(name)]
        edges = np.add.outer(np.arange(len(xs)), [-0.4, 0.4, np.nan]).ravel()  # one shape for all its bars
        axes.fill_between(
            edges, base.repeat(3), tops.repeat(3), color=colour, linewidth=0, label=str(names.index(name))
        )
        base = tops
    axes.set_xlim(-0.6, len(xs) - 0.4)


def _label(
    axes: Axes, chart: Chart, names: Sequence[str], xs: Sequence[float], *, is_left: bool, is_bottom: bool
) -> None:
    """Only outer panels get ticks, which are most of the time that a figure takes."""
    if chart.kind == "scatter":
        xs = [xs[0], xs[-1]]
        values = [
            v for panel in chart.panels.values() for own in panel.series.values() for v in own[0][1:] if v is not None
        ]
        levels = np.arange(math.floor(4 * min(values)), math.ceil(4 * max(values)) + 1) / 4
    else:
        levels = np.arange(5) / 4
    if chart.kind != "heatmap":
        axes.set_ylim(levels[0] - 0.04, levels[-1] + 0.04)
        left, right = axes.get_xlim()
        axes.plot([left, right, np.nan] * len(levels), levels.repeat(3), color="#e8e8e8", linewidth=0.8, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(NullLocator())
    if is_left:
        rows = (range(len(names)), names) if chart.kind == "heatmap" else (levels, [f"{level:.0%}" for level in levels])
        axes.set_yticks(*rows)
        axes.set_ylabel(chart.y_label)
    if is_bottom:
        places = np.log2(xs) if chart.kind in ("lines", "scatter") else np.arange(len(xs))
        is_share = chart.name == "needle-share"
        texts = [f"{100 * x:.2g}%" if is_share and x < 1 else "100%" if is_share else length_name(round(x)) for x in xs]
        step = 2 if len(xs) > (5 if is_share else 10) and len(chart.panels) > 1 else 1
        axes.set_xticks(places[::step], texts[::step], fontsize=8)
        axes.set_xlabel(chart.x_label)
