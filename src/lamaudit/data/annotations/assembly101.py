"""Assembly101: coarse or fine segments, in frames at 30 a second, whatever the video's rate."""

from __future__ import annotations

import re
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.tables import parse_number, read_table
from lamaudit.core.text import read_lines
from lamaudit.data.annotations.published import choose, match_splits
from lamaudit.data.annotations.segment_times import frame_numbers
from lamaudit.data.files import check_annotation, find
from lamaudit.data.layout.columns import choose_cameras
from lamaudit.data.layout.footage import find_footage, join_footage
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Segment
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import known_split

_ANNOTATION_FPS = 30.0
_FIXED_VIEWS = [f"C10{serial}_rgb" for serial in ("095", 115, 118, 119, 379, 390, 395, 404)]
_HEAD_VIEWS = {
    "e1": (84346135, 21176875),
    "e2": (84347414, 21176623),
    "e3": (84355350, 21110305),
    "e4": (84358933, 21179183),
}
_VIEW_OF = {
    f"HMC_{serial}_mono10bit": view for view, pair in _HEAD_VIEWS.items() for serial in pair
}


def _folders(path: Path) -> dict[str, Path]:
    """The folder of each level that is there."""
    places = {
        "coarse": [
            p for p in (path, path / "coarse-annotations") if (p / "coarse_labels").is_dir()
        ],
        "fine": [
            p
            for p in (path, path / "fine-grained-annotations")
            if p.match("fine-grained-annotations") and p.is_dir()
        ],
    }
    return {level: found[0] for level, found in places.items() if found}


def recognises(path: Path) -> bool:
    return bool(_folders(path))


def _cells(line: str) -> list[str]:
    """The makers part cells by tabs; an editor or a spreadsheet may have changed that."""
    separator = re.search(r"[\t,;]", line.partition(" ")[0])
    if separator is None:
        return line.split(None, 2)
    # A line whose cells are all quoted arrives without its outer quotes.
    return [cell.strip(' "') for cell in line.split(separator[0])]


def _coarse_segments(path: Path) -> list[Segment]:
    segments = []
    for line, text in read_lines(path):
        start, end, label = (*_cells(text), "", "")[:3]
        first, last = parse_number(start), parse_number(end)
        if first is None or last is None:
            remedy = "A line holds a start frame, an end frame and a label, parted by tabs."
            raise InputError(f"{text!r} is no segment", remedy, f"{path}, line {line}")
        segments.append(Segment(first, last, label))
    return segments


def _coarse(folder: Path, views: tuple[str, ...], settings: DataSettings) -> dict[str, Recording]:
    lists: dict[str, list[str]] = {}
    for path in find(folder / "coarse_splits", "*_coarse_*.txt"):
        names = [_cells(text)[0].removesuffix(".txt") for _, text in read_lines(path)]
        lists.setdefault(known_split(path.name.split("_")[0]), []).extend(names)
    files = find(folder / "coarse_labels", "*assembly_*.txt")
    labelled = [path.stem for path in files]
    # The makers withheld the test labels at first.
    lists = {k: names for k, names in lists.items() if k != "test" or set(labelled) & set(names)}
    splits = match_splits(lists, labelled, settings, folder / "coarse_splits")
    annotations = {}
    for path in files:
        check_annotation(path)
        annotation = Recording(
            segments=_coarse_segments(path),
            segment_fps=_ANNOTATION_FPS,
            split=splits.get(path.stem, ""),
            group=path.stem.partition("_")[2],
        )
        annotations.update({f"{path.stem}/{view}": annotation for view in views})
    return annotations


def _fine(folder: Path, views: tuple[str, ...]) -> dict[str, Recording]:
    segments: dict[str, list[Segment]] = {}
    splits = {}
    for split in ("train", "validation", "test"):
        path = folder / f"{split}.csv"
        if not path.exists():
            continue
        check_annotation(path)
        table = read_table(path, ["video", "start_frame", "end_frame"], ["action_cls"])
        labels = table.texts("action_cls", True) if "action_cls" in table else [""] * len(table)
        columns = frame_numbers(table, "start_frame"), frame_numbers(table, "end_frame"), labels
        for video, *segment in zip(table.texts("video"), *columns, strict=True):
            sequence, _, file = video.removesuffix(".mp4").rpartition("/")
            if (view := _VIEW_OF.get(file, file)) in views:
                segments.setdefault(f"{sequence}/{view}", []).append(Segment._make(segment))
                splits[f"{sequence}/{view}"] = known_split(split)
    return {
        name: Recording(
            segments=found,
            segment_fps=_ANNOTATION_FPS,
            split=splits[name],
            group=name.split("/")[0],
        )
        for name, found in segments.items()
    }


def _videos(name: str) -> list[str]:
    part, _, view = name.rpartition("/")
    sequence = part.removeprefix("disassembly_").removeprefix("assembly_")
    files = [file for file, short in _VIEW_OF.items() if short == view] or [view]
    return [f"{sequence}/{file}" for file in files]


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    folders = _folders(root)
    level = choose("annotation_level", list(folders), settings, log, root)
    known = [*_FIXED_VIEWS, *_HEAD_VIEWS]
    files = {name.rpartition("/")[2] for name in find_footage(settings.videos or root)}
    present = [view for view in known if view in {_VIEW_OF.get(file, file) for file in files}]
    views = choose_cameras(present or known, settings, log, root)
    log.facts["camera"] = ", ".join(views)
    folder = folders[level]
    annotations = _coarse(folder, views, settings) if level == "coarse" else _fine(folder, views)
    return join_footage("Assembly101", annotations, _videos, root, settings, log)
