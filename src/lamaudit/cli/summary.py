"""The lines that end an audit: any comparison, the verdicts, and what failed."""

from __future__ import annotations

import shutil
import sys
import textwrap
from typing import TYPE_CHECKING

from lamaudit.cli.printing import encodable
from lamaudit.core.formatting import MISSING, counted, one_line
from lamaudit.core.results import every_comparison
from lamaudit.core.terminal.progress import printable

if TYPE_CHECKING:
    from lamaudit.core.results import Comparison, Results
    from lamaudit.report.opening import Opening

_FAILURES_SHOWN = 5
_TRACEBACKS_SHOWN = 2
_TRACEBACK = "Traceback (most recent call last):"
_WIDEST_HEADING = 30


def _wrapped(text: str, indent: str = "", first: str | None = None) -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(
        one_line(text),
        width,
        initial_indent=indent if first is None else first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _failures(results: Results) -> list[str]:
    lines = [f"INCOMPLETE: {counted(len(results.failures), 'cell')} failed or missing."]
    for cell, reason in list(results.failures.items())[:_FAILURES_SHOWN]:
        first_line = reason.strip().partition("\n")[0]
        lines.append(_wrapped(f"{cell}: {first_line}", "  "))
    if len(results.failures) > _FAILURES_SHOWN:
        lines.append("  The report lists them all.")
    # One slip usually fails many cells alike, so each traceback is shown once.
    tracebacks = (reason.partition(f"\n\n{_TRACEBACK}")[2] for reason in results.failures.values())
    for rest in list(dict.fromkeys(filter(None, tracebacks)))[:_TRACEBACKS_SHOWN]:
        lines += ["", *map(printable, f"{_TRACEBACK}{rest}".splitlines()), ""]
    return lines


def _answers(opening: Opening) -> list[str]:
    """A table with a row a question: its verdict on the left, and its sentence on the right."""
    from lamaudit.report.opening import headline

    headings = [one_line(f"{a.primary.question}: {a.primary.verdict}") for a in opening.answered]
    width, lines = min(max(map(len, headings), default=0) + 2, _WIDEST_HEADING), []
    for heading, answer in zip(headings, opening.answered, strict=True):
        dissent = answer.under_main_measure.dissent.items()
        others = [f"But {verdict} for {whom}." for verdict, whom in dissent]
        text = " ".join([headline(answer.primary), *others])
        row = _wrapped(text, " " * width, f"{heading}  ".ljust(width))
        bold = f"\x1b[1m{heading}\x1b[0m" if sys.stdout.isatty() else heading
        lines.append(row.replace(heading, bold, 1))
    return lines + [_wrapped(opening.untested_line)] * bool(opening.untested)


def _comparison(comparison: Comparison) -> list[str]:
    from lamaudit.report.audit.comparison import choice, comparison_table

    table = comparison_table(comparison)
    rows = [["model", "standing", "validation", "test", "minus the best"]]
    for name, standing, validation, test, _, difference, interval in table.rows:
        against = "" if difference == MISSING else f"{difference} ({interval})"
        rows.append([one_line(name), standing, validation, test, against])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [f"{side}{width}" for side, width in zip("<<>><", widths, strict=True)]
    lines = ["  " + "  ".join(map(format, row, aligned)).rstrip() for row in rows]
    return [_wrapped(f"{table.title}:"), *lines, _wrapped(choice(comparison)), ""]


def print_summary(results: Results) -> int:
    """Print any comparison and the verdicts, and return the exit status: 1 if any cell failed."""
    from lamaudit.report.opening import Opening

    opening = Opening(results)
    lines = [line for one in every_comparison(results.comparison) for line in _comparison(one)]
    lines += [_wrapped(f"{results.subject} {opening.about}"), "", *_answers(opening), ""]
    if opening.warnings:
        lines.append(_wrapped(f"Warnings: {opening.warnings_line}", "  ", ""))
    lines.append(_wrapped(f"Next: {opening.next_steps[0]}", "  ", ""))
    if results.failures:
        lines += _failures(results)
    if results.folder is not None:
        lines.append(f"Report: {results.folder / 'report.html'}")
    print(encodable("\n".join(lines)))
    return 1 if results.failures else 0
