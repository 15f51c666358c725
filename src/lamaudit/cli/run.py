"""``lamaudit run``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.sources.settings import RunFlags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="Features files or recordings.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The folder for the results.")
    parser.add_argument(
        "--recipe",
        metavar="FILE.py:NAME",
        help="Audit your train(data, objective, seed) in place of the reference models. It keeps "
        "its own training defaults, and is asked for as few pairs as in `lamaudit score`.",
    )
    add_settings(parser, RunFlags)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.run import run
    from lamaudit.cli.summary import print_summary

    settings = given_settings(arguments, RunFlags)
    results = run(*arguments.data, out=arguments.out, recipe=arguments.recipe, **settings)
    return print_summary(results)
