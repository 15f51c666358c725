"""Where the episodes are among named arrays: in groups, or end to end in one buffer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lamaudit.core.arrays import Array, Indices, Mask
from lamaudit.core.errors import InputError
from lamaudit.data.limits import check_limit
from lamaudit.data.media.array_tracks import COSTLY_BYTES, ArrayTrack, StoredArray
from lamaudit.data.media.images import is_encoded_image, looks_like_frames
from lamaudit.data.names import natural
from lamaudit.data.readers.path_words import EPISODE, is_signal
from lamaudit.data.recording import unreadable

_EACH = "(episodes?|eps?|traj|trajectory|demo)_"
_ENDS = f"{_EACH}(ends?|end_(idx|index|indices))"
_STARTS = f"{_EACH}(starts?|offsets?|start_(idx|index|indices))"
_LENGTHS = f"({_EACH})?(lens?|lengths?)"
_OWNER = f"{_EACH}(ids?|idx|index|indices)|episode"
_COUNTER = "(time|time_)?steps?|(step|frame)_(idx|index|id)"
_LAST_FLAG = (
    "dones?|terminals?|terminated|terminations?|timeouts?|truncated|truncations?"
    f"|is_(last|terminal|done)|{_EACH}(ends?|done)"
)
_FIRST_FLAG = f"(is_)?firsts?|{_EACH}starts?"


class Column(NamedTuple):
    """An array, time first, that is read only when needed. If ``packed``, it is read whole."""

    array: StoredArray
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    packed: bool = False

    def values(self, rows: slice = slice(None)) -> Array:
        """These rows of it."""
        with self.array.opened() as array:
            check_limit("action values", int(np.prod(self.shape)), self.array, "Choose another.")
            return np.asarray(array[rows])

    def track(self, length: int, first: int = 0) -> ArrayTrack:
        """These rows of it, as frames."""
        costly = self.packed and np.prod(self.shape) * self.dtype.itemsize > COSTLY_BYTES
        return ArrayTrack(self.array, length, first, bool(costly))

    @property
    def holds_frames(self) -> bool:
        """Whether a row is an image: pixels, or the bytes of a JPEG, PNG or WebP file."""
        is_bytes = self.dtype == np.uint8
        if len(self.shape) > 2:
            is_grey = len(self.shape) == 3 and is_bytes and min(self.shape[1:]) >= 16
            return is_grey or looks_like_frames(self.shape)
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

    def named(self, pattern: str) -> list[Column]:
        """The columns of plain numbers whose last word fits the pattern."""
        return [
            column
            for key, column in self.columns.items()
            if re.fullmatch(pattern, key.rpartition("/")[2])
            and column.dtype.kind in "fiub"
            and np.prod(column.shape[1:]) == 1
        ]

    def steps(self, rows: int) -> Indices | None:
        """(rows,) a counter of steps, if there is one."""
        for column in self.named(_COUNTER):
            if column.shape[0] == rows and column.dtype.kind in "iu":
                steps = column.values().ravel().astype(np.int64)
                return steps if 2 * np.sum(np.diff(steps) > 0) >= rows - 1 else None
        return self.numbers


def plausible_rate(value: Any) -> float | None:
    """A frame rate that a file states, if it is one."""
    with suppress(TypeError, ValueError):
        return rate if 0 < (rate := float(value)) < 1e6 else None
    return None


def _split_key(key: str) -> tuple[str, str, bool]:
    """A key's episode and column, and whether the episode's name leaves no doubt."""
    parts = key.split("/")
    if named := [place for place, part in enumerate(parts) if EPISODE.fullmatch(part)]:
        # In obs/episode_3, the column comes first.
        before, after = parts[: named[-1]], parts[named[-1] + 1 :]
        turned = [part for part in before[-1:] if is_signal(part)]
        episode = [*before[: len(before) - len(turned)], parts[named[-1]]]
        return "/".join(episode), "/".join(turned + after) or "frames", True
    cut = next((place for place, part in enumerate(parts) if is_signal(part)), len(parts))
    if numbered := [place for place, part in enumerate(parts[:cut]) if part.isdecimal()]:
        cut = numbered[-1] + 1
    elif parts[0] == "data" and min(cut, len(parts) - 1) > 1:
        cut, numbered = min(cut, len(parts) - 1), [1]
    else:
        cut = min(cut, len(parts) - 1)
    return "/".join(parts[:cut]), "/".join(parts[cut:]) or "frames", bool(numbered)


def find_episodes(keys: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each episode's columns with their keys. The only name is empty if the keys are one episode.

    Episodes are the groups that are named like episodes or, failing that, the groups that hold
    the same columns. What lies outside them, such as statistics, is passed over.
    """
    keys = list(keys)
    groups: dict[str, dict[str, str]] = {}
    certain: set[str] = set()
    for key in keys:
        episode, column, is_certain = _split_key(key)
        groups.setdefault(episode, {})[column] = key
        certain.update([episode] if is_certain else ())
    if not certain:
        alike: dict[frozenset[str], list[str]] = {}
        for episode, columns in groups.items():
            if episode and any(is_signal(column.split("/")[0]) for column in columns):
                alike.setdefault(frozenset(columns), []).append(episode)
        largest = max(alike.values(), key=len, default=[])
        acts_above = {"action", "actions"} & groups.get("", {}).keys()
        certain = set() if len(largest) < 2 or acts_above else set().union(*alike.values())
    if not certain:
        return {"": {key: key for key in keys}}
    episodes: dict[str, dict[str, str]] = {}
    for episode in sorted(groups, key=natural):
        parts = episode.split("/")
        above = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
        # A group within an episode belongs to it, unless it is numbered as one itself.
        owner = episode if episode in certain and EPISODE.fullmatch(parts[-1]) else None
        if owner := owner or next((name for name in above if name in certain), None):
            inner = episode[len(owner) + 1 :]
            found = {f"{inner}/{name}".lstrip("/"): key for name, key in groups[episode].items()}
            episodes.setdefault(owner, {}).update(found)
    return episodes


def _indexed_edges(group: ArrayGroup, rows: int) -> Indices | None:
    """Where episodes start, and the last one's end, by an index with one entry an episode."""
    for pattern in (_ENDS, _STARTS, _LENGTHS):
        for column in group.named(pattern):
            values = column.values().ravel()
            if len(values) >= rows - 1 and np.isin(values, (0, 1)).all():
                continue
            values = values.astype(np.int64)
            if pattern == _STARTS:
                edges = np.append(values[values != rows], rows)
            else:
                ends = values.cumsum() if pattern == _LENGTHS else values + (values[-1] == rows - 1)
                edges = np.append(0, ends)
            if edges[0] != 0 or edges[-1] != rows or (np.diff(edges) < 0).any():
                cause = (
                    f"its episodes run from {edges[0]} to {edges[-1]}, but there are {rows} rows"
                )
                raise InputError(cause, "Mend the index, or download it again.", column.array)
            return edges
    return None


def episode_spans(
    group: ArrayGroup, rows: int, flag_owner: Callable[[Indices], str]
) -> list[tuple[int, int]]:
    """The first row and the exclusive end of each episode in a group of this many rows.

    ``flag_owner`` says of the rows with an end flag whether they are the ``last`` of their episode,
    the ``first`` of the next, or ``unclear``; in that case they are in neither.
    """
    starts, unused = np.zeros(rows + 1, bool), np.zeros(rows + 1, bool)
    starts[[0, rows]] = True

    def per_row(pattern: str) -> list[Array]:
        columns = [c for c in group.named(pattern) if 0 <= rows - c.shape[0] <= 1 < c.shape[0]]
        return [column.values().ravel() for column in columns]

    if (edges := _indexed_edges(group, rows)) is not None:
        starts[edges] = True
    for owner in per_row(_OWNER):
        starts[1 : len(owner)] |= owner[1:] != owner[:-1]
    if (steps := group.steps(rows)) is not None:
        starts[1:rows] |= np.diff(steps) <= 0
    for flags in per_row(_FIRST_FLAG):
        starts[: len(flags)] |= flags != 0
    if starts.sum() == 2 and not group.is_episode:
        flagged = np.flatnonzero(_end_flags(per_row(_LAST_FLAG), rows))
        owner_of_flag = flag_owner(flagged) if len(flagged) else "last"
        starts[flagged] |= owner_of_flag != "last"
        starts[flagged + 1] |= owner_of_flag != "first"
        unused[flagged] = owner_of_flag == "unclear"
    cuts = np.flatnonzero(starts).tolist()
    return [span for span in pairwise(cuts) if not unused[span[0]]] or [(0, rows)]


def _end_flags(columns: list[Array], rows: int) -> Mask:
    ends = np.zeros(rows, bool)
    for flags in columns:
        # A flag that stays on from some row to the end marks the success of one episode.
        if (np.diff((flags != 0).astype(int)) < 0).any() or not flags[-2:].all():
            ends[: len(flags)] |= flags != 0
    # With one more frame than flags, the last frame follows the last step.
    if columns and max(map(len, columns)) < rows:
        ends[-2] = False
    return ends


def check_rows(group: ArrayGroup, names: Iterable[str], rows: int) -> None:
    """Refuse a buffer whose columns would drift apart from one episode to the next."""
    for name in names:
        if not 0 <= rows - group.columns[name].shape[0] <= 1:
            cause = f"the lengths differ: {name} has {group.columns[name].shape[0]} of {rows} rows"
            raise unreadable(cause, group.where)
