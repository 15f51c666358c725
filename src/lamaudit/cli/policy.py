"""``lamaudit policy``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.policy.settings import BENCHMARK_PRESETS, PolicySettings


def configure(parser: argparse.ArgumentParser) -> None:
    known = ", ".join(BENCHMARK_PRESETS)
    parser.add_argument("benchmark", metavar="BENCHMARK", help=f"{known}, or FILE.py:NAME.")
    parser.add_argument("--out", metavar="DIR", required=True, help="The run folder.")
    add_settings(parser, PolicySettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.policy import policy
    from lamaudit.cli.summary import print_summary

    settings = given_settings(arguments, PolicySettings)
    results = policy(arguments.benchmark, out=arguments.out, **settings)
    if results.folder is None:
        print(results.subject)
        return 0
    return print_summary(results)
