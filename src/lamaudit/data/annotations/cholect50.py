"""CholecT50: one labelled frame a second. Segments are runs of one phase or one set of triplets."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.data.annotations.published import choose
from lamaudit.data.files import find, laid_out_as, read_json
from lamaudit.data.layout.footage import join_footage, open_footage, with_annotation
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.segments import label_runs

_POSITION = {"phase": 14, "triplet": 0}
_ORIGINAL_VALIDATION = (8, 12, 29, 50, 78)
_TEST_VIDEOS = {
    "original": (6, 10, 14, 32, 42, 51, 73, 74, 80, 111),
    "fold1": (2, 6, 14, 23, 25, 50, 51, 66, 79, 111),
    "fold2": (5, 15, 26, 32, 40, 47, 48, 70, 80, 96),
    "fold3": (8, 10, 18, 31, 36, 52, 57, 68, 73, 103),
    "fold4": (12, 22, 27, 29, 42, 49, 60, 65, 75, 110),
    "fold5": (1, 4, 13, 35, 43, 56, 62, 74, 78, 92),
}


def recognises(path: Path) -> bool:
    return any(path.glob("labels/VID*.json"))


def _frame_labels(content: dict[str, Any], level: str) -> list[tuple[int, str]]:
    categories = content.get("categories") or {}
    if isinstance(categories, list):
        categories = {task: names for entry in categories for task, names in entry.items()}
    names = categories.get(level, {})
    frames = {int(frame): vectors for frame, vectors in content["annotations"].items()}
    labels: list[tuple[int, str]] = []
    for frame, vectors in sorted(frames.items()):
        present = sorted({int(vector[_POSITION[level]]) for vector in vectors} - {-1})
        label = " + ".join(names.get(str(number), f"{level} {number}") for number in present)
        # A frame without a triplet has no vector to state its phase in, but the phase goes on.
        label = label or (labels[-1][1] if level == "phase" and labels else "background")
        labels.append((frame, label))
    return labels


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    level = choose("annotation_level", list(_POSITION), settings, log, root)
    official = choose("official_split", list(_TEST_VIDEOS), settings, log, root)
    splits = dict.fromkeys(_ORIGINAL_VALIDATION if official == "original" else (), "val")
    splits.update(dict.fromkeys(_TEST_VIDEOS[official], "test"))
    annotations = {}
    for path in find(root / "labels", "VID*.json"):
        with laid_out_as("CholecT50's labels", path):
            content = read_json(path)
            annotations[path.stem] = Recording(
                fps=float(content.get("fps", 1)),
                segments=label_runs(_frame_labels(content, level)),
                segment_fps=None,
                split=splits.get(int(path.stem[3:]), "train"),
            )

    def annotate(name: str, path: Path) -> Recording:
        return with_annotation(annotations[name], partial(open_footage, path, first_number=0))

    return join_footage("CholecT50", annotations, lambda n: [n], root, settings, log, annotate)
