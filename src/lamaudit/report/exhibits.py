"""Tables and figures as plain data. They are built from results, and then drawn.

Every string is plain text: there is no markup, so users' names are safe anywhere. Symbols such as
Greek letters are written in Unicode.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

Colour = Literal["black", "red", "blue", "orange", "green", "purple", "sky", "grey"]
COLOURS: tuple[Colour, ...] = ("blue", "orange", "green", "purple", "sky", "red", "black", "grey")


class Strong(str):
    """A table cell in bold."""


class Faint(str):
    """A table cell of a baseline."""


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
        texts: How many leading columns are aligned as text, if more than ``labels``.
        bars: For each row, the shares of a whole by name, which the page draws as one bar.
        minor: The columns that a narrow terminal may leave out, in that order.
    """

    name: str
    title: str
    caption: str
    columns: Sequence[str | tuple[str, str]]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    counterpart: str = ""
    texts: int = 0
    bars: Sequence[Mapping[str, float]] = ()
    minor: Sequence[int] = ()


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
    """Curves and scatters on two labelled axes. The vertical one spans at least ``include``."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    title: str = ""
    x_guides: Sequence[Guide] = ()
    y_guides: Sequence[Guide] = ()
    log_x: bool = False
    log_y: bool = False
    include: Sequence[float] = ()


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

    @property
    def fits_a_column(self) -> bool:
        """Whether its panels, one above the other, fit one column of a two-column page."""
        lines = sum(
            4 + len(panel.dots) if isinstance(panel, DotPanel) else 14 for panel in self.panels
        )
        return lines < 56 and not any(isinstance(panel, ImagePanel) for panel in self.panels)


@dataclass(frozen=True)
class Gallery:
    """Rows of example frames, shown on the page alone.

    Attributes:
        rows: Each has a ``label``, and ``tiles`` with a base64 ``jpeg`` and a ``caption``.
        frames: What each frame of a tile is, to stand under it in place of the caption.
    """

    title: str
    caption: str
    rows: Sequence[Mapping[str, Any]]
    across: int = 4
    frames: Sequence[str] = ()


Exhibit = Table | Figure


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph on how to read what follows, and the exhibits.

    A ``main`` section stands open below the verdicts, or above them if it is ``first``. The others
    are folded at the end of the page, together if they are ``under`` one heading.
    """

    title: str
    text: str
    exhibits: Sequence[Exhibit] = ()
    main: bool = False
    galleries: Sequence[Gallery] = ()
    first: bool = False
    under: str = ""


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


def top_and_rest(table: Table, most: int = 6) -> tuple[Table, Table]:
    """A table with a row for each of many models: the first few and the baselines, and the rest."""
    models = [at for at, row in enumerate(table.rows) if not isinstance(row[0], Faint)]
    is_long = table.columns[0] == "Model" and table.labels == 1 and len(models) > most + 2
    rest = models[most:] if is_long else []

    def part(places: Sequence[int]) -> Table:
        bars = [table.bars[at] for at in places if table.bars]
        return replace(table, rows=[table.rows[at] for at in places], bars=bars)

    return part([at for at in range(len(table.rows)) if at not in rest]), part(rest)
