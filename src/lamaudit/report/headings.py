"""The two rows of a table's heading."""

from __future__ import annotations

import itertools

from lamaudit.core.exhibits import Table


def column_titles(table: Table) -> list[str]:
    """The lower row: one title a column."""
    return [column if isinstance(column, str) else column[1] for column in table.columns]


def column_groups(table: Table) -> list[tuple[str, int]]:
    """The upper row: each group's title and width. Empty where no column has a group."""
    groups = ["" if isinstance(column, str) else column[0] for column in table.columns]
    spans = [(title, len(list(run))) for title, run in itertools.groupby(groups)]
    return spans if any(groups) else []
