"""The columns of a CSV file, as the lists that a JSON file would hold."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.tables import MissingColumn, Table, parse_number, read_table
from lamaudit.core.text import read_text
from lamaudit.data.files import check_annotation

_EMPTY = ("", "nan", "null")


def _values(table: Table, name: str) -> list[Any]:
    """Numbers, lists or truth values, with None for an empty cell; else the cells' text."""
    cells = [cell.lower() for cell in table.texts(name, allow_blank=True)]
    filled = [cell not in _EMPTY for cell in cells]
    # Between semicolons, a point may part the thousands.
    if table.separator != ";" or not any(parse_number(cell) for cell in cells):
        with suppress(ValueError):
            return [None if cell in _EMPTY else json.loads(cell) for cell in cells]
    if any(
        parse_number(cell, ".") is None is parse_number(cell, ",") for cell in {*cells} - {*_EMPTY}
    ):
        return cells
    numbers = iter(table.only(filled).numbers(name))
    return [next(numbers) if is_filled else None for is_filled in filled]


def read_csv_columns(path: Path, telling: str) -> dict[str, list[Any]]:
    """Each column by its heading in lower case: ``Action X`` is ``action_x``.

    Args:
        telling: The pattern of a heading, by which the header is told from a title above it.
    """
    check_annotation(path)
    lines = [re.split(r"[,;\t|]", line) for line in read_text(path).split("\n", 20)[:20]]
    told = ([cell.strip('" ') for cell in line if re.search(telling, cell, re.I)] for line in lines)
    # A title may hold the word too, but has fewer cells.
    _, headings = max(
        zip(lines, told, strict=True), key=lambda each: bool(each[1]) * sum(map(bool, each[0]))
    )
    try:
        table = read_table(path, headings[:1])
    except MissingColumn:
        table = read_table(path, [])
    names = [re.sub(r"[^\w./]+", "_", cell.lower()).strip("_") for cell in table.header]
    table.columns = {name: place for place, name in enumerate(names) if name}
    if twice := [name for name in table.columns if names.count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}", "Rename one of them.", path)
    return {name: _values(table, name) for name in table.columns}
