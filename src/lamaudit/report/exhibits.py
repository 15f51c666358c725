"""Tables and figures as plain data. They are built from results, and then drawn.

Every string is plain text: there is no markup, so users' names are safe anywhere. Symbols such as
Greek letters are written in Unicode.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Colour = Literal["black", "red", "blue", "orange", "green", "purple", "sky", "grey"]
COLOURS: tuple[Colour, ...] = ("blue", "orange", "green", "purple", "sky", "red", "black", "grey")


class Strong(str):
    """A table cell in bold."""


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells, written to ``tables/NAME.tex``.

    Attributes:
        name: A file name of lower-case letters, digits and underscores, unique in the report.
        caption: What the numbers are and how to read them.
        columns: A heading each, or ``(group, heading)``; neighbours of one group share a rule.
        labels: How many leading columns name the row. The others are aligned as numbers. Of
            several, the first is shown once for each run of rows that share it.
        counterpart: The paper's exhibit that it repeats, such as ``Table II``. Only the page names
            it, since the caption may go into another paper.
    """

    name: str
    title: str
    caption: str
    columns: Sequence[str | tuple[str, str]]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    counterpart: str = ""


@dataclass(frozen=True)
class Guide:
    """A dashed reference line, such as zero, chance or a baseline."""

    value: float
    label: str = ""


@dataclass(frozen=True)
class Dots:
    """One line of a dot plot: each run as a dot, with their centre and its interval.

    Attributes:
        label: Names the line on the axis. Dots of one label are drawn close together.
        series: Names the colour in the legend.
        note: A few characters written at the right edge, such as ``+12%``.
    """

    label: str
    values: Sequence[float]
    centre: float | None = None
    interval: tuple[float, float] | None = None
    series: str = ""
    colour: Colour = "black"
    note: str = ""


@dataclass(frozen=True)
class DotPanel:
    """Lines of dots, from top to bottom, along an axis that spans at least ``include``."""

    x_label: str
    dots: Sequence[Dots]
    title: str = ""
    guides: Sequence[Guide] = ()
    log: bool = False
    include: Sequence[float] = ()


@dataclass(frozen=True)
class Series:
    """A curve or a scatter. ``low`` and ``high`` shade a curve, and give points error bars."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    style: Literal["line", "dashed", "points", "open points"] = "line"
    colour: Colour = "black"


@dataclass(frozen=True)
class PlotPanel:
    """Curves and scatters on two labelled axes."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    title: str = ""
    x_guides: Sequence[Guide] = ()
    y_guides: Sequence[Guide] = ()
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class ImagePanel:
    """A picture, as the bytes of a PNG file."""

    png: bytes
    title: str = ""


Panel = DotPanel | PlotPanel | ImagePanel


@dataclass(frozen=True)
class Figure:
    """Panels in a grid under one legend, written to ``figures/NAME.pdf`` and ``.svg``."""

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 1
    counterpart: str = ""
    narrow_on_page: bool = False

    @property
    def fits_a_column(self) -> bool:
        """Whether its panels, one above the other, fit one column of a two-column page."""
        lines = sum(
            4 + len(panel.dots) if isinstance(panel, DotPanel) else 14 for panel in self.panels
        )
        return lines <= 56 and not any(isinstance(panel, ImagePanel) for panel in self.panels)


@dataclass(frozen=True)
class Gallery:
    """Rows of example frames, shown on the page alone.

    Attributes:
        rows: Each has a ``label``, and ``tiles`` with a base64 ``jpeg`` and a ``caption``.
    """

    title: str
    caption: str
    rows: Sequence[Mapping[str, Any]]
    across: int = 4


Exhibit = Table | Figure


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph on how to read what follows, and the exhibits.

    ``main`` sections stand before the report's warnings, and the others after them. One that is
    ``first`` stands before the verdicts too.
    """

    title: str
    text: str
    exhibits: Sequence[Exhibit] = ()
    main: bool = False
    galleries: Sequence[Gallery] = ()
    first: bool = False


def column_titles(table: Table) -> list[str]:
    """The lower row: one title a column."""
    return [column if isinstance(column, str) else column[1] for column in table.columns]


def column_groups(table: Table) -> list[tuple[str, int]]:
    """The upper row: each group's title and width. Empty where no column has a group."""
    groups = ["" if isinstance(column, str) else column[0] for column in table.columns]
    spans = [(title, len(list(run))) for title, run in itertools.groupby(groups)]
    return spans if any(groups) else []


def row_groups(table: Table) -> list[list[Sequence[str]]]:
    """Runs of rows under one first label. With a single label column, each row stands alone."""
    if table.labels < 2:
        return [[row] for row in table.rows]
    return [list(run) for _, run in itertools.groupby(table.rows, key=lambda row: row[0])]
