"""``lamaudit seeds TABLE.csv --compare A B``."""

from __future__ import annotations

import argparse
import json
import sys
import textwrap

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.core.formatting import one_line
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.seeds.settings import SeedsSettings

JSON_FORMAT = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE.csv", help="Columns arm, seed, score [, task].")
    parser.add_argument("--json", action="store_true", help="Print every number as JSON.")
    parser.add_argument("--out", metavar="DIR", help="Also write a report with plots.")
    add_settings(parser, SeedsSettings)


def _as_json(results: Results) -> str:
    """The first contrast at the top level, and all of them under ``contrasts``."""
    records = [found.details for found in results.findings]
    warnings = [{"code": notice.code, "message": notice.message} for notice in results.warnings]
    document = {"format": JSON_FORMAT, **records[0], "contrasts": records, "warnings": warnings}
    return json.dumps(document, indent=2, allow_nan=False)


def _as_text(results: Results) -> str:
    lines = []
    for found in results.findings:
        lines.append(one_line(f"{found.subject}: {found.verdict}"))
        for text in (found.summary, found.note):
            lines += [f"  {line}" for line in textwrap.wrap(one_line(text), 96)]
    if results.folder is not None:
        lines.append(one_line(f"Report: {results.folder / 'report.html'}"))
    encoding = sys.stdout.encoding or "utf-8"
    plain = "\n".join(lines).replace("\N{MINUS SIGN}", "-")
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.seeds import seeds

    results = seeds(arguments.table, out=arguments.out, **given_settings(arguments, SeedsSettings))
    print(_as_json(results) if arguments.json else _as_text(results), flush=True)
    for notice in results.warnings:
        say(f"Warning: {notice.message}")
    return 0
