"""``lamaudit collect``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.sources.settings import CollectSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="The folder that lamaudit plan wrote.")
    add_settings(parser, CollectSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.collect import collect
    from lamaudit.cli.summary import print_summary

    return print_summary(collect(arguments.folder, **given_settings(arguments, CollectSettings)))
