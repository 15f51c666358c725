"""``lamaudit extract DATA --out FILE.npz``."""

from __future__ import annotations

import argparse

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.features.settings import ExtractSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="Recordings: a path or a Hub id.")
    parser.add_argument("--out", required=True, metavar="FILE.npz", help="The file to write.")
    add_settings(parser, ExtractSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.extract import extract
    from lamaudit.core.formatting import counted
    from lamaudit.core.progress import printable, say

    settings = given_settings(arguments, ExtractSettings)
    dataset = extract(arguments.data, out=arguments.out, **settings)
    assert dataset.features is not None
    for notice in dataset.warnings:
        say(f"Warning: {notice.message}")
    for reason, count in dataset.dropped.items():
        say(f"Left out: {reason} ({count:,})")
    summary = (
        f"Wrote {arguments.out}: {counted(len(dataset.source), 'transition')} of "
        f"{counted(len(dataset.recordings), 'recording')}, {dataset.features.shape[1]:,} features "
        f"a state ({dataset.encoder or 'as they came'})."
    )
    print(printable(summary))
    return 0
