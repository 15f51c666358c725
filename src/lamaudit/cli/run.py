"""``lamaudit run``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.study.settings import AuditSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="Features files or recordings.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The folder for the results.")
    add_settings(parser, AuditSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.run import run
    from lamaudit.cli.summary import print_summary

    settings = given_settings(arguments, AuditSettings)
    return print_summary(run(*arguments.data, out=arguments.out, **settings))
