"""HoloAssist: events in seconds, of which one level of actions is used."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.tables import column_key
from lamaudit.core.text import read_lines
from lamaudit.data.annotations.published import choose, match_splits, split_of
from lamaudit.data.files import decoding, find, laid_out_as, read_json
from lamaudit.data.layout.footage import join_footage
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings

_LABELS, _SPLIT_ARCHIVE = "data-annotation-*.json", "data-splits-*.zip"


def recognises(path: Path) -> bool:
    if path.is_file():
        return path.match(_LABELS)
    return any(path.glob(_LABELS)) or any(path.glob(_SPLIT_ARCHIVE))


def _lists(root: Path) -> dict[str, list[str]]:
    lists = {
        path.name.split("-")[0]: [name for _, name in read_lines(path)]
        for path in find(root, "*-v1*.txt", 1)
    }
    for path in () if lists else find(root, _SPLIT_ARCHIVE, 1):
        with decoding("a zip archive", path), zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                if member.endswith(".txt") and not Path(member).name.startswith("."):
                    lists[Path(member).name.split("-")[0]] = archive.read(member).decode().split()
    return lists


def _segment(event: dict[str, Any]) -> Segment:
    attributes = {
        column_key(key): str(text) for key, text in (event.get("attributes") or {}).items()
    }
    words = (attributes.get(part, "none").strip().lower() for part in ("verb", "noun"))
    label = " ".join(word for word in words if word != "none")
    return Segment(float(event["start"]), float(event["end"]), label)


def read(path: Path, settings: DataSettings, log: ReadLog) -> Collection:
    root = path.parent if path.is_file() else path
    files, lists = find(path, _LABELS, 1), _lists(root)
    listed = split_of(lists)
    if not files:
        cause = f"holds HoloAssist's split lists ({len(listed):,} recordings), but no annotations"
        raise InputError(cause, "Put data-annotation-trainval-v1_1.json beside them.", root)
    level = choose("annotation_level", ("coarse", "fine"), settings, log, root)
    steps = {}
    for file in files:
        with laid_out_as("HoloAssist's annotations", file):
            for video in read_json(file):
                events = [e for e in video["events"] if e["label"].lower().startswith(level)]
                steps[str(video["video_name"])] = [_segment(event) for event in events]
    log.drop("listed recordings without annotations", len(listed.keys() - steps.keys()))
    # The makers' label file omits the test recordings.
    lists = {k: names for k, names in lists.items() if k != "test" or steps.keys() & set(names)}
    splits = match_splits(lists, steps, settings, root)
    annotations = {n: Recording(segments=s, split=splits.get(n, "")) for n, s in steps.items()}

    def videos(name: str) -> list[str]:
        return [f"{name}/Export_py/Video_pitchshift", f"{name}/Export_py/Video_compress", name]

    return join_footage("HoloAssist", annotations, videos, root, settings, log)
