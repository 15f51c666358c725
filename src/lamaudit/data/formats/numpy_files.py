"""Episodes in .npz and .npy files: a file or a folder each, flat buffers, or a file a step.

With a file a step, as in CALVIN, ``ep_start_end_ids.npy`` lists the episodes; without it, a folder
is one. Frames with two leading axes are refused unless they are a stack, since either may be time.
"""

from __future__ import annotations

import re
import threading
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, file_digest
from lamaudit.core.storage.npy_file import npy_header
from lamaudit.data.containers.array_files import read_member
from lamaudit.data.files import check_content, decoding, each_readable, find, fingerprint, stamp
from lamaudit.data.layout.array_episodes import read_groups
from lamaudit.data.layout.array_groups import (
    ArrayGroup,
    Column,
    find_episodes,
    has_signals,
    plausible_rate,
)
from lamaudit.data.layout.footage import find_footage
from lamaudit.data.layout.path_words import EPISODE, is_signal
from lamaudit.data.layout.videos_beside import find_beside
from lamaudit.data.media.images import looks_like_frames
from lamaudit.data.notes import file_state
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Unreadable
from lamaudit.data.settings import DataSettings

_SPANS = "ep_start_end_ids.npy"
_FEATURE_KEYS = {"pre", "post", "recording"}
_FRAME_WORD = re.compile(r"(^|[/_])(obs|observations?|images?|frames|rgb|pixels)$")
_PROBED_FILES = 32
_UNPACKING = threading.Lock()  # Episodes are read side by side, and may share one large buffer.


class _PickledFrames(InputError):
    """Frames that were saved as Python objects."""


@lru_cache(maxsize=2)
def _unpacked(path: Path, _version: tuple[int, int]) -> dict[str, Array]:
    """The members of a file that have been read. A buffer is unpacked once for all its episodes."""
    return {}


@lru_cache(maxsize=64)
def _npy_digest(path: Path, _version: tuple[int, int]) -> str:
    return file_digest(path)


@dataclass(frozen=True)
class _NumpyArray:
    """An .npy file, or the member ``key`` of an .npz file."""

    path: Path
    key: str = ""

    def __str__(self) -> str:
        return f"{self.path}, {self.key}" if self.key else str(self.path)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with decoding("a numpy array", self):
            if not self.key:
                yield np.load(self.path, mmap_mode="r", allow_pickle=False)
                return
            with _UNPACKING:
                members = _unpacked(self.path, stamp(self.path))
                if self.key not in members:
                    with zipfile.ZipFile(self.path) as archive:
                        members[self.key] = read_member(archive, self.path, self.key)
            yield members[self.key]

    def file_states(self, rows: Sequence[int]) -> object:
        return file_state(self.path)

    def fingerprint(self) -> str:
        with decoding("a numpy array", self):
            if not self.key:
                return _npy_digest(self.path, stamp(self.path))
            return digest(fingerprint(self.path), self.key, _checksum(self.path, self.key))


def _checksum(path: Path, key: str) -> int:
    with zipfile.ZipFile(path) as archive:
        return archive.getinfo(f"{key}.npy").CRC


@dataclass(frozen=True)
class _StepFiles:
    """One member of many files, ``pattern % number``, as an array with a row a file."""

    pattern: str
    numbers: tuple[int, ...]
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{self.pattern % self.numbers[0]} and on, {self.key}"

    def __getitem__(self, rows: int | slice) -> Array:
        if isinstance(rows, slice):
            return np.stack([self[row] for row in range(len(self.numbers))[rows]])
        path = Path(self.pattern % self.numbers[rows])
        with decoding("a numpy array", path):
            if not self.key:
                return np.asarray(np.load(path, allow_pickle=False))
            with zipfile.ZipFile(path) as archive:
                return read_member(archive, path, self.key)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        yield self

    def file_states(self, rows: Sequence[int]) -> object:
        return [file_state(Path(self.pattern % self.numbers[row])) for row in rows]

    def fingerprint(self) -> str:
        with decoding("numpy arrays", self):
            paths = (Path(self.pattern % number) for number in self.numbers)
            sums = [_checksum(path, self.key) if self.key else file_digest(path) for path in paths]
            return digest(self.shape, sums)


def _columns(path: Path) -> dict[str, Column]:
    """The arrays in a file, from their headers. Those of Python objects are never unpickled."""
    check_content(path)
    with decoding("a numpy file", path):
        if path.suffix == ".npy":
            with path.open("rb") as stream:
                headers = {"": npy_header(stream)}
        else:
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                headers = {name[:-4]: npy_header(archive.open(name)) for name in names}
    pickled = [key or path.stem for key, (_, _, dtype) in headers.items() if dtype.hasobject]
    frames = [name for name in pickled if _FRAME_WORD.search(name)]
    if frames and not _FEATURE_KEYS & headers.keys():
        remedy = "Save frames as one array of numbers, or of bytes: np.array(files, dtype=bytes)."
        cause = f"{frames[0]!r} holds Python objects, which are never unpickled"
        raise _PickledFrames(cause, remedy, path)
    return {
        key: Column(_NumpyArray(path, key), shape, dtype, packed=bool(key))
        for key, (shape, _, dtype) in headers.items()
        if not dtype.hasobject
    }


def _unnamed(columns: dict[str, Column]) -> Column | None:
    """The one array of a file that only the file's name describes, as ``np.savez(f, a)`` writes."""
    return next(iter(columns.values())) if columns.keys() in ({""}, {"arr_0"}) else None


def _is_step(columns: dict[str, Column]) -> bool:
    """Whether a file holds a single picture, and so one step."""
    shapes = [column.shape for column in columns.values()]
    pictures = [c for c in columns.values() if c.dtype == np.uint8 and len(c.shape) == 3]
    single = any(looks_like_frames((1, *c.shape)) and c.shape[2] < 5 for c in pictures)
    return single and not any(map(looks_like_frames, shapes))


def holds_episodes(path: Path) -> bool:
    """Whether there are numpy files of episodes, and not features, or masks that go with videos."""
    files, pictures = find(path, "*.np[yz]", 6), False
    for file in files[:: max(1, len(files) // _PROBED_FILES) | 1]:
        try:
            columns = _columns(file)
        except InputError as error:
            # Pickled frames are refused by name when the files are read.
            pictures = pictures or isinstance(error, _PickledFrames)
            continue
        if not _FEATURE_KEYS & columns.keys():
            if has_signals([f"{file.parent.name}/{file.stem}"] if _unnamed(columns) else columns):
                return True
            filmed = any(column.holds_frames for column in columns.values() if column.shape)
            pictures = pictures or filmed or _is_step(columns)
    return pictures and not find_footage(path)


def _step_groups(folder: Path, files: list[Path], log: ReadLog) -> Iterator[tuple[str, ArrayGroup]]:
    """The episodes in a folder with a file a step: those that CALVIN's index lists, else one."""
    named = [found for file in files if (found := re.fullmatch(r"(.*?)([0-9]{1,18})", file.stem))]
    prefix = Counter(found[1] for found in named).most_common(1)[0][0] if named else ""
    digits = [found[2] for found in named if found[1] == prefix]
    numbers = np.unique([int(text) for text in digits])
    if len(numbers) < len(files) - 2:
        remedy = "Keep one numbered series of steps in a folder."
        raise InputError("holds steps whose names do not give their order", remedy, folder)
    stem = str(folder / prefix).replace("%", "%%") + ("" if prefix else "/")
    pattern = f"{stem}%0{min(map(len, digits))}d{files[0].suffix}"
    columns = _columns(Path(pattern % numbers[0]))
    if (folder / _SPANS).exists():
        with _NumpyArray(folder / _SPANS).opened() as index:
            spans = {f"episode_{a:07d}": (a, b) for a, b in np.reshape(index, (-1, 2)).tolist()}
    elif "rel_actions" in columns:
        raise InputError(f"has no {_SPANS}", "It says where CALVIN's episodes end.", folder)
    else:
        spans = {"": (numbers[0], numbers[-1])}
    within: dict[str, Indices] = {
        name: numbers[numbers.searchsorted(first) : numbers.searchsorted(last, "right")]
        for name, (first, last) in spans.items()
    }
    log.leave_out([name for name in spans if not len(within[name])], "files", "missing-episodes")
    log.drop("steps outside every episode", max(0, len(numbers) - sum(map(len, within.values()))))
    for name, steps in within.items():
        if len(steps):
            listed = tuple(steps.tolist())
            shapes = {key: ((len(steps), *c.shape), c.dtype) for key, c in columns.items()}
            stacked = {
                k or "frames": Column(_StepFiles(pattern, listed, k, *s), *s)
                for k, s in shapes.items()
            }
            yield name, ArrayGroup(folder, name, stacked, is_episode=bool(name), numbers=steps)


def _groups(path: Path, columns: dict[str, Column]) -> Iterator[tuple[str, ArrayGroup]]:
    """The groups among arrays whose keys are paths."""
    rates = [column for key, column in columns.items() if key == "fps" and not column.shape]
    with rates[0].array.opened() if rates else nullcontext(None) as rate:
        fps = plausible_rate(rate)
    timed = {k: c for k, c in columns.items() if c.shape and not k.startswith("next_obs")}
    for name, found in find_episodes(timed).items() if timed else ():
        yield name, ArrayGroup(path, name, found, fps)


def _key(name: str) -> str:
    """The path of an .npy file, with ``episode_3_obs`` spelled as ``episode_3/obs``."""
    folder, _, stem = name.rpartition("/")
    if (found := EPISODE.search(stem)) and (rest := EPISODE.sub("", stem).strip("_.- ")):
        stem = f"{found[0]}/{rest}" if is_signal(rest) else stem
    return f"{folder}/{stem}".lstrip("/")


def _named_episodes(loose: dict[str, Column], top: Path, videos: Path) -> dict[str, ArrayGroup]:
    """Episodes under any name, as in ``pour_actions``, ``pour/actions`` and ``actions/pour``.

    That most have frames or a video of their own tells them from the parts of one episode.
    """
    episodes: dict[str, dict[str, Column]] = {}
    for key, column in loose.items():
        parts = key.split("/")
        head, _, tail = parts[-1].rpartition("_")
        if head and is_signal(tail) and not is_signal(parts[-1]):
            parts[-1:] = head, tail
        signals = list(filter(is_signal, parts)) or parts[-1:]
        if name := "/".join(part for part in parts if part not in signals):
            episodes.setdefault(name, {})["/".join(signals)] = column
    if len(episodes) < 2:
        return {}
    filmed = {name for name in episodes if any(c.holds_frames for c in episodes[name].values())}
    if any(len(episodes[name]) == 1 for name in filmed):  # They are cameras.
        return {}
    filmed = filmed or {*find_beside({n: top / n for n in episodes}, find_footage(videos, 6))}
    if len(filmed) < max(2, len(episodes) / 2):
        return {}
    return {name: ArrayGroup(top / name, name, columns) for name, columns in episodes.items()}


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    """A file, or all numpy files under a folder. Recordings are named by their relative paths."""
    top = root if root.is_dir() else root.parent
    folders: dict[Path, list[Path]] = {}
    for path in find(root, "*.np[yz]", 6):
        folders.setdefault(path.parent, []).append(path)
    groups: dict[str, ArrayGroup] = {}
    loose: dict[str, Column] = {}
    stepped: set[Path] = set()

    def name_of(place: Path, name: str = "") -> str:
        return "/".join(filter(None, (*place.relative_to(top).parts, name))) or top.name

    for folder, files in folders.items():
        series = [path for path in files if path.suffix == ".npz"] or files
        with suppress(Unreadable):
            stepped.update([folder] if len(series) > 1 and _is_step(_columns(series[-1])) else ())
        if folder in stepped:
            groups |= {name_of(folder, n): each for n, each in _step_groups(folder, series, log)}
        elif stepped.isdisjoint(folder.parents):
            for path, columns in each_readable(files, _columns, settings.skip_unreadable, log):
                stem = path.with_suffix("")
                if column := _unnamed(columns):
                    loose[_key(name_of(stem))] = column
                elif not _FEATURE_KEYS & columns.keys():
                    groups |= {name_of(stem, n): each for n, each in _groups(path, columns)}
    found = dict(_groups(top, loose))
    if "" in found and not groups:
        timed = dict(found[""].columns)
        found = _named_episodes(timed, top, settings.videos or top) or found
    for name, group in found.items():
        # A lone array beside .npz files is an index or a statistic, and no episode.
        if name or not groups:
            groups[name_of(top, name)] = replace(group, path=top / name)
    if not groups:
        raise InputError("holds no readable numpy file", "Download the data again.", root)
    return read_groups("numpy", groups, root, settings, log)
