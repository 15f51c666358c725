"""The screen that ends a study: one table, the pick, what is wrong, and the next step."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import TYPE_CHECKING

from lamaudit.cli.printing import encodable
from lamaudit.core.comparison import every_comparison
from lamaudit.core.formatting import counted, one_line
from lamaudit.core.terminal.progress import printable
from lamaudit.questions import ABOUT_THE_CODE
from lamaudit.report.exhibits import Faint, Strong, Table, column_groups, column_titles

if TYPE_CHECKING:
    from lamaudit.core.results import Results
    from lamaudit.report.audit.models import Lineup
    from lamaudit.report.opening import Opening

_SCREEN = 24
_PROGRESS = 3
"""The lines that a command has printed by then. A table that is cut anyway leaves room for them."""
_FEWEST_ROWS, _TRACEBACKS_SHOWN, _LONGEST_NAME, _GAP = 2, 2, 30, "  "
_BRIEFEST = 4
_WEIGHTIEST = ("certificate", "succession")
_MORE = "(More in the report.)"
_TRACEBACK = "Traceback (most recent call last):"


def _width() -> int:
    return max(60, min(shutil.get_terminal_size().columns, 100))


def _bold(text: str) -> str:
    return f"\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() else text


def _paragraph(sentences: Iterable[str], most: int, label: str = "", more: str = "") -> list[str]:
    """As many whole sentences as fit ``most`` lines, and then ``more`` if any was left out."""
    told = [one_line(one) for one in sentences if one]
    wrapper = textwrap.TextWrapper(_width(), subsequent_indent=_GAP, break_on_hyphens=False)
    for count in range(len(told), 0, -1):
        wrapper.max_lines = most if count == 1 else None
        words = [one_line(label), *told[:count], more * (count < len(told))]
        if len(lines := wrapper.wrap(" ".join(filter(None, words)))) <= most:
            return [lines[0].replace(label, _bold(label), bool(label)), *lines[1:]]
    return []


def _shortened(names: Sequence[str], most: int) -> list[str]:
    """Long names without their middles or, to keep them distinct, without what they start with."""
    head = (most - 1) // 3
    start = len(commonprefix([name for name in names if len(name) > most]))  # noqa: RUF071
    long = {name for name in names if len(name) > most}
    without_middle = {name: f"{name[:head]}…{name[head + 1 - most :]}" for name in long}
    without_start = {name: f"…{name[start:][: most - 2]}…" for name in long}
    for cut in (without_middle, without_start):
        if len(set(cut.values())) == len(long):
            return [cut.get(name, name) for name in names]
    return list(names)


def _laid_out(table: Table, kept: Sequence[int], name_width: int) -> list[str]:
    table = replace(table, columns=[table.columns[at] for at in kept])
    titles = [one if one.startswith("R²") else one.lower() for one in column_titles(table)]
    names = _shortened([one_line(row[0]) for row in table.rows], name_width)
    rows = [
        [name, *(one_line(row[at]) for at in kept[1:])]
        for name, row in zip(names, table.rows, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(titles, *rows, strict=True)]
    groups, start = [], 0
    for title, span in column_groups(table):
        room = sum(widths[start : start + span]) + len(_GAP) * (span - 1)
        widths[start] += max(0, len(title) - room)
        groups.append(one_line(title).lower().center(room, "-" if title else " "))
        start += span
    aligned = [str.ljust if at < max(table.labels, table.texts) else str.rjust for at in kept]
    lines = [_GAP.join(groups)] * bool(groups)
    for row in (titles, *rows):
        cells = zip(aligned, row, widths, strict=True)
        lines.append(_GAP.join(align(cell, width) for align, cell, width in cells))
    return [line.rstrip() for line in lines]


def table_lines(table: Table, width: int) -> list[str]:
    """A table as text. To fit, long names are shortened, and its ``minor`` columns left out."""
    longest = max((len(one_line(row[0])) for row in table.rows), default=0)
    for dropped in range(len(table.minor) + 1):
        kept = [at for at in range(len(table.columns)) if at not in table.minor[:dropped]]
        lines = _laid_out(table, kept, longest)
        if (over := max(map(len, lines)) - width) <= max(longest - _LONGEST_NAME, 0):
            break
    lines = _laid_out(table, kept, max(longest - max(over, 0), 8))
    best = [
        len(lines) - len(table.rows) + at
        for at, row in enumerate(table.rows)
        if isinstance(row[0], Strong)
    ]
    return [_bold(line) if at in best else line for at, line in enumerate(lines)]


def _table(table: Table | None, room: int) -> list[str]:
    """The table with one baseline, and as many models as ``room`` lines hold."""
    if table is None:
        return []
    models = [row for row in table.rows if not isinstance(row[0], Faint)]
    baseline = [row for row in table.rows if isinstance(row[0], Faint)][:1]
    room -= 1 + bool(column_groups(table)) + len(baseline)
    shown = (
        models
        if len(models) <= room
        else models[: max(room - 1 - _PROGRESS, min(room - 1, 5), _FEWEST_ROWS)]
    )
    lines = table_lines(replace(table, rows=[*shown, *baseline]), _width())
    if left := len(models) - len(shown):
        lines.insert(len(lines) - len(baseline), f"({counted(left, 'more model')} in the report)")
    return lines


def _main_table(opening: Opening, lineup: Lineup) -> Table | None:
    from lamaudit.report.audit.models import models_table, verdict_table

    if opening.came_trained:
        return models_table(replace(lineup, levels=[]))
    described = [line for line in lineup.models if line.subject in opening.index.described]
    table = verdict_table(opening.index, lineup, described)
    return table and replace(
        table, texts=len(table.columns), minor=range(len(table.columns) - 1, 1, -1)
    )


def _verdicts(opening: Opening, brevity: int) -> Iterator[str]:
    """A sentence on each answer that took training, if there is room, and a word on the others."""
    from lamaudit.report.opening import headline

    told = [one for one in opening.answered if one.primary.question not in ABOUT_THE_CODE]
    if opening.lineup and brevity:
        told.sort(key=lambda one: one.primary.question not in _WEIGHTIEST)
        told = told[: _BRIEFEST - brevity]
    words: list[str] = []
    for answer in opening.answered:
        word = f"{answer.primary.question}: {answer.primary.verdict}"
        word += " (a fault)" * (word == "leakage: yes")
        if answer in told:
            others = (f"But {its} for {whom}." for its, whom in opening.dissent(answer).items())
            yield from _paragraph([headline(answer.primary), *others], 6, f"{word}.")
        elif words and len(words[-1]) + len(word) + 2 <= _width():
            words[-1] += f", {word}"
        else:
            words.append(word)
    if brevity < 2 or not opening.came_trained:
        yield from (*_paragraph([opening.elsewhere, opening.health], 2), *words)


def _picks(opening: Opening, brevity: int) -> Iterator[str]:
    if pick := opening.pick:
        first, *others = every_comparison(opening.results.comparison)
        lead, *rest = (one for one in pick[1] if one != first["note"])
        further = [f"On {one['data']}, {one['best'] or 'none'} is best." for one in others]
        yield from _paragraph(
            [lead, *rest[:1], *further, *rest[1:]], 3 if brevity else 4, f"{pick[0]}."
        )
        yield from _paragraph([first["note"]], 6 if brevity < 2 else 3)


def _tracebacks(results: Results) -> Iterator[str]:
    """One slip usually fails many cells alike, so each traceback is shown once."""
    tracebacks = (reason.partition(f"\n\n{_TRACEBACK}")[2] for reason in results.failures.values())
    for rest in list(dict.fromkeys(filter(None, tracebacks)))[:_TRACEBACKS_SHOWN]:
        yield from (*map(printable, f"{_TRACEBACK}{rest}".splitlines()), "")


def _failures(results: Results, most: int) -> list[str]:
    cells: dict[str, str] = {}
    for cell, reason in results.failures.items():
        cells.setdefault(reason.strip().partition("\n")[0], cell)
    told = [f"{cell}: {reason}" for reason, cell in cells.items()]
    label = f"INCOMPLETE: {counted(len(results.failures), 'cell')} failed or missing."
    return _paragraph(told, most, label, _MORE)


def _report_line(results: Results) -> Iterator[str]:
    if (folder := results.folder) is not None:
        page = folder / "report.html"
        yield f"{_bold('Report:')} {printable(str(page if page.exists() else folder))}"


def _around_the_table(
    opening: Opening, has_table: bool, brevity: int
) -> tuple[list[str], list[str]]:
    """The lines above it and below it, at a ``brevity`` from 0 to ``_BRIEFEST``."""
    results, spare = opening.results, brevity == 0
    if opening.came_trained and has_table and results.kind == "score":
        above = _paragraph([opening.about], 1 + spare)
    else:
        above = _paragraph([results.subject, opening.about * (not opening.came_trained)], 5)
    below = [
        "",
        *_picks(opening, brevity),
        *_verdicts(opening, brevity),
        *_paragraph(opening.problems, 2 + 2 * spare, "Problems:", _MORE),
        *_paragraph(opening.warnings, 2, "Warnings:", _MORE),
        *_failures(results, (5, 4, 2)[min(brevity, 2)]),
        *_paragraph(opening.next_steps[:1], 3 if brevity < 2 else 2, "Next:"),
    ]
    return above, [*below, *_report_line(results)]


def _screen(opening: Opening) -> list[str]:
    """The sentences give way to the table, and its last rows to the sentences that must stay."""
    table = _main_table(opening, opening.lineup) if opening.lineup else None
    title = _paragraph([f"{table.title}:"], 1) if table and opening.came_trained else []
    for brevity in range(_BRIEFEST + 1):
        above, below = _around_the_table(opening, bool(table), brevity)
        room = _SCREEN - len(above) - len(title) - len(below)
        rows = _table(table, room if brevity else sys.maxsize)
        if len(rows) <= room:
            break
    return [*above, *title, *rows, *below]


def _bench_screen(results: Results) -> list[str]:
    from lamaudit.report.bench import Board

    board = Board(results)
    below = [
        "",
        *_paragraph([board.verdict, *board.reading], 5),
        *_paragraph(board.warnings, 2, "Warnings:", _MORE),
        *_failures(results, 3),
        *_report_line(results),
    ]
    table = board.brief_table(_SCREEN - _PROGRESS - len(below) - 2)
    rows = f"{len(table.rows)} of {len(board.rows)} rows; " * (len(table.rows) < len(board.rows))
    title = _paragraph([f"{table.title} ({rows}* marks yours):"], 1)
    return [*title, *table_lines(table, _width()), *below]


def print_summary(results: Results) -> int:
    """Print the summary, and return the exit status: 1 if any cell failed."""
    from lamaudit.report.opening import Opening

    screen = _bench_screen(results) if results.kind == "bench" else _screen(Opening(results))
    print(encodable("\n".join([*_tracebacks(results), *screen])))
    return 1 if results.failures else 0
