"""Something-Something v2: short numbered clips, each with one label, cut into windows."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.text import read_lines
from lamaudit.data.annotations.published import choose, split_of
from lamaudit.data.files import laid_out_as, read_json
from lamaudit.data.layout.footage import join_footage, open_footage, with_annotation
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording
from lamaudit.data.settings import DataSettings

_LEVELS = {"template": "template", "caption": "label", "none": ""}
_ANSWER = re.compile(r"""[;,\s'"]*([0-9]+)(?:\.0+)?"?\s*[;,\t| ]\s*"?(.+?)"?""")


def _lists(folder: Path) -> dict[str, Path]:
    """The lists by split. The first release put the set's name in front of theirs."""
    return {
        split: path
        for split in ("train", "validation", "test")
        for prefix in ("", "something-something-v2-")
        if (path := folder / f"{prefix}{split}.json").is_file()
    }


def recognises(path: Path) -> bool:
    for file in _lists(path).values():
        with file.open("rb") as stream:
            # Without its zero bytes, UTF-16 spells the key in the same way.
            if b'"template"' in stream.read(4096).replace(b"\0", b""):
                return True
    return False


def _answers(path: Path) -> dict[str, str]:
    """The test clips' classes, from lines of ``ID;CLASS``. A class may hold commas."""
    answers: dict[str, str] = {}
    for line, text in read_lines(path) if path.is_file() else ():
        if found := _ANSWER.fullmatch(text):
            answers[found[1]] = found[2]
        elif answers or text[:1].isdigit():
            remedy = "A line holds a clip's number, a semicolon and its class."
            raise InputError(f"{text!r} is no answer", remedy, f"{path}, line {line}")
    return answers


def read(folder: Path, settings: DataSettings, log: ReadLog) -> Collection:
    key = _LEVELS[choose("annotation_level", list(_LEVELS), settings, log, folder)]
    answers = _answers(folder / "test-answers.csv") if key == "template" else {}
    labels, lists = {}, {}
    for split, path in _lists(folder).items():
        with laid_out_as("Something-Something's labels", path):
            clips = {str(clip["id"]).removesuffix(".0"): clip.get(key) for clip in read_json(path)}
            lists[split] = list(clips)
            for name, label in clips.items():
                # The classes are the templates without the brackets around their placeholders.
                labels[name] = re.sub(r"[][]", "", label or answers.get(name, "")).strip()
    unlabelled = {name: None for name, label in labels.items() if key and not label}
    log.leave_out(
        list(unlabelled), "a label (--annotation-level none keeps them)", "missing-labels"
    )
    annotations = {
        name: Recording(label=labels[name], split=split)
        for name, split in split_of(lists).items()
        if name not in unlabelled
    }

    def annotate(name: str, path: Path) -> Recording:
        if path.is_dir() and not (settings.fps or settings.gap):
            cause = "does not say at what rate its frames were extracted"
            remedy = "Give --fps: the videos run at 12 a second, but many recipes extract at 30."
            raise InputError(cause, f"{remedy} Or give the gap in frames, with --gap.", path)
        return with_annotation(annotations[name], partial(open_footage, path))

    root, kind = folder.parent if folder.name == "labels" else folder, "Something-Something v2"
    return join_footage(kind, annotations, lambda name: [name], root, settings, log, annotate)
