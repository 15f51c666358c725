"""``lamaudit inspect DATA``."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import Any

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.core.formatting import counted, one_line, percent
from lamaudit.data.settings import DataSettings
from lamaudit.pairing.settings import PairingSettings

_SHOWN_APART = ("format", "idle_share", "idle_measured_on", "test_set", "recordings_left_out")


class _Flags(DataSettings, PairingSettings):
    """The settings of ``run`` that change what is read."""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("data", metavar="DATA", help="A folder, a file, or a Hub id.")
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    parser.add_argument(
        "--contact-sheet",
        metavar="FILE.png",
        help="Write a few frames as they are read, to check the camera, orientation and colours.",
    )
    add_settings(parser, _Flags)


def _sizes(part: dict[str, Any]) -> str:
    nouns = (noun for noun in ("recording", "transition", "triple") if f"{noun}s" in part)
    return ", ".join(counted(part[f"{noun}s"], noun) for noun in nouns)


def _entries(summary: dict[str, Any]) -> Iterator[tuple[str, object]]:
    facts = summary["facts"]
    yield "read", _sizes(summary)
    for split, part in summary["splits"].items():
        yield split, _sizes(part) + (f" ({facts.get('test_set')})" if split == "test" else "")
    for name, value in facts.items():
        if name not in _SHOWN_APART and value:
            yield name.replace("_", " "), value
    for name in ("encoder", "feature_size", "action_size", "labels"):
        if summary[name]:
            yield name.replace("_", " "), summary[name]
    if "idle_share" in facts:
        yield (
            "idle",
            f"{percent(facts['idle_share'])} of transitions, by {facts['idle_measured_on']}",
        )
    if pairing := summary.get("pairing"):
        yield "swap keeps", f"{_sizes(pairing)} (rule {pairing['triple_rule']})"
    for reason, count in summary["dropped"].items():
        yield "dropped", f"{reason}: {count:,}"


def execute(arguments: argparse.Namespace) -> int:
    """Print what the data holds."""
    from lamaudit.api.inspect import inspect

    summary = inspect(
        arguments.data, contact_sheet=arguments.contact_sheet, **given_settings(arguments, _Flags)
    )
    if arguments.json:
        print(json.dumps(summary, indent=2))
        return 0
    entries = list(_entries(summary))
    width = max(len(name) for name, _ in entries)
    print(one_line(f"{summary['name']}: {summary['facts'].get('format', 'data')}"))
    for name, value in entries:
        print(f"  {one_line(name):{width}}  {one_line(str(value))}")
    for warning in summary["warnings"]:
        print(one_line(f"Warning ({warning['code']}): {warning['message']}"))
    return 0
