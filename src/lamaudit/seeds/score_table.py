"""From a table of results to one score for each arm, seed and task."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.notices import Notice
from lamaudit.core.tables import MissingColumn, Table, column_key, read_table
from lamaudit.core.text import clean
from lamaudit.data.read_log import some
from lamaudit.seeds.settings import TableSettings

_SUMMARIES = re.compile(
    r"(grand_|sub_?)?(mean|avg|average|median|total|sum|all|overall|sd|std|stdev|std_dev|se|sem)"
    r"(_(of_|over_)?(all_)?(seeds|tasks))?"
)
_DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True)
class ScoreTable:
    """``scores[arm][seed][task]``; the task is empty where the table has none."""

    path: Path
    scores: dict[str, dict[str, dict[str, float]]]
    unit: str
    warnings: list[Notice]


def _conditions(settings: TableSettings) -> dict[str, set[str]]:
    conditions = defaultdict(set)
    for text in settings.where:
        column, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--where {text!r} has no =", "Write it as --where split=test.")
        conditions[clean(column)].add(clean(value))
    return conditions


def _read_long(path: Path, arms: Sequence[str], settings: TableSettings) -> Table:
    """The table with one row a score. One with a column for each arm is laid out that way."""
    shared = [settings.seed_column, *_conditions(settings)]
    shared += [settings.task_column] if settings.task_column else []
    taken = {column_key(name) for name in (*shared, *settings.arm_column, settings.score_column)}
    optional = [] if settings.task_column or "task" in taken else ["task"]
    try:
        return read_table(path, [*settings.arm_column, *shared, settings.score_column], optional)
    except InputError as error:
        try:
            wide = read_table(path, [*shared, *arms], optional)
        except InputError:
            if not isinstance(error, MissingColumn):
                raise error from None
            remedy = "Name your columns with --arm-column, --seed-column and --score-column."
            raise InputError(error.cause, f"{error.remedy} {remedy}", error.where) from None
    width = len(wide.header)
    cells = [
        (line, [*row, *[""] * (width - len(row)), arm, row[wide.columns[arm]]])
        for line, row in zip(wide.lines, wide.rows, strict=True)
        for arm in arms
        if row[wide.columns[arm]]
    ]
    return replace(
        wide,
        header=[*wide.header, "arm", "score"],
        columns=wide.columns | {settings.arm_column[0]: width, settings.score_column: width + 1},
        rows=[row for _, row in cells],
        lines=[line for line, _ in cells],
    )


def _arm_names(table: Table, settings: TableSettings) -> list[str]:
    columns = [table.texts(name, allow_blank=True) for name in settings.arm_column if name in table]
    return ["/".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def _spelling(arm: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", arm).casefold().strip(".").split())


def _chosen_rows(
    table: Table, arms: Sequence[str], settings: TableSettings, warnings: list[Notice]
) -> Table:
    for column, values in _conditions(settings).items():
        cells = table.texts(column, allow_blank=True)
        for value in sorted(values - set(cells)):
            raise unknown_name(column, value, set(cells), table.path)
        table = table.only([cell in values for cell in cells])
    names = _arm_names(table, settings)
    for row, seed in enumerate(table.texts(settings.seed_column, allow_blank=True)):
        if seed and not names[row] and not _SUMMARIES.fullmatch(column_key(seed)):
            remedy = "Name the arm on every row; a merged cell fills only its first."
            raise InputError("this row has a seed but no arm", remedy, table.where(row))
    for arm in arms:
        if arm not in names:
            raise unknown_name("arm", arm, set(names) - {""}, table.path)
    for name in sorted(set(names) - set(arms)):
        if _spelling(name) in map(_spelling, arms):
            message = (
                f"Arm {name!r} (line {table.lines[names.index(name)]}) is left out, but differs "
                "from a compared arm only in its spelling. Correct it if they are one arm."
            )
            warnings.append(Notice("similar-arms", message))
    return table.only([name in arms for name in names])


def _without_summaries(table: Table, columns: Sequence[str], warnings: list[Notice]) -> Table:
    """A spreadsheet's row of means must not count as one more seed or task."""
    for column in columns:
        cells = table.texts(column, allow_blank=True)
        keep = [not _SUMMARIES.fullmatch(column_key(cell)) for cell in cells]
        if any(keep) and not all(keep):
            left = {table.lines[row]: cells[row] for row, kept in enumerate(keep) if not kept}
            message = (
                f"Left out as summaries, since their {column} is "
                f"{some(sorted(set(map(repr, left.values()))), 20)}: lines {some(left, 20)}."
            )
            warnings.append(Notice("summary-rows", message))
            table = table.only(keep)
    return table


def _seed_name(cell: str) -> str:
    """``07`` and ``7.0`` are seed 7."""
    whole = re.fullmatch(r"'?0*(\d+)([.,]00?)?", cell)
    return whole[1] if whole else cell


def read_score_table(path: str | Path, arms: Sequence[str], settings: TableSettings) -> ScoreTable:
    """The scores of these arms. Rows of other arms are not looked at."""
    task_column, warnings = settings.task_column or "task", list[Notice]()
    table = _read_long(Path(path).expanduser(), arms, settings)
    table = _chosen_rows(table, arms, settings, warnings)
    has_tasks = task_column in table and task_column not in settings.arm_column
    has_tasks = has_tasks and task_column not in (settings.seed_column, settings.score_column)
    if table.skipped:
        message = f"Left out as comments or repeats of the header: lines {some(table.skipped, 20)}."
        warnings.append(Notice("skipped-rows", message))
    labels = [settings.seed_column, task_column] if has_tasks else [settings.seed_column]
    table = _without_summaries(table, labels, warnings)
    seeds = map(_seed_name, table.texts(settings.seed_column))
    tasks = [""] * len(table)
    if has_tasks and any(table.texts(task_column, allow_blank=True)):
        tasks = table.texts(task_column)
    mark = _DECIMAL_MARKS[settings.decimal]
    values = table.numbers(settings.score_column, mark, "--decimal point or --decimal comma")

    rows_of = defaultdict(list)
    for row, key in enumerate(zip(_arm_names(table, settings), seeds, tasks, strict=True)):
        rows_of[key].append(row)
    repeats = [
        f"arm {arm!r} seed {seed}{f' task {task!r}' if task else ''} "
        f"(lines {some((table.lines[row] for row in rows), 4)})"
        for (arm, seed, task), rows in rows_of.items()
        if len(rows) > 1
    ]
    if repeats and not settings.average_repeats:
        raise InputError(
            f"some seeds are repeated: {some(repeats)}",
            "Remove the repeats, tell them apart with --task-column or --where, or pass "
            "--average-repeats. They never count as more seeds.",
            table.path,
        )
    if repeats:
        warnings.append(Notice("repeats-averaged", f"Averaged: {some(repeats)}."))
    scores: dict[str, dict[str, dict[str, float]]] = {arm: {} for arm in arms}
    for (arm, seed, task), rows in rows_of.items():
        scores[arm].setdefault(seed, {})[task] = math.fsum(values[row] for row in rows) / len(rows)
    unit = "percentage points" if table.is_percent(settings.score_column) else ""
    return ScoreTable(table.path, scores, unit, warnings)
