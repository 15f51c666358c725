"""Videos with a JSON, JSON Lines or CSV log beside them, as Ctrl-World and VPT write them.

Nested keys are joined by ``/``, and headings read in lower case. Ctrl-World's videos keep every
third row's frame, so a frame carries three actions. VPT's action is pitch and yaw in degrees, 3
buttons and 20 keys. As in its makers' loader, an attack stuck at the start is released, and
a change of the hotbar counts as its key. Idle steps are kept.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.data.containers.csv_columns import read_csv_columns
from lamaudit.data.files import each_readable, find, fingerprint, laid_out_as, read_json, stamp
from lamaudit.data.layout.array_episodes import merge_folders, read_groups
from lamaudit.data.layout.array_groups import (
    CLOCK,
    COUNTER,
    ArrayGroup,
    Column,
    find_episodes,
    plausible_rate,
)
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.footage import find_footage
from lamaudit.data.layout.known import CTRL_WORLD_POSES
from lamaudit.data.layout.path_words import views_by_words
from lamaudit.data.layout.videos_beside import find_beside
from lamaudit.data.notes import file_state
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Unreadable
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import known_split

_SUFFIXES = (".json", ".jsonl", ".csv")
_ACTION = re.compile(r"(^|[/_.-])act(ions?)?($|[/_.-])", re.IGNORECASE)
_TELLING_KEYS = (r"actions?([./_][\w./]*)?", '"act', "keyboard", "video_length")
_HEADING = r"\bact(?:ions?)?(?![a-z])[\w./]*"
_LAST_WORD = re.compile(r"(?:^|[/_])([a-z]+[0-9]*?)(?:_time|_frame)?$")
_STATISTICS = re.compile("mean|std|min|max|low|high|q[0-9]+")
_STATISTIC_PAIRS = ({"mean", "std"}, {"min", "max"}, {"low", "high"}, {"q01", "q99"})
_STEPS = re.compile("^(steps|frames|data|timesteps|transitions)/")
_ROLE = re.compile(r"[_.-](actions?|log|labels?|annotations?)$", re.IGNORECASE)
_MEND = "Mend it, leave it out with --skip-unreadable, or read the videos alone: --action none."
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
    """A log's columns of numbers, its frame rate, and its layout if its keys show one.

    It is ``nested`` if its columns all lie in objects, which may be episodes. ``unread`` are the
    parts of its action that are not numbers.
    """

    columns: dict[str, Array]
    fps: float | None
    layout: Layout | None
    nested: bool = False
    unread: tuple[str, ...] = ()


@dataclass(frozen=True)
class _LogArray:
    path: Path
    key: str

    def __str__(self) -> str:
        return f"{self.path}, {self.key}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        yield _parsed(self.path, stamp(self.path)).columns[self.key]

    def file_states(self, rows: Sequence[int]) -> object:
        return file_state(self.path)

    def fingerprint(self) -> str:
        return fingerprint(self.path)


def _over_steps(node: dict[str, Any]) -> dict[str, Any]:
    """An object without its statistics, and without the times and classes of segments."""
    lists = (name for name, inner in node.items() if isinstance(inner, list))
    words = {name: found[1] for name in lists if (found := _LAST_WORD.search(name))}
    if any(pair <= {*words.values()} for pair in _STATISTIC_PAIRS):
        node = {k: v for k, v in node.items() if not _STATISTICS.fullmatch(words.get(k, ""))}
    if {"start", "end"} <= {*words.values()}:
        classes = {name for name in words if all(type(row) is int for row in node.get(name, ()))}
        times = {name for name, word in words.items() if word in ("start", "end")}
        node = {name: inner for name, inner in node.items() if name not in classes | times}
    return node


def _in_order(columns: dict[str, Array]) -> dict[str, Array]:
    """The rows in the order of their counter, or turned round if their clock runs backwards."""
    for key, values in columns.items():
        if values.ndim > 1 or values.dtype.kind == "b" or len(np.unique(values)) < len(values):
            continue
        if re.fullmatch(COUNTER, key, re.IGNORECASE) and not (values % 1).any():
            columns = {**columns, key: values.astype(np.int64)}
        elif not (re.fullmatch(CLOCK, key, re.IGNORECASE) and (np.diff(values) < 0).all()):
            continue
        order = np.argsort(values)
        return {k: rows[order] if len(rows) == len(order) else rows for k, rows in columns.items()}
    return columns


def _columns(node: Any, key: str, path: Path) -> Iterator[tuple[str, Array | None]]:
    """The columns in objects of lists, and in lists of objects; None if they hold no numbers."""
    if isinstance(node, dict) and node and node.keys() == set(map(str, range(len(node)))):
        node = [node[str(step)] for step in range(len(node))]
    if isinstance(node, list) and all(isinstance(row, dict | None) for row in node):
        names = dict.fromkeys(name for row in node for name in row or ())
        node = {name: [(row or {}).get(name) for row in node] for name in names}
    if isinstance(node, dict):
        for name, inner in _over_steps(node).items():
            yield from _columns(inner, f"{key}/{name.strip()}".lstrip("/"), path)
    elif isinstance(node, list):
        name = key or "action"
        yield name, _numbers(node, name, path)


def _numbers(rows: list[Any], key: str, path: Path) -> Array | None:
    """Rows of numbers as an array, with NaN for empty ones; None if they hold something else."""
    present = [row for row in rows if row not in (None, [])]
    # One end may be spoilt, as by "n/a", which must not make the column pass for text.
    for row in present[:1] + present[-1:]:
        with suppress(TypeError, ValueError):
            blank = np.full_like(np.array(row, float), np.nan)
            break
    else:
        return None
    try:
        values = np.array([blank if row in (None, []) else row for row in rows])
        return values if values.dtype.kind in "fiub" else values.astype(float)
    except (TypeError, ValueError) as error:
        if not _ACTION.search(key):
            return None
        cause = f"{key!r} is not the same count of numbers in each row"
        raise Unreadable(cause, _MEND, path) from error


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


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


@lru_cache(maxsize=2)
def _parsed(path: Path, _version: tuple[int, int]) -> _Log:
    try:
        content: Any = read_csv_columns(path, _HEADING) if _is_csv(path) else read_json(path)
    except InputError as error:
        raise Unreadable(error.cause, _MEND, error.where) from error
    first = content[0] if isinstance(content, list) and content else None
    layout = None
    if isinstance(first, dict) and {"keyboard", "mouse"} <= first.keys():
        with laid_out_as("VPT's log", path):
            content, layout = list(_vpt_steps(content)), _VPT
    # The steps may lie in a list, beside facts about the episode.
    found = {_STEPS.sub("", key): values for key, values in _columns(content, "", path)}
    columns = _in_order({key: values for key, values in found.items() if values is not None})
    unread = tuple(filter(_ACTION.search, (key for key in found if key not in columns)))
    facts = content if isinstance(content, dict) else {}
    poses = {"video_length", "states"} <= facts.keys() and not any(map(_ACTION.search, columns))
    nested = bool(facts) and all("/" in key for key in columns)
    layout = CTRL_WORLD_POSES if poses else layout
    return _Log(columns, plausible_rate(facts.get("fps")), layout, nested, unread)


def _may_be_log(path: Path, root: Path, settings: DataSettings) -> bool:
    """Whether a file's name or keys speak of actions. Other files are never parsed."""
    asked = [re.escape(re.split("[./]", name)[-1]) for name in settings.action]
    keys = "|".join((*_TELLING_KEYS, *asked))
    # Without its zero bytes, UTF-16 spells the keys in the same way.
    text = path.read_bytes().replace(b"\0", b"").lower()
    named = _ACTION.search(path.relative_to(root).as_posix())
    if _is_csv(path):
        is_table = settings.segments and path.name == settings.segments.name
        headings = "|".join((_HEADING, *asked)).lower().encode()
        return not is_table and bool(named or re.search(headings, text[:10_000]))
    return bool(named or re.search(rf'({keys.lower()})\s*"\s*:'.encode(), text))


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection | None:
    """The episodes that the logs under a folder describe; None if no actions go with a video."""

    def parsed(path: Path) -> _Log:
        return _parsed(path, stamp(path))

    paths = [path for path in find(root, "*.[jJcC]*", 6) if path.suffix.lower() in _SUFFIXES]
    footage = find_footage(settings.videos or root, depth=6) if paths else {}
    logs = [path for path in paths if footage and _may_be_log(path, root, settings)]
    groups, layout = {}, None
    unread: set[str] = set()
    for path, found in each_readable(logs, parsed, settings.skip_unreadable, log):
        # train.csv has a row for each video.
        is_list = known_split(path.stem) and not (found.nested or settings.action)
        if not is_list and (
            found.layout or settings.action or any(map(_ACTION.search, found.columns))
        ):
            layout = layout or found.layout
            unread.update(found.unread)
            stem = _ROLE.sub("", path.relative_to(root).with_suffix("").as_posix())
            columns = {
                key: Column(_LogArray(path, key), values.shape, values.dtype)
                for key, values in found.columns.items()
            }
            episodes = find_episodes(columns) if found.nested else {"": columns}
            for name, episode in episodes.items() if columns else ():
                groups[f"{stem}/{name}".rstrip("/")] = ArrayGroup(path, name, episode, found.fps)
    # One list beside many unrelated videos has a row for each video, not for each step.
    lone = len(groups) == 1 < len(footage) and not (layout or views_by_words(footage))
    if not groups or (lone and not settings.action):
        return None
    if not find_beside(
        {name: group.path for name, group in merge_folders(groups).items()}, footage
    ):
        return None
    if unread and not settings.action:
        message = f"{some(sorted(unread))} hold no numbers, and are no part of the action."
        log.warn("unread-logs", message)
    return read_groups("logs", groups, root, settings, log, layout)
