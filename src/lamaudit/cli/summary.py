"""The few lines that end a command: the verdicts, and where the report is."""

from __future__ import annotations

import shutil
import sys
import textwrap

from lamaudit.core.formatting import counted, one_line
from lamaudit.core.results import Results
from lamaudit.report.verdicts import answers

_FAILURES_SHOWN = 5


def _wrapped(text: str, indent: str = "") -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(
        one_line(text),
        width,
        initial_indent=indent,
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
    return lines


def print_summary(results: Results) -> int:
    """Print the verdicts, and return the exit status: 1 if any cell failed."""
    lines = [_wrapped(results.subject), ""]
    for answer in answers(results.findings):
        found = answer.primary
        heading = one_line(f"{found.question}: {found.verdict}")
        lines.append(f"\x1b[1m{heading}\x1b[0m" if sys.stdout.isatty() else heading)
        open_question = found.verdict in ("unresolved", "not-tested")
        lines.append(_wrapped(f"{found.summary} {found.note if open_question else ''}", "  "))
        for verdict, subjects in answer.dissent.items():
            lines.append(_wrapped(f"But {verdict} for {subjects}.", "  "))
    lines.append("")
    if codes := dict.fromkeys(notice.code for notice in results.warnings):
        lines.append(_wrapped(f"Warnings, explained in the report: {', '.join(codes)}"))
    if results.failures:
        lines += _failures(results)
    if results.folder is not None:
        lines.append(f"Report: {results.folder / 'report.html'}")
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    return 1 if results.failures else 0
