"""What the audit's exhibits share: names of rows, colours of arms, and tables of measures."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lamaudit.core.formatting import MISSING, Format, number
from lamaudit.report.audit.index import ROLES, Arm, Case, Index, average
from lamaudit.report.exhibits import Colour, Dots, Exhibit, Figure, Panel, Section, Table

ERRORS = ("additivity", "reversibility")
ROLE_COLOURS: dict[str, Colour] = dict(zip(ROLES, ("blue", "black", "red", "black"), strict=True))

Heading = str | tuple[str, str]


def data_name(arm: Arm) -> str:
    """The data set, with its encoder and its frame gap where they are named."""
    return ", ".join(filter(None, (arm.model.dataset, arm.model.encoder, arm.variant)))


def table(
    name: str,
    title: str,
    caption: str,
    columns: Sequence[Heading],
    rows: Iterable[Sequence[str]],
    labels: int = 1,
    counterpart: str = "",
) -> Table | None:
    """A table without its empty rows and columns, or None if nothing is left."""
    filled = [row for row in rows if any(cell not in (MISSING, "") for cell in row[labels:])]
    if not filled:
        return None
    kept = [
        at
        for at in range(len(columns))
        if at < labels or any(row[at] not in (MISSING, "") for row in filled)
    ]
    shown = [[row[at] for at in kept] for row in filled]
    return Table(name, title, caption, [columns[at] for at in kept], shown, labels, counterpart)


class Column(NamedTuple):
    """A column that shows one measure's mean over seeds. ``on`` is as in ``Arm.runs``."""

    heading: Heading
    measure: str
    shown: Format = number
    on: str = ""
    split: str = "test"

    def cell(self, arm: Arm) -> str:
        return self.shown(arm.mean(self.measure, on=self.on, split=self.split))


def arm_table(
    index: Index,
    name: str,
    title: str,
    caption: str,
    arms: Sequence[tuple[Case, str, Arm]],
    columns: Sequence[Column],
) -> Table | None:
    """One row an arm, under the name of its case."""
    named = index.names(case for case, _, _ in arms)
    rows = [[named[case], role, *(c.cell(arm) for c in columns)] for case, role, arm in arms]
    return table(name, title, caption, ["Model", "Arm", *(c.heading for c in columns)], rows, 2)


def seed_dots(label: str, series: str, colour: Colour, values: Iterable[float]) -> Dots:
    """Every seed and their mean. Without a seed it is an empty line, which keeps panels level."""
    finite = [value for value in values if math.isfinite(value)]
    return Dots(label, finite, average(finite) if finite else None, series=series, colour=colour)


def figure(
    name: str,
    title: str,
    caption: str,
    panels: Sequence[Panel],
    columns: int = 1,
    counterpart: str = "",
) -> Figure | None:
    """A figure, or None if it has no panel."""
    return Figure(name, title, caption, panels, columns, counterpart) if panels else None


def section(title: str, text: str, *exhibits: Exhibit | None, main: bool = False) -> Section | None:
    """A section of the exhibits that exist, or None if none does."""
    present = [exhibit for exhibit in exhibits if exhibit is not None]
    return Section(title, text, present, main) if present else None
