"""``lamaudit score``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.sources.settings import ScoreSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="A features file, or recordings.")
    parser.add_argument("--model", required=True, help="Your FILE.py:NAME, or lapa, or univla.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The folder for the results.")
    add_settings(parser, ScoreSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.score import score
    from lamaudit.cli.summary import print_summary

    settings = given_settings(arguments, ScoreSettings)
    results = score(arguments.data, model=arguments.model, out=arguments.out, **settings)
    return print_summary(results)
