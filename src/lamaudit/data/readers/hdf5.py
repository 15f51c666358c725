"""LIBERO and robomimic HDF5 (``data/demo_N``), and files that hold one episode each."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError, require
from lamaudit.data.files import check_content, decoding, find
from lamaudit.data.limits import check_limit
from lamaudit.data.media.array_tracks import ArrayTrack
from lamaudit.data.media.images import looks_like_frames
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.readers.published import choose, split_of
from lamaudit.data.readers.signals import Signals, choose_signals
from lamaudit.data.recording import Collection, Recording, Unreadable, unreadable
from lamaudit.data.settings import DataSettings

_PATTERNS = ("*.hdf5", "*.h5")
_LIBERO_FPS = 20.0


def recognises(path: Path) -> bool:
    return any(path.match(p) if path.is_file() else any(path.glob(p)) for p in _PATTERNS)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "hdf5")
    check_content(path)
    # Locks fail on some shared file systems, and nothing is written.
    with decoding("HDF5", path), h5py.File(path, "r", locking=False) as file:
        yield file


@dataclass(frozen=True)
class _Hdf5Array:
    path: Path
    key: str

    def __str__(self) -> str:
        return f"{self.path}, {self.key}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        with _opened(self.path) as file:
            yield file[self.key]

    def fingerprint(self) -> str:
        with self.opened() as array:
            state = hashlib.sha256(f"{array.shape}{array.dtype}".encode())
            for start in range(0, len(array), 32):
                for frame in array[start : start + 32]:
                    state.update(frame.tobytes())
        return state.hexdigest()[:24]


@dataclass(frozen=True)
class _Contents:
    """What a file says of itself. ``episodes`` maps a name's ending to its group."""

    episodes: dict[str, str]
    cameras: list[str]
    widths: dict[str, int]
    masks: dict[str, list[str]]
    fps: float | None
    libero: bool
    upside_down: bool


def _contents(path: Path) -> _Contents:
    with _opened(path) as file:
        data = file.get("data")
        demos = [key for key in data if hasattr(data[key], "keys")] if hasattr(data, "keys") else []
        episodes = {key: f"data/{key}" for key in sorted(demos, key=natural)} or {"": "/"}
        arrays: dict[str, Any] = {}
        file[next(iter(episodes.values()))].visititems(arrays.__setitem__)
        arrays = {
            key: array
            for key, array in arrays.items()
            if getattr(array, "shape", None) and not key.startswith("next_obs")
        }
        cameras = [
            key
            for key, array in arrays.items()
            if looks_like_frames(array.shape) or ("images/" in key and array.ndim < 3)
        ]
        widths = {
            key: math.prod(array.shape[1:])
            for key, array in arrays.items()
            if key not in cameras and array.dtype.kind in "fiub"
        }
        masks = {key: names.asstr()[:].tolist() for key, names in file.get("mask", {}).items()}
        notes = dict(data.attrs) if demos else {}
    libero = "problem_info" in notes
    fps = _LIBERO_FPS if libero else None
    with suppress(KeyError, TypeError, ValueError):
        fps = float(json.loads(notes["env_args"])["env_kwargs"]["control_freq"])
    # LIBERO keeps the renderer's bottom-up rows; robomimic flips them, and names cameras *_image.
    rendered = libero or "obs/agentview_rgb" in cameras
    upside_down = rendered and "opencv" not in str(notes.get("macros_image_convention"))
    return _Contents(episodes, cameras, widths, masks, fps, libero, upside_down)


def _episode(path: Path, key: str, signals: Signals, fps: float | None, split: str) -> Recording:
    where = f"{path}, {key}"
    with _opened(path) as file:
        group = file[key]

        def array(name: str) -> Any:
            if name not in group:
                raise unreadable(f"has no {name!r}", where)
            return group[name]

        def column(name: str) -> Array:
            check_limit("action values", array(name).size, where, "Choose other columns.")
            return np.asarray(array(name))

        frames = [array(name) for name in signals.cameras]
        tracks = [ArrayTrack(_Hdf5Array(path, each.name), len(each)) for each in frames]
        return signals.recording(where, column, tracks, fps, split)


def _masked(path: Path, file: _Contents, settings: DataSettings, log: ReadLog) -> dict[str, str]:
    """Each demonstration in use with its split, by robomimic's ``mask/train`` and the like."""
    kinds = {key.rpartition("_")[0] or "default" for key in file.masks if key.endswith("train")}
    if not kinds:
        return dict.fromkeys(file.episodes, "")
    known = sorted(kinds, key=lambda kind: (kind != "default", kind))
    kind = choose("official_split", known, settings, log, path)
    prefix = "" if kind == "default" else f"{kind}_"
    splits = split_of({k[len(prefix) :]: v for k, v in file.masks.items() if k.startswith(prefix)})
    used = [demo for demo in file.episodes if demo in splits or not settings.official_split]
    log.drop("recordings outside the official split", len(file.episodes) - len(used))
    return {demo: splits.get(demo, "") for demo in used}


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    """A file, or all files under a folder. Recordings are named ``<file stem>/demo_N``."""
    root = root.absolute()
    files = {}
    for path in sorted(
        (path for pattern in _PATTERNS for path in find(root, pattern)), key=natural
    ):
        try:
            files[path] = _contents(path)
        except Unreadable as error:
            if not settings.skip_unreadable:
                raise
            log.skip_file(error)
    if not files:
        raise InputError("holds no readable HDF5 file", "Download the data again.", root)
    kinds = {(tuple(f.cameras), f.libero, f.upside_down): path.name for path, f in files.items()}
    if len(kinds) > 1:
        cause = f"holds files with different cameras or conventions: {some(kinds.values())}"
        raise InputError(cause, "Name one file, or a folder of files that are alike.", root)
    first = next(iter(files.values()))
    signals = choose_signals(first.cameras, list(first.widths), settings, log, root)
    recordings = {}
    for path, file in files.items():
        stem = path.stem if path == root else path.relative_to(root).with_suffix("").as_posix()
        for demo, split in _masked(path, file, settings, log).items():
            opener = partial(_episode, path, file.episodes[demo], signals, file.fps, split)
            recordings[f"{stem}/{demo}" if demo else stem] = opener
    return Collection(
        format="LIBERO HDF5" if first.libero else "HDF5",
        recordings=recordings,
        cameras=signals.cameras,
        action_names=signals.action_names(first.widths),
        # LIBERO's builder stores the observation that follows the action of the same row.
        action_offset=int(first.libero),
        upside_down=first.upside_down,
    )
