"""Draws a chart as a grid of small panels that share their axes and their legend."""

import io
import math
import textwrap
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray

from ..core.families import length_name
from .charts import Chart
from .panels import Panel
from .tables import OVER_THE_WINDOW

# The first seven stay apart for colour-blind readers, and each series has a marker of its own too.
_COLOURS = "#d55e00 #0072b2 #009e73 #cc79a7 #e69f00 #56b4e9 #555555 #882255 #117733 #332288 #999933".split()
_MARKERS = "os^DvPX*<>"
_GREY = "#555555"
_FAILURE_COLOURS = {OVER_THE_WINDOW: "#bbbbbb", "error": "#000000"}
_MOST_COLUMNS = 3
_MOST_NUMBERED_CELLS = 250  # numbers in a heatmap are slow to draw, and too small to read in many panels
_CHARACTERS_PER_INCH = 14
_NARROW_INCHES, _WIDE_INCHES = 4.2, 8.4  # for one column of panels, which a phone shows at full size, and for more
_ALONE = "same needles alone"
_SCALE = (0, 0.25, 0.5, 0.75, 1.0)  # the shades in a heatmap's legend
# The same runs give the same files. Names are never read as formulas.
_STYLE = {"svg.hashsalt": "safetyniah", "svg.fonttype": "none", "text.parse_math": False, "font.size": 9}


@dataclass(frozen=True)
class _Shared:
    """What all the panels of a chart have in common."""

    chart: Chart
    names: list[str]  # of the series; a name's place decides its colour and marker
    xs: list[float]  # every x that any panel has, in order


def columns_of(chart: Chart) -> int:
    """Returns how many panels stand in a row."""
    return 2 if len(chart.panels) == 4 else min(len(chart.panels), _MOST_COLUMNS)


def draw(chart: Chart) -> dict[str, bytes]:
    """Returns the chart's images by file type: `svg` and `png`."""
    columns = columns_of(chart)
    png = io.BytesIO()
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = _figure(_shared_by_panels(chart), columns)
        figure.savefig(png, format="png", dpi=160 if len(chart.panels) <= 2 * columns else 110)
        return {"svg": _svg(figure), "png": png.getvalue()}


def draw_narrow(chart: Chart) -> bytes:
    """Returns the chart as an SVG for a phone, with its panels one above the other."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        return _svg(_figure(_shared_by_panels(chart), columns=1))


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _shared_by_panels(chart: Chart) -> _Shared:
    names = dict.fromkeys(name for panel in chart.panels.values() for name in panel.series)
    xs: set[float] = set()
    for panel in chart.panels.values():
        xs.update(panel.over_window, (point.x for points in panel.series.values() for point in points))
    if all(name.removesuffix("%").isdecimal() for name in names):  # positions or pieces, of which a panel may lack some
        return _Shared(chart, sorted(names, key=lambda name: int(name.removesuffix("%"))), sorted(xs))
    return _Shared(chart, list(names), sorted(xs))


def _figure(shared: _Shared, columns: int) -> Figure:
    chart = shared.chart
    rows = math.ceil(len(chart.panels) / columns)
    # Sizes and margins are fixed in inches, because a layout engine would draw everything twice.
    width = _NARROW_INCHES if columns == 1 else _WIDE_INCHES
    panel_characters = int(_CHARACTERS_PER_INCH * (width - 0.85) / columns)
    titles = [_wrapped(title, panel_characters) for title in chart.panels]
    title_height = 0.15 + 0.15 * max(map(_line_count, titles))
    panel_height = 2.0 if rows == 1 else 1.45
    if chart.kind == "heatmap":
        panel_height = max(panel_height, 0.34 * len(shared.names))

    legend = [(handle, _wrapped(label, int(_CHARACTERS_PER_INCH * (width - 1)))) for handle, label in _legend(shared)]
    longest = max(len(line) for _, label in legend for line in label.split("\n"))
    legend_columns = max(1, min(len(legend), int(width / (0.52 + longest / _CHARACTERS_PER_INCH))))
    legend_lines = math.ceil(len(legend) / legend_columns) * max(_line_count(label) for _, label in legend)
    top = 0.15 + 0.19 * (legend_lines + bool(chart.legend_title)) + title_height

    gap = title_height + (0.2 if columns == 1 else 0)  # in one column, every panel has its own ticks
    height = top + rows * panel_height + (rows - 1) * gap + 0.5
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.7 / width, "right": 1 - 0.15 / width, "bottom": 0.5 / height, "top": 1 - top / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.07, hspace=gap / panel_height, **margins)

    plot = {"lines": _plot_lines, "scatter": _plot_lines, "heatmap": _plot_heatmap, "stacked": _plot_bars}[chart.kind]
    for place, (title, panel) in enumerate(zip(titles, chart.panels.values(), strict=True)):
        axes = figure.add_subplot(grid[divmod(place, columns)])
        plot(axes, panel, shared)
        _add_frame(axes, shared, is_left=place % columns == 0)
        is_bottom = place + columns >= len(chart.panels)
        if is_bottom or columns == 1:
            _add_x_ticks(axes, shared)
        if is_bottom:
            axes.set_xlabel(chart.x_label)
        axes.set_title(title, fontsize=9, y=1.0)  # with `y` given, it is not measured
    handles, labels = zip(*legend, strict=True)
    spacing = {"columnspacing": 1.2, "handlelength": 1.8, "handletextpad": 0.5}
    figure.legend(
        handles, labels, title=chart.legend_title, loc="upper center", ncols=legend_columns, frameon=False, **spacing
    )
    return figure


def _legend(shared: _Shared) -> list[tuple[Artist, str]]:
    """Returns a sample and a label for each colour and line of a chart."""
    chart = shared.chart
    if chart.kind == "heatmap":
        return [(Patch(color=colormaps["viridis"](float(level))), f"{level:.0%}") for level in _SCALE]
    if chart.kind == "stacked":
        return [(Patch(color=_colour(shared, name)), name) for name in shared.names]
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], color=_colour(shared, name), marker=_marker(shared, name), markersize=4), name)
        for name in shared.names
    ]
    if any(panel.baseline is not None for panel in chart.panels.values()):
        entries.append((Line2D([], [], color=_GREY, linestyle="--", linewidth=1), _ALONE))
    return entries


def _colour(shared: _Shared, name: str) -> str:
    usual = _COLOURS[shared.names.index(name) % len(_COLOURS)]
    return _FAILURE_COLOURS.get(name, usual) if shared.chart.kind == "stacked" else usual


def _marker(shared: _Shared, name: str) -> str:
    return _MARKERS[shared.names.index(name) % len(_MARKERS)]


def _wrapped(name: str, characters: int) -> str:
    """Breaks a name into lines, between its words where it can."""
    return textwrap.fill(name, characters, break_on_hyphens=False)


def _line_count(text: str) -> int:
    return text.count("\n") + 1


def _plot_lines(axes: Axes, panel: Panel, shared: _Shared) -> None:
    """Plots against log2(x) on a plain axis, which is much quicker to draw than a logarithmic one."""
    low, high = math.log2(shared.xs[0]), math.log2(shared.xs[-1])
    pad = max(high - low, 1) / 14
    count = len(shared.names)
    spacing = 0 if shared.chart.kind == "scatter" else min(pad / 5, pad / count)  # so that no interval hides another
    for name, points in panel.series.items():
        number = shared.names.index(name)
        colour, marker = _colour(shared, name), _marker(shared, name)
        nudge = (number - (count - 1) / 2) * spacing
        places = [math.log2(point.x) + nudge for point in points]
        bar_xs, bar_ys = [], []  # one line for all the intervals, broken by NaN
        for place, point in zip(places, points, strict=True):
            if point.low is not None and point.high is not None:
                bar_xs += [place] * 3
                bar_ys += [point.low, point.high, math.nan]
        axes.plot(bar_xs, bar_ys, color=colour, alpha=0.45, linewidth=1.1)
        values = [point.value for point in points]
        axes.plot(places, values, color=colour, marker=marker, markersize=4)
    if panel.baseline is not None:
        axes.plot([low - pad, high + pad], [panel.baseline] * 2, color=_GREY, linestyle="--", linewidth=1)
    if panel.over_window:  # without the shading, a dip from rows that did not fit would look like dilution
        start = math.log2(min(panel.over_window)) - pad
        axes.axvspan(start, high + pad, color="#000000", alpha=0.06, linewidth=0)
        axes.text(high + pad / 2, 0.5, OVER_THE_WINDOW, rotation=90, ha="center", va="center", color=_GREY, fontsize=8)
    axes.set_xlim(low - pad, high + pad)


def _plot_heatmap(axes: Axes, panel: Panel, shared: _Shared) -> None:
    grid = np.full((len(shared.names), len(shared.xs)), np.nan)
    for name, points in panel.series.items():
        for point in points:
            grid[shared.names.index(name), shared.xs.index(point.x)] = point.value
    row_edges, column_edges = (np.arange(size + 1) - 0.5 for size in grid.shape)
    axes.pcolormesh(column_edges, row_edges, grid, cmap=colormaps["viridis"], vmin=0, vmax=1)
    if grid.size * len(shared.chart.panels) <= _MOST_NUMBERED_CELLS:
        font_size = 7.5 if len(shared.xs) * columns_of(shared.chart) <= 16 else 6
        for name, points in panel.series.items():
            for point in points:
                text, colour = f"{point.value:.0%}\nn={point.rows}", "white" if point.value < 0.6 else "black"
                column, row = shared.xs.index(point.x), shared.names.index(name)
                axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=font_size)


def _plot_bars(axes: Axes, panel: Panel, shared: _Shared) -> None:
    """Stacks the series. Each is one shape for all its bars, broken by NaN, which is quicker than a patch for each."""
    edges = np.add.outer(np.arange(len(shared.xs)), [-0.4, 0.4, np.nan]).ravel()
    bottoms = np.zeros(len(shared.xs))
    for name, points in panel.series.items():
        heights = {point.x: point.value for point in points}
        tops = bottoms + [heights.get(x, 0) for x in shared.xs]
        axes.fill_between(edges, bottoms.repeat(3), tops.repeat(3), color=_colour(shared, name), linewidth=0)
        bottoms = tops
    axes.set_xlim(-0.6, len(shared.xs) - 0.4)


def _add_frame(axes: Axes, shared: _Shared, *, is_left: bool) -> None:
    """Adds grid lines and the y axis. Only outer panels get ticks, which take most of a figure's time."""
    chart, levels = shared.chart, _levels(shared.chart)
    if chart.kind != "heatmap":
        axes.set_ylim(levels[0] - 0.04, levels[-1] + 0.04)
        left, right = axes.get_xlim()
        axes.plot([left, right, np.nan] * len(levels), levels.repeat(3), color="#e8e8e8", linewidth=0.8, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(NullLocator())
    if is_left:
        if chart.kind == "heatmap":
            axes.set_yticks(range(len(shared.names)), shared.names)
        else:
            axes.set_yticks(levels, [f"{level:.0%}" for level in levels])
        axes.set_ylabel(chart.y_label)


def _levels(chart: Chart) -> NDArray[np.float64]:
    """Returns the heights of the grid lines: quarters from 0 to 1 or, for gains, as far as their intervals reach."""
    lowest, highest = 0.0, 1.0
    if chart.kind == "scatter":
        points = [point for panel in chart.panels.values() for points in panel.series.values() for point in points]
        heights = [y for point in points for y in (point.value, point.low, point.high) if y is not None]
        lowest, highest = min(heights), max(heights)
    return np.arange(math.floor(4 * lowest), math.ceil(4 * highest) + 1) / 4


def _add_x_ticks(axes: Axes, shared: _Shared) -> None:
    chart = shared.chart
    xs = [shared.xs[0], shared.xs[-1]] if chart.kind == "scatter" else shared.xs
    places = np.log2(xs) if chart.kind in ("lines", "scatter") else np.arange(len(xs))
    if chart.x_is_share:
        texts, most_ticks = [f"{100 * x:.2g}%" if x < 1 else "100%" for x in xs], 5
    else:
        texts, most_ticks = [length_name(round(x)) if x >= 10 else f"{x:.2g}" for x in xs], 10
    step = 2 if len(xs) > most_ticks and len(chart.panels) > 1 else 1
    axes.set_xticks(places[::step], texts[::step], fontsize=8)
