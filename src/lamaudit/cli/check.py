"""``lamaudit check``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.sources.settings import CheckSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="FILE.py:NAME", help="A model, a recipe or an adapter.")
    add_settings(parser, CheckSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.check import check
    from lamaudit.core.progress import printable

    checks = check(arguments.target, **given_settings(arguments, CheckSettings))
    for each in checks:
        print(printable(f"{'ok  ' if each.passed else 'FAIL'}  {each.name}: {each.message}"))
    return 0 if all(each.passed for each in checks) else 1
