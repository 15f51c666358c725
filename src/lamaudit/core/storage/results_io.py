"""``results.csv`` and ``report.json``: the stored form of ``Results``."""

from __future__ import annotations

import csv
import io
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import KEY_COLUMNS, Finding, Results, Row
from lamaudit.core.storage.files import read_bytes, read_record, refuse_newer
from lamaudit.core.storage.upgrade import row_columns, upgrade_report, upgraded_rows
from lamaudit.core.tables import Table, read_table

FORMAT = 2
ROWS_FILE = "results.csv"
REPORT_FILE = "report.json"

_NUMBERS = Row._fields[len(KEY_COLUMNS) :]
_FINISHED = "Name a folder that a lamaudit command has finished writing."
_RESTORE = "Repeat the command that made this folder; finished cells are not trained again."
# A spreadsheet runs such a cell as a formula. An apostrophe before it keeps it text.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NEGATIVE_INTEGER = re.compile(r"-\d+")
# pandas saves NaN as an empty cell, R as NA, and a spreadsheet as an error value.
_NOT_FINITE = {
    **dict.fromkeys(("nan", "", "na", "#n/a", "#num!"), math.nan),
    **dict.fromkeys(("inf", "+inf", "infinity"), math.inf),
    **dict.fromkeys(("-inf", "\u2212inf", "-infinity"), -math.inf),
}


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE_INTEGER.fullmatch(text)


def csv_cell(text: str) -> str:
    """Text as a cell that a spreadsheet takes for text."""
    if _needs_guard(text):
        text = "'" + text
    # The csv module leaves a lone carriage return unquoted.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def _repeated_key(rows: Sequence[Row]) -> str | None:
    for key, times in Counter(tuple(map(str, row.key)) for row in rows).items():
        if times > 1:
            return ", ".join(f"{k}={v}" for k, v in zip(KEY_COLUMNS, key, strict=True) if v)
    return None


def rows_text(rows: Sequence[Row], columns: Sequence[str] = Row._fields) -> str:
    """The contents of ``results.csv``. Values keep every digit."""
    if repeated := _repeated_key(rows):
        raise ValueError(f"two rows share the key {repeated}")
    cells = {text: csv_cell(str(text)) for text in {text for row in rows for text in row.key}}

    def cell(row: Row, column: str) -> str:
        content = getattr(row, column)
        if column not in _NUMBERS:
            return cells[content]
        return "" if content is None else repr(float(content))

    lines = (",".join([cell(row, column) for column in columns]) for row in rows)
    text = "\n".join([",".join(columns), *lines]) + "\n"
    return text.encode(errors="backslashreplace").decode()  # A file's name need not be Unicode.


def _strict(value: Any) -> Any:
    """Plain JSON values, with null for what JSON has no number for."""
    if isinstance(value, Mapping):
        return {str(name): _strict(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(inner) for inner in value]
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _flat(finding: Finding) -> dict[str, Any]:
    if unknown := set(finding.key) - set(KEY_COLUMNS):
        raise ValueError(f"a finding's key names no column of {ROWS_FILE}: {sorted(unknown)}")
    rest = asdict(finding)
    return {"question": finding.question, "verdict": finding.verdict, **rest.pop("key"), **rest}


def report_text(results: Results, rows: str) -> str:
    """The contents of ``report.json``, which belongs with ``rows``, the text of ``results.csv``."""
    report = {
        "format": FORMAT,
        "kind": results.kind,
        "subject": results.subject,
        **({"comparison": results.comparison} if results.comparison else {}),
        "findings": [_flat(finding) for finding in results.findings],
        "warnings": [asdict(notice) for notice in results.warnings],
        "failures": results.failures,
        "datasets": results.datasets,
        "provenance": results.provenance,
        "results_digest": digest(rows),
    }
    return json.dumps(_strict(report), indent=2, allow_nan=False) + "\n"


def _finding(flat: dict[str, Any]) -> Finding:
    own = {field.name: flat[field.name] for field in fields(Finding) if field.name in flat}
    for name in ("interval", "seed_interval", "recording_interval"):
        if own.get(name) is not None:
            own[name] = tuple(math.nan if end is None else float(end) for end in own[name])
    return Finding(key={name: flat[name] for name in flat if name in KEY_COLUMNS}, **own)


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[Row]:
    """The rows of some columns. An end of an interval that is NaN is none."""
    count = len(columns["value"])
    text = cache(_text)  # Most cells repeat.
    keys = (map(text, columns.get(name, [""] * count)) for name in KEY_COLUMNS)
    ends = (
        [None if math.isnan(end) else end for end in columns.get(name, [math.nan] * count)]
        for name in ("low", "high")
    )
    return list(map(Row._make, zip(*keys, *ends, columns["value"], strict=True)))


def _rows_as_written(text: str) -> list[Row]:
    columns = zip(*csv.reader(io.StringIO(text, newline="")), strict=True)
    return _rows(
        {
            name: [float(cell or "nan") for cell in cells] if name in _NUMBERS else cells
            for name, *cells in columns
        }
    )


def _column(table: Table, name: str) -> list[str] | list[float]:
    """A column's texts, or its numbers with those that are not finite however they are spelled."""
    if name not in _NUMBERS:
        return table.texts(name, allow_blank=True)
    cells = [cell.casefold().lstrip("'") for cell in table.texts(name, allow_blank=True)]
    finite = [cell not in _NOT_FINITE for cell in cells]
    numbers = iter(table.only(finite).numbers(name))
    return [_NOT_FINITE[cell] if cell in _NOT_FINITE else next(numbers) for cell in cells]


def _rows_saved_again(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows of a file that has been through a spreadsheet or an editor."""
    try:
        table = read_table(path, columns)
        # A line with neither a measure nor a value, such as a total, is no result. It is refused.
        table.only([not name for name in table.texts("measure", allow_blank=True)]).texts("value")
        rows = _rows({name: _column(table, name) for name in columns})
    except InputError as error:
        raise InputError(error.cause, _RESTORE, error.where) from error
    if repeated := _repeated_key(rows):
        raise InputError(f"two rows share the key {repeated}", _RESTORE, path)
    return rows


def stored_report(folder: Path) -> dict[str, Any]:
    """The contents of a folder's ``report.json``; nothing, unless lamaudit wrote one there."""
    record = read_record(folder / REPORT_FILE, sys.maxsize) or {}
    return record if {"results_digest", "provenance", "kind"} <= record.keys() else {}


def read_results(folder: str | Path) -> Results:
    """The results stored in a folder. Rows that changed after they were written get a warning."""
    path, rows_path = Path(folder) / REPORT_FILE, Path(folder) / ROWS_FILE
    try:
        report = json.loads(read_bytes(path, _FINISHED))
        refuse_newer(report["format"], FORMAT, path)
        columns = row_columns(report["format"])
        upgrade_report(report)
        results = Results(
            kind=report["kind"],
            subject=report["subject"],
            findings=[_finding(flat) for flat in report["findings"]],
            warnings=[Notice(entry["code"], entry["message"]) for entry in report["warnings"]],
            datasets=report["datasets"],
            failures=report["failures"],
            provenance=report["provenance"],
            folder=Path(folder),
            comparison=report.get("comparison"),
        )
        written = report["results_digest"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"is not a lamaudit report ({type(error).__name__}: {error})"
        raise InputError(cause, _RESTORE, path) from error
    text = read_bytes(rows_path, _FINISHED).decode(errors="replace")
    intact = digest(text) == written
    rows = _rows_as_written(text) if intact else _rows_saved_again(rows_path, columns)
    results.rows = upgraded_rows(rows, report["format"])
    if not intact and digest(rows_text(rows, columns)) != written:
        message = (
            f"{ROWS_FILE} changed after the verdicts were computed, so the tables and figures may "
            f"disagree with them. {_RESTORE}"
        )
        results.warnings.insert(0, Notice("results-changed", message))
    return results
