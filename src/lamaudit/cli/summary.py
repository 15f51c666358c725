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
_WORDS = ("Model", "Standing", "Minus the best")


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
        dissent = opening.dissent(answer).items()
        others = [f"But {verdict} for {whom}." for verdict, whom in dissent]
        text = " ".join([headline(answer.primary), *others])
        row = _wrapped(text, " " * width, f"{heading}  ".ljust(width))
        bold = f"\x1b[1m{heading}\x1b[0m" if sys.stdout.isatty() else heading
        lines.append(row.replace(heading, bold, 1))
    return lines + [_wrapped(opening.untested_line)] * bool(opening.untested)


def _comparison(comparison: Comparison) -> list[str]:
    from lamaudit.report.audit.comparison import (
        choice,
        comparison_columns,
        comparison_table,
        faults,
    )
    from lamaudit.report.methods import listed

    columns = []
    for heading, cells in comparison_columns(comparison, brief=True).items():
        shown = [heading.lower(), *("" if cell == MISSING else one_line(cell) for cell in cells)]
        align = str.ljust if heading in _WORDS else str.rjust
        columns.append([align(cell, max(map(len, shown))) for cell in shown])
    lines = ["  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    with_fault: dict[str, list[str]] = {}
    for model in comparison["models"]:
        for fault in faults(model):
            with_fault.setdefault(fault, []).append(model["name"])
    for fault, names in with_fault.items():
        whom = "every model" if len(names) == len(comparison["models"]) else listed(names)
        lines.append(_wrapped(f"In {whom}, {fault}.", "  "))
    title = comparison_table(comparison).title
    return [_wrapped(f"{title}:"), *lines, _wrapped(choice(comparison)), ""]


def print_summary(results: Results) -> int:
    """Print any comparison and the verdicts, and return the exit status: 1 if any cell failed."""
    from lamaudit.report.opening import Opening

    opening = Opening(results)
    lines = [line for one in every_comparison(results.comparison) for line in _comparison(one)]
    lines += [_wrapped(f"{results.subject} {opening.about}"), ""]
    lines += [line for alert in opening.alerts for line in (_wrapped(alert), "")]
    lines += [*_answers(opening), ""]
    if opening.warnings_line:
        lines.append(_wrapped(f"Warnings: {opening.warnings_line}", "  ", ""))
    lines.append(_wrapped(f"Next: {opening.next_steps[0]}", "  ", ""))
    if results.failures:
        lines += _failures(results)
    if results.folder is not None:
        page = results.folder / "report.html"
        lines.append(f"Report: {page if page.exists() else results.folder}")
    print(encodable("\n".join(lines)))
    return 1 if results.failures else 0
