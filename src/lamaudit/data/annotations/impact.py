"""IMPACT: steps or fine actions of five views, in the frames of each view's video.

Ends are inclusive, unless the next segment starts on that frame. The makers' splits put views of
one execution on both sides, so they are repaired when several views are read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lamaudit.data.annotations.published import choose, execution, read_bundles
from lamaudit.data.files import find, laid_out_as, read_json
from lamaudit.data.layout.columns import choose_cameras
from lamaudit.data.layout.footage import join_footage
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings

_STEPS, _FINE = "CV/annotations_CAS", "AF-S/Annotation"
_LEVELS = {"coarse": _STEPS, "fine-right": _FINE, "fine-left": _FINE}
_FPS = {"ego": 25.0, "front": 30.0, "left": 30.0, "right": 30.0, "top": 30.0}


def recognises(path: Path) -> bool:
    return (path / _STEPS).is_dir() or (path / _FINE).is_dir()


def _exclusive(marked: Iterable[tuple[int, int, str]]) -> list[Segment]:
    """An end is the segment's last frame, unless another segment starts on that very frame."""
    segments = list(marked)
    starts = {start for start, _, _ in segments}
    return [
        Segment(start, end if end in starts and end > start else end + 1, label)
        for start, end, label in segments
    ]


def _segments(content: dict[str, Any], level: str) -> list[Segment]:
    if level == "coarse":
        steps = content["segments"]
        return _exclusive((int(s["f_start"]), int(s["f_end"]), s["label"] or "null") for s in steps)
    labels = {label["id"]: label["name"] for label in content["action_labels"]}
    return _exclusive(
        (int(action["start_frame"]), int(action["end_frame"]), labels[action["action_label"]])
        for action in content["segments"]
        if action["entity"] == level.removeprefix("fine-")
    )


def _view(path: Path) -> str:
    found = re.search(r"_color_([a-z]+)", path.name)
    return found[1] if found else path.parent.name


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    levels = [level for level, folder in _LEVELS.items() if (root / folder).is_dir()]
    level = choose("annotation_level", levels, settings, log, root)
    files = find(root / _LEVELS[level], "*.json")
    views = choose_cameras(sorted({_view(path) for path in files}), settings, log, root)
    log.facts["camera"] = ", ".join(views)
    annotations: dict[str, Recording] = {}
    for path in (path for path in files if _view(path) in views):
        with laid_out_as("IMPACT's annotations", path):
            content = read_json(path)
            # The file's name is not the video's, and the fine level leaves out this ending.
            name = content["video_id"].removesuffix("_clipped") + "_clipped"
            earlier = annotations.get(name, Recording()).segments or ()
            annotations[name] = Recording(
                fps=_FPS.get(_view(path)),
                segments=[*earlier, *_segments(content, level)],
                segment_fps=None,
                group=execution(name),
            )
    splits = read_bundles(root / "CV" / "splits_CAS", annotations, settings, log)
    annotations = {n: replace(each, split=splits.get(n, "")) for n, each in annotations.items()}
    return join_footage("IMPACT", annotations, lambda name: [name], root, settings, log)
