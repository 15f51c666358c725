"""Tables and numbers, as people type them and as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.text import clean, read_text

_TYPOGRAPHY = {
    **dict.fromkeys(map(ord, "\u2212\u2012\u2013\u2010\u2011"), "-"),
    **dict.fromkeys(map(ord, "\xa0\u2007\u2009\u202f"), " "),
}
_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 200

Column = str | Sequence[str]
"""A column's name, or several names for it, of which the first is the one to ask a table for."""


def _number_pattern(decimal: str) -> re.Pattern[str]:
    other = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[+-]?) ?(?=[{decimal}]?\d)(?P<whole>{grouped}|\d*)"
        rf"(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?"
    )


_NUMBER_PATTERNS = {decimal: _number_pattern(decimal) for decimal in ".,"}


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The finite number that ``text`` spells with this decimal mark, or None."""
    # The apostrophe in front is a spreadsheet's mark for a number kept as text.
    plain = text.translate(_TYPOGRAPHY).strip().removeprefix("'")
    found = _NUMBER_PATTERNS[decimal].fullmatch(plain)
    if not found:
        return None
    whole = re.sub(r"\D", "", found["whole"])
    value = float(f"{found['sign']}0{whole}.{found['fraction'] or 0}{found['exponent'] or ''}")
    return value if math.isfinite(value) else None


def column_key(name: str) -> str:
    """A header without its case, spacing and unit: ``Start time (s)`` is ``start_time``."""
    bare = re.sub(r"(?<=\S)\s*(\(.*\)|\[.*\])$", "", clean(name))
    return re.sub(r"[\W_]+", "_", bare.casefold()).strip("_")


class MissingColumn(InputError):
    """No line of a file names every required column."""


@dataclass
class Table:
    """The rows under a header.

    Attributes:
        header: The column names as written.
        columns: The position of each column that was asked for and found.
        lines: The line of the file on which each row starts.
        skipped: The lines left out as comments or as repeats of the header.
    """

    path: Path
    separator: str
    header: list[str]
    columns: dict[str, int]
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, keep: Sequence[bool]) -> Table:
        """The table with the rows that ``keep`` marks."""
        rows, lines = list(compress(self.rows, keep)), list(compress(self.lines, keep))
        return replace(self, rows=rows, lines=lines)

    def where(self, row: int) -> str:
        """A row's place, for a message."""
        return f"{self.path}, line {self.lines[row]}"

    def heading(self, column: str) -> str:
        """A column's name as the file writes it."""
        return self.header[self.columns[column]]

    def texts(self, column: str, allow_blank: bool = False) -> list[str]:
        """A column's cells, trimmed."""
        cells = [row[self.columns[column]] for row in self.rows]
        if not allow_blank and "" in cells:
            cause = f"the cell in column {self.heading(column)!r} is empty"
            raise InputError(cause, "Fill it in, or remove the row.", self.where(cells.index("")))
        return cells

    def is_percent(self, column: str) -> bool:
        """Whether a column's values carry percent signs; they must all, or none."""
        signed = [cell.endswith("%") for cell in self.texts(column)]
        if any(signed) and not all(signed):
            odd = signed.index(not signed[0])
            cells = self.texts(column)
            raise InputError(
                f"{cells[odd]!r} and {cells[0]!r} (line {self.lines[0]}) may be on different "
                "scales, since only one has a percent sign",
                f"Write all of column {self.heading(column)!r} in one way.",
                self.where(odd),
            )
        return any(signed)

    def numbers(self, column: str, decimal: str | None = None, option: str = "") -> list[float]:
        """A column's finite numbers. ``85%`` is 85.

        The column as a whole decides between a decimal point and a decimal comma. Where it cannot
        (``1,234``), ``decimal`` must; ``option`` names the flag that gives it, for the message.
        """
        self.is_percent(column)
        written = self.texts(column)
        cells = [cell.removesuffix("%") for cell in written]
        readings = {mark: [parse_number(cell, mark) for cell in cells] for mark in decimal or ".,"}
        whole = [
            [value for value in values if value is not None]
            for values in readings.values()
            if None not in values
        ]
        if not whole:
            raise self._not_numbers(column, readings)
        # Only where semicolons part the cells is 1.234 at all likely to mean a thousand.
        plain_points = self.separator != ";" and not any("," in cell for cell in cells)
        if whole[0] == whole[-1] or plain_points:
            return whole[0]
        row = next(row for row in range(len(cells)) if whole[0][row] != whole[1][row])
        raise InputError(
            f"{written[row]!r} is ambiguous: {whole[0][row]:g} with a decimal point, "
            f"{whole[1][row]:g} with a decimal comma",
            f"Say which with {option}."
            if option
            else "Save it with commas between the cells, "
            "decimal points, and no thousands separators.",
            self.where(row),
        )

    def _not_numbers(self, column: str, readings: dict[str, list[float | None]]) -> InputError:
        mark = min(readings, key=lambda mark: readings[mark].count(None))
        row = readings[mark].index(None)
        cell = self.texts(column)[row]
        cause = f"{cell!r} in column {self.heading(column)!r} is not a finite number"
        if any(parse_number(cell.removesuffix("%"), other) is not None for other in ".,"):
            cause += f" with the column's decimal mark {mark!r}"
        return InputError(cause, "Correct it, or remove the row.", self.where(row))


def _rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it starts."""
    if separator == " ":
        text = re.sub(r"(?m)^ +", "", text.replace("\t", " "))
    # An open quote would swallow the rest of the file; a line added at the end shows that.
    text = text.rstrip("\n") + "\n\n"
    last_line = text.count("\n") - 1
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row and reader.line_num > last_line:
                raise csv.Error("a quote is never closed")
            cells = [clean(cell) for cell in row]
            is_rule = all(re.fullmatch(r"(:?[-=]{2,}:?|:-:?|-:)?", cell) for cell in cells)
            if not is_rule:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        where = f"{path}, line {line}"
        raise InputError(f"is not a table ({error})", "Close any open quote.", where) from error


def _names(column: Column) -> Sequence[str]:
    return [column] if isinstance(column, str) else column


def _positions(column: Column, header: list[str]) -> list[int]:
    """Where a column stands: by its exact name if that is there, else by a tolerant match."""
    for same in (clean, column_key):
        for name in _names(column):
            found = [i for i, cell in enumerate(header) if cell and same(cell) == same(name)]
            if found:
                return found
    return []


def _find_header(text: str, required: Sequence[Column], path: Path) -> tuple[str, int, list[str]]:
    candidates = []
    for separator in _SEPARATORS:
        # Quotes need not pair up under a wrong separator, or where the sample ends.
        with suppress(InputError):
            for line, cells in islice(_rows(text[:100_000], separator, path), _HEADER_WITHIN):
                candidates.append((separator, line, cells))
    if not candidates:
        raise InputError("is empty", "Give a table with a header row.", path)

    def likelihood(candidate: tuple[str, int, list[str]]) -> tuple[int, bool, bool, int]:
        separator, line, cells = candidate
        found = sum(bool(_positions(column, cells)) for column in required)
        # A title may mention the columns, in words parted by spaces or in a comment.
        plain = not cells[0].startswith("#") or cells[0] == "#"
        return found, separator != " ", plain and (len(cells) > 1 or len(required) == 1), -line

    separator, line, header = max(candidates, key=likelihood)
    missing = [_names(column)[0] for column in required if not _positions(column, header)]
    if missing:
        raise MissingColumn(
            f"no column is named {' or '.join(map(repr, missing))}; the likeliest header has "
            + ", ".join(repr(cell[:40]) for cell in header[:20] if cell),
            f"The header needs: {', '.join(_names(column)[0] for column in required)}.",
            f"{path}, line {line}",
        )
    return separator, line, header


def read_table(
    path: str | Path, required: Sequence[Column], optional: Sequence[Column] = ()
) -> Table:
    """Read the table whose header names every ``required`` column.

    Cells may be parted by commas, semicolons, tabs, bars or spaces. Titles above the header, blank
    rows, ``#`` comments and repeats of the header are passed over.
    """
    path = Path(path)
    text = read_text(path)
    separator, header_line, header = _find_header(text, required, path)
    table = Table(path, separator, header, columns={})
    for column in (*required, *optional):
        name, found = _names(column)[0], _positions(column, header)
        if len(found) > 1:
            cause = f"columns {found[0] + 1} and {found[1] + 1} could both be {name!r}"
            raise InputError(cause, "Rename one of them.", f"{path}, line {header_line}")
        if found:
            table.columns[name] = found[0]
    width = max(i for i, cell in enumerate(header) if cell) + 1
    header_keys = [column_key(cell) for cell in header[:width]]
    for line, cells in _rows(text, separator, path):
        if line <= header_line:
            continue
        filled = sum(map(bool, cells))
        is_comment = cells[0].startswith("#") and (filled < len(required) or cells[0][1:2] == " ")
        if is_comment or all(map(_repeats, cells + [""] * width, header_keys)):
            table.skipped.append(line)
            continue
        if any(cells[width:]):
            raise InputError(
                f"this row has more cells than the header's {width}",
                f"Put quotes around any value that holds {separator!r}, or name the extra column.",
                f"{path}, line {line}",
            )
        table.rows.append((cells + [""] * width)[:width])
        table.lines.append(line)
    if not table.rows:
        raise InputError("has a header but no rows", "Add the rows under the header.", path)
    return table


def _repeats(cell: str, key: str) -> bool:
    return column_key(cell) == key
