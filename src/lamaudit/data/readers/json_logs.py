"""Videos with a JSON or JSON Lines log of actions beside them, as Ctrl-World and VPT write them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.data.files import each_readable, find, fingerprint, laid_out_as, read_json, stamp
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.known import CTRL_WORLD_POSES
from lamaudit.data.read_log import ReadLog
from lamaudit.data.readers.array_episodes import read_groups
from lamaudit.data.readers.array_layout import ArrayGroup, Column, find_episodes, plausible_rate
from lamaudit.data.readers.footage import find_footage
from lamaudit.data.readers.videos_beside import find_beside
from lamaudit.data.recording import Collection, unreadable
from lamaudit.data.settings import DataSettings

_ACTION = re.compile(r"(^|[/_.-])act(ions?)?($|[/_.-])", re.IGNORECASE)
_TELLING_KEYS = r"[^\"]{0,40}actions?(?:[._/][^\"]{0,40})?|keyboard|video_length"
_NO_STEPS = re.compile(r"(^|[/_])(mean|std|min|max|q[0-9]+|(start|end)(_time|_frame)?)$")
"""Keys of statistics and of segments, whose lists do not run over steps."""
_ROLE = re.compile(r"[_.-](actions?|log|labels?|annotations?)$", re.IGNORECASE)
_VPT_KEYS = (
    *("w", "s", "a", "d", "space", "left.shift", "left.control", "e", "q", "f", "escape"),
    *"123456789",
)
_VPT_BUTTONS = ("attack", "use", "pick_item")
_VPT_DEGREES = 360 / 2400
_VPT = Layout(
    "VPT",
    action=("camera", *_VPT_BUTTONS, *(f"key_{key}" for key in _VPT_KEYS)),
    action_offset=0,
)


@dataclass(frozen=True)
class _Log:
    """A log's columns of numbers, its frame rate, and its layout if its keys show one."""

    columns: dict[str, Array]
    fps: float | None
    layout: Layout | None


@dataclass(frozen=True)
class _LogArray:
    path: Path
    key: str

    def __str__(self) -> str:
        return f"{self.path}, {self.key}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        yield _parsed(self.path, stamp(self.path)).columns[self.key]

    def fingerprint(self) -> str:
        return fingerprint(self.path)


def _columns(node: Any, key: str, path: Path) -> Iterator[tuple[str, Array]]:
    """The columns of numbers in objects of lists, and in lists of objects with one step each."""
    if isinstance(node, list) and any(isinstance(row, dict) for row in node):
        rows = [row or {} for row in node]
        names = dict.fromkeys(name for row in rows for name in row)
        node = {name: [row.get(name) for row in rows] for name in names}
    if isinstance(node, dict):
        for name, inner in node.items():
            yield from _columns(inner, f"{key}/{name}".lstrip("/"), path)
    elif _NO_STEPS.search(key):
        return
    elif isinstance(node, list) and (present := [row for row in node if row not in (None, [])]):
        try:
            blank = np.full(np.shape(present[0]), np.nan)
            values = np.array([blank if row in (None, []) else row for row in node])
            yield key, values if values.dtype.kind in "fiub" else values.astype(float)
        except (TypeError, ValueError):
            if _ACTION.search(key) and not any(isinstance(row, str) for row in present[:1]):
                raise unreadable(
                    f"{key!r} is not the same count of numbers in each row", path
                ) from None


def _vpt_steps(rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The actions in VPT's rows of input events, with the two repairs of the makers' loader."""
    slot, stuck = 0, rows[0]["mouse"].get("newButtons") == [0]
    for number, row in enumerate(rows):
        mouse, keys = (
            row["mouse"],
            {key.removeprefix("key.keyboard.") for key in row["keyboard"]["keys"]},
        )
        # A recording may open with the attack button down until it is really pressed.
        stuck = stuck and not (number and 0 in mouse.get("newButtons", ()))
        buttons = {int(button) for button in mouse["buttons"]} - ({0} if stuck else set())
        # The wheel is not logged, but the slot that it chose is.
        if slot != (slot := int(row.get("hotbar", slot))):
            keys.add(str(slot + 1))
        yield {
            "camera": [_VPT_DEGREES * float(mouse[axis]) for axis in ("dy", "dx")],
            **{name: button in buttons for button, name in enumerate(_VPT_BUTTONS)},
            **{f"key_{key}": key in keys for key in _VPT_KEYS},
            "mouse": {axis: mouse[axis] for axis in ("dx", "dy")},
        }


@lru_cache(maxsize=2)
def _parsed(path: Path, _version: tuple[int, int]) -> _Log:
    try:
        content = read_json(path)
    except InputError as error:
        raise unreadable(error.cause, error.where) from error
    with laid_out_as("a log of steps", path):
        if isinstance(content, list) and len(content) == 1:
            (content,) = content
        if isinstance(content, dict):
            # The steps may lie in a list beside the episode's own facts.
            columns = {
                re.sub("^(steps|frames|data)/", "", k): v for k, v in _columns(content, "", path)
            }
            poses = {"video_length", "states"} <= content.keys() and not any(
                map(_ACTION.search, columns)
            )
            return _Log(
                columns, plausible_rate(content.get("fps")), CTRL_WORLD_POSES if poses else None
            )
        if content and isinstance(content[0], dict) and {"keyboard", "mouse"} <= content[0].keys():
            return _Log(dict(_columns(list(_vpt_steps(content)), "", path)), None, _VPT)
        named = any(isinstance(row, dict) for row in content)
        return _Log(dict(_columns(content, "" if named else "action", path)), None, None)


def _may_be_log(path: Path, root: Path, settings: DataSettings) -> bool:
    """Whether a file's name or keys speak of actions. Other JSON files are never parsed."""
    asked = (re.escape(re.split("[./]", name)[-1]) for name in settings.action)
    keys = re.compile(
        f'"(?:[^"]{{0,40}}[./])?(?:{"|".join((_TELLING_KEYS, *asked))})"\\s*:'.encode(), re.I
    )
    # Without its zero bytes, UTF-16 spells the keys in the same way.
    return bool(
        _ACTION.search(path.relative_to(root).as_posix())
        or keys.search(path.read_bytes().replace(b"\0", b""))
    )


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection | None:
    """The episodes that the logs under a folder describe; None if no actions go with a video."""

    def parsed(path: Path) -> _Log:
        return _parsed(path, stamp(path))

    paths = [path for path in find(root, "*.json*", 6) if path.suffix in (".json", ".jsonl")]
    logs = [path for path in paths if _may_be_log(path, root, settings)]
    groups, layout = {}, None
    for path, content in each_readable(logs, parsed, settings.skip_unreadable, log):
        if content.layout or settings.action or any(map(_ACTION.search, content.columns)):
            layout = layout or content.layout
            stem = _ROLE.sub("", path.relative_to(root).with_suffix("").as_posix())
            columns = {
                k: Column(_LogArray(path, k), v.shape, v.dtype) for k, v in content.columns.items()
            }
            episodes = {"": columns} if content.layout else find_episodes(columns)
            for name, found in episodes.items() if columns else ():
                groups[f"{stem}/{name}".rstrip("/")] = ArrayGroup(path, name, found, content.fps)
    files = {name: group.path for name, group in groups.items()}
    if not files or not find_beside(files, find_footage(settings.videos or root, depth=6)):
        return None
    return read_groups("JSON logs", groups, root, settings, log, layout)
