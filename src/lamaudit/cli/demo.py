"""``lamaudit demo``."""

from __future__ import annotations

import argparse

from lamaudit.audit.settings import DemoSettings
from lamaudit.cli.options import add_settings, given_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="runs/demo", metavar="DIR", help="Default: runs/demo.")
    add_settings(parser, DemoSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.demo import demo
    from lamaudit.cli.summary import print_summary

    return print_summary(demo(out=arguments.out, **given_settings(arguments, DemoSettings)))
