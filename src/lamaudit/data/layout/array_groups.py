"""Named arrays, and which of them make up an episode."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.data.layout.path_words import EPISODE, VIEW, is_episode, is_signal
from lamaudit.data.limits import check_limit
from lamaudit.data.media.array_tracks import COSTLY_BYTES, ArrayTrack, StoredArray
from lamaudit.data.media.images import is_encoded_image, looks_like_frames, looks_like_stacks
from lamaudit.data.names import natural

COUNTER = "(time|time_)?steps?|frame|(step|frame)_(idx|index|id|num|number)"
CLOCK = "(t|ts|time|timestamps?)(_(s|sec|seconds|ms|us|ns))?"
_ACTION = re.compile(r"(^|[/_])act(ions?)?($|[/_0-9])", re.IGNORECASE)
_OBSERVATION = re.compile(r"(^|[/_])(obs|observations?)($|[/_0-9])", re.IGNORECASE)
_PICTURES = re.compile("rgb|image|img|frames|pixels|jpe?g|png|cam", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(.*?)[_ -]?([0-9]{1,18})([^0-9]*)")
_Split = tuple[str, str]
"""A key's episode, or the empty text, and its column there."""


class Column(NamedTuple):
    """An array, time first, that is read only when needed. If ``packed``, it is read whole."""

    array: StoredArray
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    packed: bool = False

    def values(self, rows: slice = slice(None)) -> Array:
        """These rows of it."""
        with self.array.opened() as array:
            size = len(range(self.shape[0])[rows]) * int(np.prod(self.shape[1:]))
            check_limit("action values", size, self.array, "Choose another.")
            return np.asarray(array[rows])

    def track(self, length: int, first: int = 0) -> ArrayTrack:
        """These rows of it, as frames."""
        costly = self.packed and np.prod(self.shape) * self.dtype.itemsize > COSTLY_BYTES
        return ArrayTrack(self.array, length, first, bool(costly))

    @property
    def holds_stacks(self) -> bool:
        """Whether a row has too many channels or axes for one image, but may hold several."""
        several = looks_like_stacks(self.shape, self.dtype == np.uint8)
        return several and not looks_like_frames(self.shape)

    @property
    def holds_frames(self) -> bool:
        """Whether a row is an image: pixels, or the bytes of a JPEG, PNG or WebP file."""
        is_bytes = self.dtype == np.uint8
        if len(self.shape) > 2:
            is_grey = len(self.shape) == 3 and is_bytes and min(self.shape[1:]) >= 16
            return is_grey or looks_like_frames(self.shape) or self.holds_stacks
        if not self.shape[0] or not (self.dtype.kind in "SOV" or (is_bytes and self.shape[1:])):
            return False
        with self.array.opened() as array:
            first = array[0]
        return not isinstance(first, str) and is_encoded_image(bytes(first)[:16])


@dataclass(frozen=True, eq=False)
class ArrayGroup:
    """Arrays that share a time axis: one episode, or a buffer of several.

    Attributes:
        path, key: The file or folder, and the group within it.
        is_episode: Whether it is known to be one episode, whose end flags then only mark success.
        numbers: (T,) the rows' frame numbers, if file names give them.
    """

    path: Path
    key: str
    columns: Mapping[str, Column]
    fps: float | None = None
    split: str = ""
    is_episode: bool = False
    numbers: Indices | None = None

    @property
    def where(self) -> str:
        """Its place, for a message."""
        return f"{self.path}, {self.key}" if self.key else str(self.path)

    def named(self, pattern: str, kinds: str = "fiub", width: int = 1) -> list[Column]:
        """The columns of this width and these kinds of type whose last word fits the pattern."""
        return [
            column
            for key, column in self.columns.items()
            if re.fullmatch(pattern, re.split(r"[./]", key)[-1], re.IGNORECASE)
            and column.dtype.kind in kinds
            and np.prod(column.shape[1:]) == width
        ]

    def steps(self, rows: int) -> Indices | None:
        """(rows,) a counter of steps, if there is one."""
        for column in self.named(COUNTER):
            if column.shape[0] == rows and column.dtype.kind in "iu":
                steps = column.values().ravel().astype(np.int64)
                return steps if 2 * np.sum(np.diff(steps) > 0) >= rows - 1 else None
        return self.numbers


def plausible_rate(value: Any) -> float | None:
    """A frame rate that a file states, if it is one."""
    with suppress(TypeError, ValueError):
        return rate if 0 < (rate := float(value)) < 1e6 else None
    return None


def has_signals(keys: Iterable[str]) -> bool:
    """Whether any of these keys is named like an action or an observation."""
    return any(_ACTION.search(key) or _OBSERVATION.search(key) for key in keys)


def _may_be_frames(key: str, column: Column) -> bool:
    """Like ``holds_frames``, but without reading: bytes count if their name speaks of pictures."""
    is_bytes = column.dtype.kind in "SOV" or (column.dtype == np.uint8 and len(column.shape) > 1)
    is_pixels = looks_like_frames(column.shape) or column.holds_stacks
    return is_pixels or (is_bytes and bool(_PICTURES.search(key)))


def _by_name(key: str) -> _Split:
    """Episodes named as such: ``demo_3/obs``, ``obs/demo_3``, ``3/obs``, or ``data/NAME/obs``."""
    parts = key.split("/")
    if named := [place for place, part in enumerate(parts) if EPISODE.fullmatch(part)]:
        before, after = parts[: named[-1]], parts[named[-1] + 1 :]
        turned = [part for part in before[-1:] if is_signal(part) and not has_signals(after)]
        episode = [*before[: len(before) - len(turned)], parts[named[-1]]]
        return "/".join(episode), "/".join(turned + after)
    cut = next((place for place, part in enumerate(parts) if is_signal(part)), len(parts))
    if numbered := [place for place, part in enumerate(parts[:cut]) if part.isdecimal()]:
        return "/".join(parts[: numbered[-1] + 1]), "/".join(parts[numbered[-1] + 1 :])
    return _by_group(key) if parts[0] == "data" and min(cut, len(parts) - 1) > 1 else ("", key)


def _by_number(key: str) -> _Split:
    """Episodes that a number counts: ``env_3/obs``, ``obs/3``, or ``obs_3``."""
    parts = key.split("/")
    place = next((n for n, part in enumerate(parts) if re.search("[0-9]$", part)), None)
    if place is None or (found := _LAST_NUMBER.fullmatch(parts[place])) is None:
        return "", key
    if place < len(parts) - 1:
        return "/".join(parts[: place + 1]), "/".join(parts[place + 1 :])
    return f"episode_{found[2]}", "/".join(filter(None, (*parts[:place], found[1])))


def _by_group(key: str) -> _Split:
    """Episodes under any name: all of a key before the words for what it holds."""
    parts = key.split("/")
    cut = next((place for place, part in enumerate(parts) if is_signal(part)), len(parts) - 1)
    return "/".join(parts[:cut]), "/".join(parts[cut:])


def _by_array(key: str) -> _Split:
    """An array of frames an episode."""
    return key, ""


def _grouped(keys: Iterable[str], split: Callable[[str], _Split]) -> dict[str, dict[str, str]]:
    """Each episode's keys by column. A group within an episode belongs to it, unless named so."""
    pairs = {key: split(key) for key in keys}
    names = {name for name, _ in pairs.values()} - {""}
    episodes: dict[str, dict[str, str]] = {}
    for key, (name, column) in pairs.items():
        parts = name.split("/")
        above = ("/".join(parts[:end]) for end in range(1, len(parts)))
        owner = name if is_episode(parts[-1]) else next((a for a in above if a in names), name)
        inner = f"{name[len(owner) + 1 :]}/{column}".strip("/")
        episodes.setdefault(owner, {})[inner or "frames"] = key
    return episodes


def find_episodes(columns: Mapping[str, Column]) -> dict[str, dict[str, Column]]:
    """Each episode's columns. The only name is empty if they are all one episode, or one buffer.

    Each way to name episodes is tried in turn. It holds if it gives every episode its own frames
    and actions, as far as there are any. Other arrays outside, such as means, are passed over.
    """
    frames = {key for key, column in columns.items() if _may_be_frames(key, column)}
    actions = {key for key in columns if _ACTION.search(key) and columns[key].shape[0] > 1}
    telling = frames | actions | set(filter(_OBSERVATION.search, columns))
    for split in (_by_name, _by_number, _by_group, _by_array):
        groups = _grouped(columns, split)
        outside = set(groups.pop("", {}).values())
        if split is not _by_name or telling - outside:
            groups = {n: keys for n, keys in groups.items() if telling.intersection(keys.values())}
        if split is _by_name:
            holds = bool(groups) and (not telling or bool(telling - outside))
        else:
            holds = not outside & (frames | actions) and _are_episodes(groups, columns, actions)
            # Without actions, only frames or a group of its own set an episode apart.
            filmed = all(frames.intersection(keys.values()) for keys in groups.values())
            holds = holds and bool(actions or filmed or split is _by_group)
        if holds:
            return {
                name: {column: columns[key] for column, key in groups[name].items()}
                for name in sorted(groups, key=natural)
            }
    return {"": dict(columns)}


def _are_episodes(
    groups: Mapping[str, Mapping[str, str]], columns: Mapping[str, Column], actions: set[str]
) -> bool:
    """Whether groups of no telling name are episodes, and not the cameras or arms of one."""
    keys = [list(group.values()) for group in groups.values()]
    if len(keys) < 2 or (actions and not all(map(actions.intersection, keys))):
        return False
    if any(set(each) <= actions for each in keys):
        return False
    if len({max(columns[key].shape[0] for key in each) for each in keys}) > 2:
        return True
    # What tells the groups apart is a word for a camera, or for one robot of several.
    words = [set(re.split(r"/", each[0])) for each in keys]
    own = " ".join(word for each in words for word in each - set.intersection(*words))
    counted = re.search(r"(images?|cameras?|views?)/[0-9]", keys[0][0])
    return not re.search("robot|arm|agent", own) and bool(
        actions or not (VIEW.search(own) or counted)
    )
