"""The user's list of test recordings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.tables import column_key, read_lines
from lamaudit.data.names import NameIndex
from lamaudit.data.read_log import ReadLog, some

_HEADINGS = ("recording", "recordings", "test", "test_recordings", "name", "episode", "video")


def named_for_test(names: Sequence[str], path: Path, log: ReadLog) -> set[str]:
    """The recordings that a file names, one a line."""
    # The time blocks of a recording answer to its name.
    whole = {name: re.sub(r"#[0-9]+$", "", name) for name in names}
    index = NameIndex({*names, *whole.values()})
    entries = [(name, f"{path}, line {line}") for line, name in read_lines(path)]
    if entries and column_key(entries[0][0]) in _HEADINGS and not index.find(*entries[0]):
        del entries[0]
    if not entries:
        raise InputError("names no recording", "Write one recording's name a line.", path)
    found = {entry: index.find(*entry) for entry in entries}
    absent = [entry for entry, name in found.items() if name is None]
    left_out = int(log.facts.get("recordings_left_out", 0))
    if absent and (len(absent) == len(found) or len({name for name, _ in absent}) > left_out):
        raise unknown_name("recording", absent[0][0], names, absent[0][1])
    if absent:
        listed = some(name for name, _ in absent)
        log.warn("absent-test-recordings", f"Named for test, but not read: {listed}.")
    log.facts["test_set"] = "given"
    tested = set(found.values())
    return {name for name in names if name in tested or whole[name] in tested}
