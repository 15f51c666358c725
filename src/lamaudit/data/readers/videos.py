"""Any folder of videos or frame folders."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from lamaudit.data.footage import find_footage, open_footage
from lamaudit.data.ledger import Ledger
from lamaudit.data.recording import Collection


def read(root: Path, ledger: Ledger) -> Collection | None:
    """Each video or frame folder as a recording; None if there are none."""
    footage = find_footage(root)
    openers = {name: partial(open_footage, path, ledger) for name, path in footage.items()}
    return Collection("videos", openers, cameras=("video",)) if openers else None
