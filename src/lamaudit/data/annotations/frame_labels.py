"""Action segmentation's layout: ``features/NAME.npy``, ``groundTruth/NAME.txt``, ``splits``."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lamaudit.core.errors import InputError
from lamaudit.core.text import clean, read_text
from lamaudit.data.annotations.published import choose, execution, read_bundles
from lamaudit.data.files import check_annotation, check_content, decoding, find
from lamaudit.data.layout.columns import as_numbers, choose_cameras
from lamaudit.data.layout.footage import join_footage, open_footage, stored_size, with_annotation
from lamaudit.data.layout.path_words import views_by_words
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment, unreadable
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.segments import label_runs

_FORMAT = "per-frame labels"
_LENGTH_SLACK, _LENGTH_SLACK_FRAMES = 0.02, 16


def _levels(path: Path) -> dict[str, Path]:
    folders = sorted(folder for folder in path.glob("groundTruth*") if folder.is_dir())
    return {folder.name[len("groundTruth") :].strip("_") or "default": folder for folder in folders}


def recognises(path: Path) -> bool:
    return bool(_levels(path))


def _runs(path: Path) -> list[Segment]:
    check_annotation(path)
    lines = read_text(path).rstrip().split("\n")
    tidy = {line: clean(line) for line in set(lines)}
    runs = label_runs(enumerate(tidy[line] for line in lines))
    for run in runs:
        if not run.label:
            remedy = "Write one label for each frame: an empty line may or may not be a frame."
            raise InputError("is empty", remedy, f"{path}, line {run.start + 1}")
    return runs


def _with_features(annotation: Recording, path: Path, log: ReadLog) -> Recording:
    check_content(path)
    with decoding("an .npy array", path):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise unreadable(
            f"has shape {array.shape} and type {array.dtype}, not (D, T) numbers", path
        )
    runs = annotation.segments or ()
    labelled = int(runs[-1].end)
    # The custom is (D, T); an array that fits the labels better the other way round is (T, D).
    time_first = abs(array.shape[0] - labelled) < abs(array.shape[1] - labelled)
    features = as_numbers(array if time_first else array.T)
    if _differ(len(features), labelled):
        raise unreadable(f"the lengths differ: shape {array.shape}, for {labelled} labels", path)
    length = min(len(features), labelled)
    log.drop("frames with only a label or only features", max(len(features), labelled) - length)
    segments = [run._replace(end=min(run.end, length)) for run in runs if run.start < length]
    return replace(annotation, length=length, features=features[:length], segments=segments)


def _with_footage(
    annotations: dict[str, Recording], settings: DataSettings, name: str, path: Path
) -> Recording:
    recording = with_annotation(annotations[name], partial(open_footage, path))
    labelled = (recording.segments or ())[-1].end
    frames = recording.length if recording.numbers is None else recording.numbers[-1] + 1
    if not settings.segment_fps and _differ(frames or 0, labelled):
        cause = f"the lengths differ: {frames} frames, for {labelled} labels"
        raise unreadable(f"{cause} (if the labels have another rate, give --segment-fps)", path)
    return recording


def _differ(frames: float, labelled: float) -> bool:
    return abs(frames - labelled) > max(_LENGTH_SLACK * labelled, _LENGTH_SLACK_FRAMES)


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    levels = _levels(root)
    folder = levels[choose("annotation_level", list(levels), settings, log, root)]
    lists = (root / folder.name.replace("groundTruth", "splits"), root / "splits")
    files = find(folder, "*.txt")
    names = [path.stem for path in files]
    splits = read_bundles(next(filter(Path.is_dir, lists), root), names, settings, log)
    views = views_by_words(names)
    annotations = {
        path.stem: Recording(
            segments=_runs(path),
            segment_fps=None,
            split=splits.get(path.stem, ""),
            group=execution(path.stem) or (views[path.stem][0] if views else ""),
        )
        for path in files
    }
    if settings.camera and views:
        chosen = choose_cameras(sorted({view for _, view in views.values()}), settings, log, root)
        log.facts["camera"] = ", ".join(chosen)
        annotations = {name: annotations[name] for name in names if views[name][1] in chosen}
    features = {path.stem: path for path in find(root / "features", "*.npy")}
    if not features or settings.videos:
        annotate = partial(_with_footage, annotations, settings)
        return join_footage(_FORMAT, annotations, lambda n: [n], root, settings, log, annotate)
    absent = [name for name in annotations if name not in features]
    log.leave_out(absent, "features", "missing-features")
    log.drop("recordings without labels", len(features.keys() - set(names)))
    openers = {
        name: partial(_with_features, annotation, features[name], log)
        for name, annotation in annotations.items()
        if name in features
    }
    places = {name: (annotations[name].split, annotations[name].group) for name in openers}
    return Collection(
        _FORMAT, openers, places=places, clue=lambda name: stored_size(features[name])
    )
