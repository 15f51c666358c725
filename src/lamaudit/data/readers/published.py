"""What the readers of published annotations share: levels, views and lists of splits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lamaudit.core.errors import unknown_name
from lamaudit.core.tables import read_lines
from lamaudit.data.dataset import SPLITS
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import known_split

_VIEW_IN_NAME = (
    r"^(\d{8}_\d{4})_color_.*()",  # IMPACT
    r"^(P\d+)_(?:cam|stereo|webcam)\d+(_P\d+_[a-z]+).*",  # Breakfast
)


def execution(name: str) -> str:
    """What the views of one execution have in common; empty for a name of no known pattern."""
    matches = (re.fullmatch(pattern, name) for pattern in _VIEW_IN_NAME)
    return next((match[1] + match[2] for match in matches if match), "")


def choose(
    setting: str, known: Sequence[str], settings: DataSettings, log: ReadLog, where: Path
) -> str:
    """The ``annotation_level`` or ``official_split`` asked for, else the first known one."""
    asked = getattr(settings, setting) or known[0]
    matches = [name for name in known if name.casefold() in (asked.casefold(), f"split{asked}")]
    if not matches:
        raise unknown_name(setting.replace("_", " "), asked, known, where)
    if setting != "official_split" or not settings.resplit:
        log.facts[setting] = matches[0]
    return matches[0]


def split_of(lists: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each name's split, from lists by split. A name in two lists gets the more held-out one."""
    named = {known_split(split): names for split, names in lists.items()}
    return {name: split for split in SPLITS for name in named.get(split, ())}


def read_bundles(folder: Path, settings: DataSettings, log: ReadLog) -> dict[str, str]:
    """Each name's split, from files such as ``train.split1.bundle``."""
    bundles = [path for path in folder.glob("*.*.bundle") if known_split(path.name.split(".")[0])]
    if not bundles:
        return {}
    known = sorted({path.name.split(".")[1] for path in bundles}, key=natural)
    chosen = choose("official_split", known, settings, log, folder)
    return split_of(
        {
            path.name.split(".")[0]: [name.removesuffix(".txt") for _, name in read_lines(path)]
            for path in bundles
            if path.name.split(".")[1] == chosen
        }
    )
