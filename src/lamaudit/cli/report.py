"""``lamaudit report``."""

from __future__ import annotations

import argparse

from lamaudit.cli.summary import print_summary


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", help="A finished run folder.")
    parser.add_argument("--out", metavar="DIR", help="Merge the folders into one report here.")


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.report import report

    return print_summary(report(*arguments.folders, out=arguments.out))
