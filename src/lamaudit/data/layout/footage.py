"""Videos and folders of frames, and annotations joined to them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.data.files import walk
from lamaudit.data.layout.description import Layout
from lamaudit.data.media.images import FolderTrack, folder_images, image_names
from lamaudit.data.media.video import VideoTrack, video_index
from lamaudit.data.names import VIDEO_SUFFIXES, NameIndex, natural
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording
from lamaudit.data.settings import DataSettings

FOOTAGE = Layout(camera=("video",))
"""The layout of videos that have nothing beside them."""


def find_footage(root: Path, depth: int = 12) -> dict[str, Path]:
    """The videos and frame folders under ``root``, by their relative path without a suffix."""
    if not root.exists():
        raise InputError("does not exist", "Check the path.", root)
    if root.is_file():
        return {root.stem: root} if root.name.lower().endswith(VIDEO_SUFFIXES) else {}
    found: dict[str, Path] = {}
    for folder, files in walk(root, depth):
        videos = [name for name in files if name.lower().endswith(VIDEO_SUFFIXES)]
        for path in (folder / name for name in sorted(videos, key=natural)):
            name = path.relative_to(root).with_suffix("").as_posix()
            if found.setdefault(name, path) != path:
                remedy = "Keep one of them: two copies of a recording could land in two splits."
                raise InputError(f"has the same name as {found[name].name}", remedy, path)
        # Images beside videos are thumbnails, and a folder named like a video holds its frames.
        numbered = (name for name in files if image_names([name]) and re.search(r"[0-9]", name))
        if not videos and len(list(islice(numbered, 2))) == 2:
            found.setdefault(
                folder.relative_to(root).as_posix() if folder != root else root.name, folder
            )
    return found


def is_mixed(paths: Iterable[Path]) -> bool:
    """Whether there are both videos, which state their rate, and frame folders, which do not."""
    return len({path.name.lower().endswith(VIDEO_SUFFIXES) for path in paths}) > 1


def stored_size(path: Path) -> tuple[int, ...]:
    """A clue to copies: the bytes of a video, or a folder's count of images and those of two."""
    if not path.is_dir():
        return (path.stat().st_size,)
    names = [name for _, files in walk(path, 0) for name in image_names(files)]
    return len(names), *((path / end(names)).stat().st_size for end in (min, max) if names)


def _numbers_in(names: list[str], folder: Path) -> Indices | None:
    """The number by which these file names count, in the order given; None if there is none."""
    fields = [re.findall(r"[0-9]{1,18}", name.rpartition(".")[0]) for name in names]
    series = len({re.sub(r"[0-9]+", "0", name.lower()) for name in names})
    if series == 1:
        columns = np.array(fields, np.int64).T
        counting = [column for column in columns if (np.diff(column) > 0).all()]
        if counting:
            numbers: Indices = counting[-1]
            return numbers
        # A count that starts again is another episode or camera; a clock's last field is not.
        last = columns[-1]
        series += np.median(np.diff(last)) in (0, 1) and np.sum(last == last[0]) > 1 >= last[0]
    if series > 1:
        remedy = "Keep one numbered series of frames in a folder, and nothing else."
        cause = f"holds images of several series, from {names[0]} to {names[-1]}"
        raise InputError(cause, remedy, folder)
    return None


def open_footage(path: Path, first_number: int | None = None) -> Recording:
    """A video or a folder of frames, as a recording.

    ``first_number`` is the number in the name of a folder's frame 0. If it is not known, it is 1
    where the names start there, else 0.
    """
    if not path.is_dir():
        index = video_index(path)
        return Recording(
            length=len(index.times),
            fps=index.fps,
            times=index.times if index.variable_rate else None,
            tracks=(VideoTrack(path.absolute(), len(index.times)),),
        )
    if not (names := folder_images(path)):
        raise InputError("holds no images", "Name a video, or a folder of frames.", path)
    if (numbers := _numbers_in(names, path)) is not None:
        numbers = numbers - (int(numbers[0] == 1) if first_number is None else first_number)
    track = FolderTrack(path.absolute(), len(names))
    return Recording(length=len(names), numbers=numbers, tracks=(track,))


def with_annotation(annotation: Recording, opener: Callable[[], Recording]) -> Recording:
    """A recording, with the segments, split and group of an annotation."""
    recording = opener()
    return replace(
        recording,
        fps=recording.fps or annotation.fps,
        segments=annotation.segments,
        segment_fps=annotation.segment_fps,
        label=annotation.label,
        split=annotation.split or recording.split,
        group=annotation.group or recording.group,
    )


def annotations_alone(kind: str, annotations: Mapping[str, Recording], log: ReadLog) -> Collection:
    """Annotations without video, which ``inspect`` can count."""
    log.warn("no-video", "Only annotations were found. To audit them, add --videos FOLDER.")
    return Collection(kind, {name: partial(replace, each) for name, each in annotations.items()})


def join_footage(
    kind: str,
    annotations: Mapping[str, Recording],
    video_names: Callable[[str], Iterable[str]],
    root: Path,
    settings: DataSettings,
    log: ReadLog,
    annotate: Callable[[str, Path], Recording] | None = None,
) -> Collection:
    """A published set's annotations with those of its videos that are there.

    ``video_names`` gives the names under which the makers ship a recording's video.
    ``annotate`` opens a named recording's footage, where that takes more than ``with_annotation``.
    """
    footage = find_footage(settings.videos or root)
    index = NameIndex(footage)
    log.used.add("videos")
    openers, used = {}, {}
    for name, annotation in annotations.items():
        matches = (index.find(video, settings.videos or root) for video in video_names(name))
        if match := next(filter(None, matches), None):
            used[name] = path = footage[match]
            plain = partial(with_annotation, annotation, partial(open_footage, path))
            openers[name] = partial(annotate, name, path) if annotate else plain
    if not openers:
        if annotations and settings.videos and not root.is_relative_to(settings.videos):
            expected = some(video_names(next(iter(annotations))))
            remedy = f"Keep the makers' file names, such as {expected}."
            raise InputError(f"holds no video of {kind}", remedy, settings.videos)
        return annotations_alone(kind, annotations, log)
    absent = [name for name in annotations if name not in openers]
    log.leave_out(absent, "video", "missing-videos")
    places = {name: (annotations[name].split, annotations[name].group) for name in openers}
    return Collection(
        kind,
        openers,
        FOOTAGE,
        partly_timed=is_mixed(used.values()),
        places=places,
        clue=lambda name: stored_size(used[name]),
    )
