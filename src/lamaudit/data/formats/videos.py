"""Any folder of videos or frame folders, in which an episode may have several views."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection as Names
from dataclasses import replace
from functools import partial
from pathlib import Path

from lamaudit.data.layout.columns import is_colour, pick
from lamaudit.data.layout.footage import FOOTAGE, find_footage, is_mixed, open_footage, stored_size
from lamaudit.data.layout.path_words import (
    EPISODE,
    Views,
    are_views,
    folder_splits,
    is_episode,
    views_by_words,
)
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording
from lamaudit.data.settings import DataSettings

_MOST_VIEWS = 12


def _by_file_name(names: Names[str]) -> Views:
    """Folders that hold files of the same few names, such as the cameras' serial numbers."""
    views = {name: (name.rpartition("/")[0], name.rpartition("/")[2]) for name in names}
    counts = Counter(view for _, view in views.values())
    repeated = len(counts) <= _MOST_VIEWS and 2 * len(counts) <= len(names)
    return views if repeated and not any(map(EPISODE.search, counts)) else {}


def _find_views(names: Names[str]) -> tuple[Views, bool]:
    """The recordings that may be views of episodes, and whether their names leave no doubt."""
    if views := views_by_words(names):
        return views, len({episode for episode, _ in views.values()}) > 1
    if are_views(views := _by_file_name(names)):
        return views, all(
            EPISODE.search(folder) or (is_episode(folder.split("/")[-1]) and len(view) > 3)
            for folder, view in views.values()
        )
    return {}, False


def _choose_views(
    names: Names[str], settings: DataSettings, log: ReadLog, root: Path
) -> dict[str, str]:
    """The recordings to read, each with its group."""
    views, certain = _find_views(names)
    known = sorted({view for _, view in views.values() if view}, key=natural)
    if not known:
        return dict.fromkeys(names, "")
    if settings.camera and settings.camera != ("all",):
        chosen, certain = pick("camera", settings.camera, known, root), True
    elif certain:
        chosen = (*(tuple(filter(is_colour, known)) or known), "")
    else:
        log.warn(
            "possible-views",
            f"If {some(known)} are views of one scene, they leak between splits: pick one with "
            "--camera. Each counts as an independent recording.",
        )
        return dict.fromkeys(names, "")
    groups = {name: episode or "." for name, (episode, view) in views.items() if view in chosen}
    log.facts["camera"] = ", ".join(filter(None, chosen))
    if others := [view for view in known if view not in chosen]:
        log.facts["other_cameras"] = ", ".join(others)
    unseen = {episode or "." for episode, _ in views.values()} - set(groups.values())
    log.leave_out(sorted(unseen, key=natural), "the chosen camera", "missing-camera")
    if len(set(groups.values())) < len(groups) and not settings.camera:
        log.warn(
            "several-views",
            f"{some(filter(None, chosen))} were taken for views of {len(set(groups.values()))} "
            "episodes. Each view is a recording, and those of one episode share a split. Pick one "
            "with --camera.",
        )
    return groups


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection | None:
    """Each video or frame folder as a recording; None if there are none."""
    footage = find_footage(root)
    groups, splits = _choose_views(footage, settings, log, root), folder_splits(footage)

    def recording(name: str) -> Recording:
        return replace(open_footage(footage[name]), group=groups[name], split=splits.get(name, ""))

    openers = {name: partial(recording, name) for name in groups}
    if not openers:
        return None
    log.used.add("videos")
    places = {name: (splits.get(name, ""), group) for name, group in groups.items()}
    mixed = is_mixed(footage.values())
    return Collection(
        "videos",
        openers,
        FOOTAGE,
        partly_timed=mixed,
        places=places,
        clue=lambda name: stored_size(footage[name]),
    )
