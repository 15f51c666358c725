"""Any folder of videos or frame folders."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from lamaudit.data.read_log import ReadLog
from lamaudit.data.readers.footage import find_footage, open_footage
from lamaudit.data.recording import Collection


def read(root: Path, log: ReadLog) -> Collection | None:
    """Each video or frame folder as a recording; None if there are none."""
    footage = find_footage(root)
    openers = {name: partial(open_footage, path, log) for name, path in footage.items()}
    return Collection("videos", openers, cameras=("video",)) if openers else None
