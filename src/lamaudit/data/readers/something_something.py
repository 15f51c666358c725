"""Something-Something v2: short numbered clips, each with one label, cut into windows."""

from __future__ import annotations

import re
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.text import read_lines
from lamaudit.data.files import laid_out_as, read_json
from lamaudit.data.read_log import ReadLog
from lamaudit.data.readers.footage import join_footage
from lamaudit.data.readers.published import choose, split_of
from lamaudit.data.recording import Collection, Recording
from lamaudit.data.settings import DataSettings

_FPS = 12.0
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
        name: Recording(fps=_FPS, label=labels[name], split=split)
        for name, split in split_of(lists).items()
        if name not in unlabelled
    }
    root = folder.parent if folder.name == "labels" else folder
    return join_footage("Something-Something v2", annotations, lambda n: [n], root, settings, log)
