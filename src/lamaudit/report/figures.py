"""Draws a figure's panels with matplotlib, as vector PDF and SVG."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib.figure
import matplotlib.image
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from lamaudit.core.arrays import Array
from lamaudit.core.formatting import MINUS, one_line
from lamaudit.report.exhibits import DotPanel, Figure, Guide, ImagePanel, Panel, PlotPanel, Series

# After Okabe and Ito, so that readers with colour blindness can tell them apart.
_COLOURS = {
    "black": "#1c2430",
    "red": "#d1451b",
    "blue": "#0072b2",
    "orange": "#e69f00",
    "green": "#009e73",
    "purple": "#b5599b",
    "sky": "#56b4e9",
    "grey": "#8b929c",
}
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,  # Not bold: each font that a PDF embeds takes a tenth of a second.
    "axes.titley": 1,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8b929c",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceef1",
    "xtick.color": "#8b929c",
    "ytick.color": "#8b929c",
    "xtick.labelcolor": "#1c2430",
    "ytick.labelcolor": "#1c2430",
    "legend.frameon": False,
    "text.parse_math": False,
    "text.hinting": "none",  # The layout measures text as the vector formats set it.
    "pdf.fonttype": 42,  # Publishers reject the default Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "lamaudit",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}


class _Size(NamedTuple):
    """The measures of a figure, in inches and in characters."""

    width: float
    plot_height: float
    characters_across: int
    label_characters: int
    line_height: float


_WIDE = _Size(7.4, 2.0, 104, 34, 0.17)
_ONE_COLUMN = _Size(3.4, 1.7, 58, 20, 0.125)
_ONE_COLUMN_STYLE = {"font.size": 7, "axes.titlesize": 8}
_LABEL_GAP = 0.55

Legend = dict[str, Line2D]


def _wrap(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), max(width, 16))


def _log_scale(axis: Axis, values: Iterable[float]) -> None:
    """Use a logarithmic axis, unless that would hide a value that is not positive."""
    finite = [value for value in values if math.isfinite(value)]
    if not finite or min(finite) <= 0:
        return
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    decades = math.log10(max(finite) / min(finite))
    if decades < 0.6:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if decades < 1.8 else (1, 3) if decades < 2.6 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda x, _: f"{x:g}".replace("-", MINUS)))


def _guides(axes: Axes, guides: Sequence[Guide], legend: Legend, vertical: bool) -> None:
    dashes: list[Any] = [(0, (4, 3)), (0, (1, 2)), (0, (5, 2, 1, 2))]
    for place, guide in enumerate(guides):
        draw = axes.axvline if vertical else axes.axhline
        dash = dashes[(place + (0 if vertical else 1)) % len(dashes)]
        line = draw(guide.value, color="#59616c", linewidth=0.8, linestyle=dash, zorder=1.5)
        legend.setdefault(guide.label, line)


def _lines(panel: DotPanel) -> dict[str, int]:
    """How many lines of dots each label has, in order."""
    return {dots.label: sum(d.label == dots.label for d in panel.dots) for dots in panel.dots}


def _draw_dots(axes: Axes, panel: DotPanel, legend: Legend, label_characters: int) -> None:
    ticks: list[float] = []
    height, shown = 0.0, [guide.value for guide in panel.guides]
    for label, lines in _lines(panel).items():
        if ticks:
            axes.axhline(height - (1 + _LABEL_GAP) / 2, color="#dfe2e6", linewidth=0.6, zorder=0)
        ticks.append(height + (lines - 1) / 2)
        for dots in (dots for dots in panel.dots if dots.label == label):
            colour, runs = _COLOURS[dots.colour], len(dots.values)
            spread = np.linspace(-0.24, 0.24, runs) if runs > 1 else np.zeros(runs)
            axes.plot(dots.values, height + spread, "o", color=colour, ms=3.6, alpha=0.5, mew=0)
            if dots.interval is not None:
                axes.plot(dots.interval, [height] * 2, color=colour, linewidth=1.4)
            if dots.centre is not None:
                axes.plot([dots.centre], [height], "|", color=colour, ms=10, mew=1.8)
                shown.append(dots.centre)
            if dots.note:
                place = axes.get_yaxis_transform()
                axes.text(1.01, height, dots.note, color=colour, va="center", transform=place)
            legend.setdefault(dots.series, Line2D([], [], color=colour, marker="o", ms=4, lw=1.4))
            shown += [*dots.values, *(dots.interval or ())]
            height += 1
        height += _LABEL_GAP
    axes.set_yticks(
        ticks,
        [_wrap(label, label_characters) if label_characters else "" for label in _lines(panel)],
    )
    axes.set_ylim(height - _LABEL_GAP - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    _guides(axes, panel.guides, legend, vertical=True)
    axes.plot(panel.include, [0] * len(panel.include), linestyle="none")
    if panel.log:
        _log_scale(axes.xaxis, [*shown, *panel.include])
    if axes.get_xscale() == "linear":
        axes.locator_params(axis="x", nbins=5)


def _draw_series(axes: Axes, series: Series) -> Line2D:
    colour = _COLOURS[series.colour]
    styles: dict[str, dict[str, Any]] = {
        "line": {"marker": "o", "ms": 2.5, "lw": 1.4},
        "dashed": {"linestyle": "--", "lw": 1.2},
        "points": {"marker": "o", "ms": 4.5, "lw": 0, "alpha": 0.85},
        "open points": {"marker": "o", "ms": 6.5, "lw": 0, "mfc": "none", "zorder": 3},
    }
    if len(series.low) and series.style.endswith("points"):
        axes.vlines(series.x, series.low, series.high, color=colour, linewidth=0.8, alpha=0.6)
    elif len(series.low):
        axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.13, lw=0)
    return axes.plot(series.x, series.y, color=colour, **styles[series.style])[0]


def _draw_plot(axes: Axes, panel: PlotPanel, legend: Legend) -> None:
    for series in panel.series:
        legend.setdefault(series.label, _draw_series(axes, series))
    _guides(axes, panel.x_guides, legend, vertical=True)
    _guides(axes, panel.y_guides, legend, vertical=False)
    axes.set_ylabel(_wrap(panel.y_label, 32))
    axes.grid()
    across = [*(x for s in panel.series for x in s.x), *(guide.value for guide in panel.x_guides)]
    if panel.log_x:
        _log_scale(axes.xaxis, across)
    if axes.get_xscale() == "linear":
        whole = all(float(x).is_integer() for x in across)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
    if panel.log_y:
        heights = [y for s in panel.series for y in (*s.y, *s.low, *s.high)]
        _log_scale(axes.yaxis, [*heights, *(guide.value for guide in panel.y_guides)])
    axes.plot(across[:1] * len(panel.include), panel.include, linestyle="none")
    low, high = axes.get_ylim()
    if high - low < 0.02 * abs(high):  # Rounding noise must not fill the panel.
        axes.set_ylim(low - 0.01 * abs(high), high + 0.01 * abs(high))


def _pixels(panel: ImagePanel) -> Array:
    return matplotlib.image.imread(io.BytesIO(panel.png))


def _height(panel: Panel, columns: int, size: _Size) -> float:
    if isinstance(panel, PlotPanel):
        return size.plot_height
    if isinstance(panel, ImagePanel):
        high, wide = _pixels(panel).shape[:2]
        return 0.25 + min(size.plot_height, size.width / columns * float(high / wide))
    lines = _lines(panel)
    pitch = max(
        0.135 * (_wrap(label, size.label_characters).count("\n") + 1.4) / (dots + _LABEL_GAP)
        for label, dots in (lines or {"": 1}).items()
    )
    rows = len(panel.dots) + _LABEL_GAP * len(lines)
    least = size.line_height * (1 if len(panel.dots) > 6 else 1.4)
    return 0.6 + 0.25 * bool(panel.title) + max(pitch, least) * rows


def _draw_panel(
    axes: Axes, panel: Panel, before: Panel | None, legend: Legend, size: _Size
) -> None:
    if isinstance(panel, DotPanel):
        repeated = isinstance(before, DotPanel) and [*_lines(before).items()] == [
            *_lines(panel).items()
        ]
        _draw_dots(axes, panel, legend, 0 if repeated else size.label_characters)
    elif isinstance(panel, PlotPanel):
        _draw_plot(axes, panel, legend)
    else:
        axes.imshow(_pixels(panel), interpolation="none")
        axes.set_axis_off()


def _compose(figure: Figure, size: _Size) -> matplotlib.figure.Figure:
    columns = min(figure.columns, len(figure.panels)) if size is _WIDE else 1
    grid = [figure.panels[at : at + columns] for at in range(0, len(figure.panels), columns)]
    heights = [max(_height(panel, columns, size) for panel in row) for row in grid]
    canvas = FigureCanvasAgg(matplotlib.figure.Figure()).figure
    places = canvas.add_gridspec(len(grid), columns, height_ratios=heights)
    legend: Legend = {}
    for down, row in enumerate(grid):
        for across, panel in enumerate(row):
            axes = canvas.add_subplot(places[down, across])
            _draw_panel(axes, panel, row[across - 1] if across else None, legend, size)
            room = (
                size.characters_across
                - (size.label_characters * 3 // 4 + 4) * isinstance(panel, DotPanel)
            ) // columns
            axes.set_title(_wrap(panel.title, room * 5 // 6))
            if isinstance(panel, DotPanel | PlotPanel):
                axes.set_xlabel(_wrap(panel.x_label, room))
    legend.pop("", None)
    legend_rows = 0
    if legend:
        # The leading space keeps matplotlib from hiding a label that starts with an underscore.
        labels = [" " + one_line(label) for label in legend]
        across = max(
            1, min(len(labels), size.characters_across * 6 // 5 // (max(map(len, labels)) + 7))
        )
        canvas.legend(legend.values(), labels, loc="outside upper center", ncols=across)
        legend_rows = math.ceil(len(labels) / across)
    canvas.set_size_inches(size.width, sum(heights) + 0.19 * legend_rows + 0.1)
    # A figure that kept its layout engine would be drawn twice at each saving.
    ConstrainedLayoutEngine().execute(canvas)
    return canvas


def draw(figure: Figure) -> tuple[bytes, bytes]:
    """The figure as PDF for a paper, one column wide if it fits, and as SVG for the page.

    The same figure always gives the same bytes.
    """
    pdf, svg = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The SVG keeps text as text, so a browser finds a font for any script.
        warnings.filterwarnings(
            "ignore", message=r"Glyph \d+ .*missing|.*does not support .* natively"
        )
        canvas = _compose(figure, _WIDE)
        canvas.savefig(svg, format="svg", metadata={"Date": None})
        with matplotlib.style.context(_ONE_COLUMN_STYLE if figure.fits_a_column else {}):
            if figure.fits_a_column:
                canvas = _compose(figure, _ONE_COLUMN)
            canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue(), svg.getvalue()
