"""EPIC-KITCHENS-100, by its timestamps for videos, and by its frame columns for rgb_frames.

The makers extracted frames at 60 a second from the older videos and at 50 from the newer.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.tables import read_table
from lamaudit.data.annotations.segment_times import frame_numbers, read_times
from lamaudit.data.files import check_annotation
from lamaudit.data.layout.footage import join_footage, open_footage, with_annotation
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings

_FILES = {"EPIC_100_train.csv": "train", "EPIC_100_validation.csv": "val"}
_COLUMNS = ("video_id", ("start", "start_timestamp"), ("end", "stop_timestamp"), "verb", "noun")
_FRAMES = ("start_frame", "stop_frame")


def recognises(path: Path) -> bool:
    return path.name in _FILES or any((path / name).exists() for name in _FILES)


def read(path: Path, settings: DataSettings, log: ReadLog) -> Collection:
    root = path.parent if path.is_file() else path
    files = [path] if path.is_file() else [root / name for name in _FILES if (root / name).exists()]
    segments: dict[str, list[Segment]] = {}
    in_frames: dict[str, list[Segment]] = {}
    splits = {}
    for file in files:
        check_annotation(file)
        table = read_table(file, _COLUMNS, _FRAMES)
        times, _ = read_times(table, None, None, log)
        frames = []
        # Without usable frame columns, the times give the frames too.
        with suppress(InputError, KeyError):
            frames = [frame_numbers(table, column) for column in _FRAMES]
        columns = (table.texts(column) for column in ("video_id", "verb", "noun"))
        for row, (video, verb, noun) in enumerate(zip(*columns, strict=True)):
            segment, rate = Segment(*times[row], f"{verb} {noun}"), _extraction_rate(video)
            start, end = [column[row] for column in frames] or [time * rate for time in times[row]]
            segments.setdefault(video, []).append(segment)
            in_frames.setdefault(video, []).append(segment._replace(start=start, end=end))
            splits[video] = _FILES[file.name]
    annotations = {name: Recording(segments=s, split=splits[name]) for name, s in segments.items()}

    def annotate(name: str, path: Path) -> Recording:
        # Frames that the user extracted have other names, or another rate.
        makers = path.is_dir() and any(path.glob(f"frame_{'[0-9]' * 10}.jpg"))
        if not makers or round(settings.fps or 60) not in (50, 60):
            return with_annotation(annotations[name], partial(open_footage, path))
        annotation = replace(
            annotations[name],
            fps=_extraction_rate(name),
            segments=in_frames[name],
            segment_fps=None,
        )
        return with_annotation(annotation, partial(open_footage, path, first_number=1))

    def names(video: str) -> list[str]:
        # The folders of optical flow have the same names.
        return [f"videos/{video}", f"rgb_frames/{video}", video]

    return join_footage("EPIC-KITCHENS-100", annotations, names, root, settings, log, annotate)


def _extraction_rate(video: str) -> float:
    """The newer videos have numbers of three digits, as in P01_101."""
    return 50.0 if len(video.rpartition("_")[2]) == 3 else 60.0
