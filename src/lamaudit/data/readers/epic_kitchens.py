"""EPIC-KITCHENS-100, by its timestamps: the frame columns count re-encoded frames."""

from __future__ import annotations

from pathlib import Path

from lamaudit.core.tables import read_table
from lamaudit.data.files import check_annotation
from lamaudit.data.read_log import ReadLog
from lamaudit.data.readers.footage import join_footage
from lamaudit.data.readers.segment_times import read_times
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings

_FILES = {"EPIC_100_train.csv": "train", "EPIC_100_validation.csv": "val"}
_COLUMNS = ("video_id", ("start", "start_timestamp"), ("end", "stop_timestamp"), "verb", "noun")


def recognises(path: Path) -> bool:
    return path.name in _FILES or any((path / name).exists() for name in _FILES)


def read(path: Path, settings: DataSettings, log: ReadLog) -> Collection:
    root = path.parent if path.is_file() else path
    files = [path] if path.is_file() else [root / name for name in _FILES if (root / name).exists()]
    segments: dict[str, list[Segment]] = {}
    splits = {}
    for file in files:
        check_annotation(file)
        table = read_table(file, _COLUMNS)
        times, _ = read_times(table, None, None, log)
        columns = (table.texts(column) for column in ("video_id", "verb", "noun"))
        for (start, end), video, verb, noun in zip(times, *columns, strict=True):
            segments.setdefault(video, []).append(Segment(start, end, f"{verb} {noun}"))
            splits[video] = _FILES[file.name]
    annotations = {name: Recording(segments=s, split=splits[name]) for name, s in segments.items()}
    return join_footage("EPIC-KITCHENS-100", annotations, lambda n: [n], root, settings, log)
