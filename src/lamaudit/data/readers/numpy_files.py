"""Episodes in .npz and .npy files: a file or a folder each, flat buffers, or a file a step."""

from __future__ import annotations

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, file_digest
from lamaudit.data.files import check_content, decoding, each_readable, find, fingerprint, stamp
from lamaudit.data.media.images import looks_like_frames
from lamaudit.data.read_log import ReadLog
from lamaudit.data.readers.array_episodes import read_groups
from lamaudit.data.readers.array_files import npy_header, read_member
from lamaudit.data.readers.array_layout import ArrayGroup, Column, find_episodes, plausible_rate
from lamaudit.data.readers.path_words import EPISODE, is_signal
from lamaudit.data.recording import Collection, Unreadable
from lamaudit.data.settings import DataSettings

_SPANS = "ep_start_end_ids.npy"
_FEATURE_KEYS = {"pre", "post", "recording"}
_TELLING = re.compile(r"(^|[/_])(actions?|obs|observations?)($|[/_])")
_PROBED_FILES = 32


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
            members = _unpacked(self.path, stamp(self.path))
            if self.key not in members:
                with zipfile.ZipFile(self.path) as archive:
                    members[self.key] = read_member(archive, self.path, self.key)
            yield members[self.key]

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
        with decoding("a numpy array", path), zipfile.ZipFile(path) as archive:
            return read_member(archive, path, self.key)

    @contextmanager
    def opened(self) -> Iterator[Any]:
        yield self

    def fingerprint(self) -> str:
        with decoding("numpy arrays", self):
            paths = (Path(self.pattern % number) for number in self.numbers)
            return digest(self.shape, [_checksum(path, self.key) for path in paths])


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
    return {
        key: Column(_NumpyArray(path, key), shape, dtype, packed=bool(key))
        for key, (shape, _, dtype) in headers.items()
        if not dtype.hasobject
    }


def _is_step(columns: dict[str, Column]) -> bool:
    """Whether a file holds a single picture, and so one step."""
    shapes = [column.shape for column in columns.values()]
    pictures = [c for c in columns.values() if c.dtype == np.uint8 and len(c.shape) == 3]
    single = any(looks_like_frames((1, *c.shape)) and c.shape[2] < 5 for c in pictures)
    return single and not any(map(looks_like_frames, shapes))


def holds_episodes(path: Path) -> bool:
    """Whether there are numpy files with frames, actions or observations, and not just features."""
    files = find(path, "*.np[yz]", 6)
    for file in files[:: max(1, len(files) // _PROBED_FILES) | 1]:
        with suppress(Unreadable):
            columns = _columns(file)
            names = [key or file.stem for key in columns]
            frames = (column.holds_frames for column in columns.values() if column.shape)
            if not _FEATURE_KEYS & columns.keys() and (
                any(map(_TELLING.search, names)) or _is_step(columns) or any(frames)
            ):
                return True
    return False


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
    pattern = f"{stem}%0{min(map(len, digits))}d.npz"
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
            stacked = {k: Column(_StepFiles(pattern, listed, k, *s), *s) for k, s in shapes.items()}
            yield name, ArrayGroup(folder, name, stacked, is_episode=bool(name), numbers=steps)


def _groups(path: Path, columns: dict[str, Column]) -> Iterator[tuple[str, ArrayGroup]]:
    """The groups among arrays whose keys are paths."""
    rates = [column for key, column in columns.items() if key == "fps" and not column.shape]
    with rates[0].array.opened() if rates else nullcontext(None) as rate:
        fps = plausible_rate(rate)
    timed = [key for key in columns if columns[key].shape and not key.startswith("next_obs")]
    for name, keys in find_episodes(timed).items() if timed else ():
        found = {column: columns[key] for column, key in keys.items()}
        yield name, ArrayGroup(path, name, found, fps)


def _key(name: str, column: Column) -> str:
    """The path of an .npy file, spelled so that its episode and its column are parts of it."""
    folder, _, stem = name.rpartition("/")
    numbered = re.fullmatch(r"(frames|obs|observations?|actions?|states?|video)_?([0-9]+)", stem)
    if (found := EPISODE.search(stem)) and (rest := EPISODE.sub("", stem).strip("_.- ")):
        stem = f"{found[0]}/{rest}"
    elif numbered:
        stem = f"episode_{numbered[2]}/{numbered[1]}"
    elif stem.isdecimal() and is_signal(folder.rpartition("/")[2]):
        stem = f"episode_{stem}"
    elif not (found or is_signal(stem) or stem.isdecimal()) and looks_like_frames(column.shape):
        stem = f"{stem}/frames"
    return f"{folder}/{stem}".lstrip("/")


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    """A file, or all numpy files under a folder. Recordings are named by their relative paths."""
    top = root if root.is_dir() else root.parent
    folders: dict[Path, list[Path]] = {}
    for path in find(root, "*.np[yz]", 6):
        folders.setdefault(path.parent, []).append(path)
    groups: dict[str, ArrayGroup] = {}
    loose: dict[str, Column] = {}
    stepped: set[Path] = set()

    def add(place: Path, found: Iterator[tuple[str, ArrayGroup]]) -> None:
        for name, group in found:
            groups["/".join(filter(None, (*place.relative_to(top).parts, name))) or top.name] = (
                group
            )

    for folder, files in folders.items():
        packed = [path for path in files if path.suffix == ".npz"]
        with suppress(Unreadable):
            stepped.update([folder] if packed and _is_step(_columns(packed[-1])) else ())
        if folder in stepped:
            add(folder, _step_groups(folder, packed, log))
        elif stepped.isdisjoint(folder.parents):
            for path, columns in each_readable(files, _columns, settings.skip_unreadable, log):
                if path.suffix == ".npz" and not _FEATURE_KEYS & columns.keys():
                    add(path.with_suffix(""), _groups(path, columns))
                elif "" in columns:
                    name = path.relative_to(top).with_suffix("").as_posix()
                    loose[_key(name, columns[""])] = columns[""]
    for name, group in _groups(top, loose):
        # A lone array beside .npz files is an index or a statistic, and no episode.
        if name or not groups:
            add(top, iter([(name, replace(group, path=top / name))]))
    if not groups:
        raise InputError("holds no readable numpy file", "Download the data again.", root)
    return read_groups("numpy", groups, root, settings, log)
