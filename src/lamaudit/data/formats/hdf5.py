"""HDF5 files: episodes as groups at any depth, as a file each, or end to end in one buffer.

robomimic's ``mask/train`` and ``mask/valid`` are its splits. End flags do not cut robomimic's or
ManiSkill's episodes, nor does a flag that stays on to the end: those mark success.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require
from lamaudit.data.annotations.published import choose, match_splits
from lamaudit.data.files import check_content, decoding, each_readable, find, stamp
from lamaudit.data.layout.array_episodes import read_groups
from lamaudit.data.layout.array_groups import (
    ArrayGroup,
    Column,
    find_episodes,
    has_signals,
    plausible_rate,
)
from lamaudit.data.layout.known import LIBERO
from lamaudit.data.names import natural
from lamaudit.data.notes import file_state
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Unreadable
from lamaudit.data.settings import DataSettings

_PATTERNS = ("*.hdf5", "*.h5")
_LIBERO_FPS = 20.0
_RATE_NAMES = ("fps", "frame_rate", "framerate", "control_freq")
_DEEPEST_GROUP = 12


def recognises(path: Path) -> bool:
    return any(path.match(p) if path.is_file() else any(path.glob(p)) for p in _PATTERNS)


def files_under(root: Path) -> list[Path]:
    """The HDF5 files under a folder, or the file itself."""
    return sorted((path for path in find(root, "*.h*5", 6) if recognises(path)), key=natural)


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

    def file_states(self, rows: Sequence[int]) -> object:
        with self.opened() as array:
            # A link leads to another file, and a virtual array may lie in any number of them.
            is_spread = array.is_virtual or array.external
            return None if is_spread else file_state(Path(array.file.filename))

    def fingerprint(self) -> str:
        with decoding("HDF5", self.path):
            return _fingerprint(self, stamp(self.path))


@lru_cache(maxsize=16)
def _fingerprint(stored: _Hdf5Array, _version: tuple[int, int]) -> str:
    with stored.opened() as array:
        state = hashlib.sha256(f"{array.shape}{array.dtype}".encode())
        for start in range(0, len(array), 32):
            for frame in array[start : start + 32]:
                state.update(frame if isinstance(frame, bytes) else frame.tobytes())
    return state.hexdigest()[:24]


@dataclass(frozen=True)
class _Contents:
    """What a file says of itself. ``masks`` are robomimic's lists of demonstrations."""

    groups: dict[str, ArrayGroup]
    masks: dict[str, list[str]]
    libero: bool
    upside_down: bool


def _columns(path: Path, group: Any, prefix: str = "") -> Iterator[tuple[str, Column]]:
    """Every array below a group by its key. Links are followed, as Minari's merges need."""
    for name in sorted(group):
        item, key = group.get(name), prefix + name
        if name.startswith("next_obs") or key == "mask":
            continue
        if hasattr(item, "keys") and key.count("/") < _DEEPEST_GROUP:
            yield from _columns(path, item, f"{key}/")
        elif shape := getattr(item, "shape", None):
            yield key, Column(_Hdf5Array(path, f"/{key}"), shape, item.dtype)


def _rate(*places: Any) -> float | None:
    """The first frame rate among these groups' attributes."""
    for attributes in (place.attrs for place in places):
        rates = [attributes.get(name) for name in _RATE_NAMES]
        with suppress(KeyError, TypeError, ValueError):
            rates.append(json.loads(attributes["env_args"])["env_kwargs"]["control_freq"])
        if rate := next(filter(None, map(plausible_rate, rates)), None):
            return rate
    return None


def _contents(path: Path) -> _Contents:
    with _opened(path) as file:
        columns, data = dict(_columns(path, file)), file.get("data", file)
        libero = "problem_info" in data.attrs
        fps = _rate(data, file) or (_LIBERO_FPS if libero else None)
        groups = {
            key.removeprefix("data/"): ArrayGroup(
                path,
                key,
                found,
                _rate(file.get(key or "/", file)) or fps,
                # robomimic and ManiSkill raise their flags whenever the task is solved.
                is_episode=key.startswith(("data/", "traj_")) or "success" in found,
            )
            for key, found in find_episodes(columns).items()
            if found
        }
        lists = file["mask"].items() if hasattr(file.get("mask"), "keys") else ()
        masks: dict[str, list[str]] = {k: list(v.asstr()[:]) if len(v) else [] for k, v in lists}
        convention = str(data.attrs.get("macros_image_convention"))
    # LIBERO keeps the renderer's bottom-up rows; robomimic flips them, and names cameras *_image.
    rendered = libero or any(key.endswith("obs/agentview_rgb") for key in columns)
    return _Contents(groups, masks, libero, rendered and "opencv" not in convention)


def holds_episodes(path: Path) -> bool:
    """Whether a file has frames, actions, observations or states, and is not just any HDF5."""
    with suppress(Unreadable):
        columns = next((group.columns for group in _contents(path).groups.values()), {})
        named = has_signals(columns) or any("state" in key for key in columns)
        return named or any(column.holds_frames for column in columns.values())
    return True


def _masked(path: Path, file: _Contents, settings: DataSettings, log: ReadLog) -> dict[str, str]:
    """Each demonstration in use with its split, by robomimic's ``mask/train`` and the like."""
    kinds = {key.rpartition("_")[0] or "default" for key in file.masks if key.endswith("train")}
    if not kinds:
        return dict.fromkeys(file.groups, "")
    known = sorted(kinds, key=lambda kind: (kind != "default", kind))
    kind = choose("official_split", known, settings, log, path)
    prefix = "" if kind == "default" else f"{kind}_"
    lists = {
        key[len(prefix) :]: names for key, names in file.masks.items() if key.startswith(prefix)
    }
    splits = match_splits(lists, file.groups, settings, path)
    used = [demo for demo in file.groups if demo in splits or not settings.official_split]
    log.drop("recordings outside the official split", len(file.groups) - len(used))
    return {demo: splits.get(demo, "") for demo in used}


def read(root: Path, settings: DataSettings, log: ReadLog) -> Collection:
    """A file, or all files under a folder. Recordings are named ``<file stem>/<group>``."""
    root = root.absolute()
    files = dict(each_readable(files_under(root), _contents, settings.skip_unreadable, log))
    groups = {}
    for path, file in files.items():
        stem = path.stem if path == root else path.relative_to(root).with_suffix("").as_posix()
        for demo, split in _masked(path, file, settings, log).items():
            groups[f"{stem}/{demo}" if demo else stem] = replace(file.groups[demo], split=split)
    if not groups:
        raise InputError("holds no readable HDF5 file", "Download the data again.", root)
    kinds = {(file.libero, file.upside_down): path.name for path, file in files.items()}
    if len(kinds) > 1:
        cause = f"holds files with different conventions: {some(kinds.values())}"
        raise InputError(cause, "Name one file, or a folder of files that are alike.", root)
    ((libero, upside_down),) = kinds
    found = read_groups("HDF5", groups, root, settings, log, LIBERO if libero else None)
    return (
        replace(found, layout=replace(found.layout, orientation="flip")) if upside_down else found
    )
