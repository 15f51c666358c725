"""AgiBot World: videos in ``observations``, signals in ``proprio_stats``, and ``task_info``."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.data.annotations.published import choose
from lamaudit.data.files import laid_out_as, read_json
from lamaudit.data.formats import hdf5, videos
from lamaudit.data.layout.footage import with_annotation
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings

_LEVELS = {"none": "", "skill": "skill", "text": "action_text"}


def recognises(path: Path) -> bool:
    beside = any((path / name).is_dir() for name in ("proprio_stats", "task_info"))
    return beside and (path / "observations").is_dir()


def _steps(root: Path, key: str) -> dict[str, list[Segment]]:
    steps = {}
    for path in sorted(root.glob("task_info/task_*.json")):
        with laid_out_as("AgiBot World's task_info", path):
            for episode in read_json(path):
                # The first release misspells this key.
                marked = (episode.get("label_info") or episode["lable_info"])["action_config"]
                steps[str(episode["episode_id"]).removesuffix(".0")] = [
                    Segment(int(step["start_frame"]), int(step["end_frame"]), str(step[key]))
                    for step in marked
                ]
    return steps


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    """Episodes are cut into windows or, at an annotation level, into their steps."""
    key = _LEVELS[choose("annotation_level", list(_LEVELS), settings, log, root)]
    footage, signals = root / "observations", root / "proprio_stats"
    found: Collection | None
    if any(signals.glob("*/*/*.h5")):
        found = hdf5.read(signals, settings.model_copy(update={"videos": footage}), log)
    elif (found := videos.read(footage, settings, log)) is None:
        raise InputError("holds no videos", "Unpack the archives in it first.", footage)
    if not key:
        return found
    steps, openers = _steps(root, key), {}
    for name, opener in found.recordings.items():
        if episode := next((part for part in name.split("/")[1:] if part in steps), None):
            annotation = Recording(segments=steps[episode], segment_fps=None)
            openers[name] = partial(with_annotation, annotation, opener)
    log.leave_out([n for n in found.recordings if n not in openers], "steps", "missing-labels")
    return replace(found, recordings=openers)
