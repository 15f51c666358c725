"""What the readers of published annotations share: levels, views and lists of splits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.text import read_lines
from lamaudit.data.dataset import SPLITS
from lamaudit.data.files import relative_files
from lamaudit.data.names import NameIndex, natural
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.settings import DataSettings, SplitSettings
from lamaudit.data.transitions.splits import known_split

_SUFFIX = re.compile(r"\.(txt|npy|json|csv|hdf5|h5)$", re.IGNORECASE)
_LIST = re.compile(
    r"(?<![a-z])(train(ing)?|val(id|idation)?|test|splits?)(list)?(?![a-z])[^/]*"
    r"\.(json|jsonl|csv|tsv|txt|bundle)$",
    re.IGNORECASE,
)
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


def match_splits(
    lists: Mapping[str, Iterable[str]], names: Iterable[str], settings: DataSettings, where: Path
) -> dict[str, str]:
    """The split of each named recording that is listed: by name, by path, or with a suffix.

    Lists may name recordings that were not downloaded. But if a list misses, while recordings are
    left without a split, its names are being misread. The most held-out list must always match.
    """
    index, known = NameIndex(names := list(names)), {}
    for split, entries in lists.items():
        if known_split(split):
            stems = dict.fromkeys(_SUFFIX.sub("", str(entry)) for entry in entries)
            known[split] = {stem: index.find(stem, where) for stem in stems}
    splits = split_of({split: filter(None, found.values()) for split, found in known.items()})
    most_held_out = max(map(known_split, known), key=SPLITS.index, default="")
    unlisted = [name for name in names if name not in splits]
    for split, found in known.items() if not settings.resplit else ():
        absent = [entry for entry, name in found.items() if name is None]
        matched = len(found) - len(absent)
        misread = len(absent) > matched and len(unlisted) > max(1, matched)
        lost = not matched and (known_split(split) == most_held_out or not splits)
        if misread or (lost and (found or unlisted)):
            cause = f"the {split} list matches {matched} recordings, and names {len(found)}"
            cause += f" such as {absent[0]!r}" if absent else ""
            cause += f"; the recordings are named like {some(unlisted or names, 2)}"
            raise InputError(cause, "Mend the list, or draw new splits with --resplit.", where)
    return splits


def warn_of_unread_lists(root: Path, settings: SplitSettings, log: ReadLog) -> None:
    """Name the files that look like lists of splits, where no reader has used them."""
    is_settled = settings.resplit or settings.test_recordings or "official_split" in log.facts
    if not is_settled and (names := relative_files(root, 1, _LIST.search)):
        log.warn(
            "unread-split-lists",
            f"{some(names)} may list splits or labels, but were not read. To keep their test "
            "set, name its recordings in a file for --test-recordings.",
        )


def read_bundles(
    folder: Path, names: Iterable[str], settings: DataSettings, log: ReadLog
) -> dict[str, str]:
    """The split of each named recording, from files such as ``train.split1.bundle``."""
    bundles = [path for path in folder.glob("*.*.bundle") if known_split(path.name.split(".")[0])]
    if not bundles:
        return {}
    known = sorted({path.name.split(".")[1] for path in bundles}, key=natural)
    chosen = choose("official_split", known, settings, log, folder)
    lists = {
        path.name.split(".")[0]: [name for _, name in read_lines(path)]
        for path in bundles
        if path.name.split(".")[1] == chosen
    }
    return match_splits(lists, names, settings, folder)
