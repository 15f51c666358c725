"""How a table's columns and rows fall into groups."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lamaudit.report.exhibits import Table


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
