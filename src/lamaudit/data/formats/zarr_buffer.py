"""The replay buffers of Diffusion Policy and UMI: episodes joined end to end in a zarr store.

A real robot's ``videos/EPISODE/N.mp4`` become the cameras ``camera_N``, sampled at the buffer's
rate. UMI's action is the hand's position, rotation and gripper width.
"""

from __future__ import annotations

import importlib
import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError, require
from lamaudit.core.hashing import digest
from lamaudit.data.files import check_content, decoding, find, fingerprint, stamp
from lamaudit.data.layout.columns import choose_columns, read_episode, signal_clue
from lamaudit.data.layout.description import Layout
from lamaudit.data.limits import check_limit
from lamaudit.data.media.array_tracks import COSTLY_BYTES, ArrayTrack
from lamaudit.data.media.frames import sampled
from lamaudit.data.media.images import looks_like_frames, looks_like_stacks
from lamaudit.data.media.video import VideoTrack, video_index
from lamaudit.data.names import natural
from lamaudit.data.notes import file_state
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Track, unreadable
from lamaudit.data.settings import DataSettings

_DESCRIPTIONS = (".zarray", "zarr.json")
_UMI_ACTION = ("eef_pos", "eef_rot_axis_angle", "gripper_width")


def recognises(path: Path) -> bool:
    return path.name.endswith(".zarr.zip") or (path / "meta" / "episode_ends").is_dir()


@dataclass(frozen=True)
class _ZarrArray:
    store: Path
    key: str
    version: str = ""
    costly: bool = False

    def __str__(self) -> str:
        return f"{self.store}/{self.key}"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        zarr = require("zarr", "zarr")
        with decoding("zarr", self):
            _prepare_codecs(self)
            if self.store.is_dir():
                yield zarr.open_array(str(self), mode="r")
            else:
                with zarr.storage.ZipStore(str(self.store), mode="r") as store:
                    yield zarr.open_array(store, path=self.key, mode="r")

    def files(self) -> list[Path]:
        return find(self.store / self.key, "*", 6) if self.store.is_dir() else [self.store]

    def file_states(self, rows: Sequence[int]) -> object:
        return self.version or None

    def fingerprint(self) -> str:
        return _fingerprint(self)


@lru_cache(maxsize=16)
def _fingerprint(array: _ZarrArray) -> str:
    return digest(array.key, [fingerprint(path) for path in array.files()])


@lru_cache(maxsize=4)
def _descriptions(store: Path, files: tuple[tuple[Path, object], ...]) -> dict[str, dict[str, Any]]:
    """The metadata of each array, read without running any of its codecs."""
    with decoding("zarr", store):
        for path, _ in files:
            check_content(path)
        if store.is_dir():
            texts = {path.relative_to(store).as_posix(): path.read_bytes() for path, _ in files}
        else:
            with zipfile.ZipFile(store) as archive:
                names = [name for name in archive.namelist() if name.endswith(_DESCRIPTIONS)]
                texts = {name: archive.read(name) for name in names}
        parsed = {name.rpartition("/")[0]: json.loads(text) for name, text in texts.items()}
        return {
            key: parsed[key]
            for key in sorted(parsed, key=natural)
            if isinstance(parsed[key].get("shape"), list)
        }


def _arrays(store: Path) -> dict[str, dict[str, Any]]:
    paths = [path for name in _DESCRIPTIONS for path in store.glob(f"*/*/{name}")] or [store]
    return _descriptions(store, tuple((path, stamp(path)) for path in paths))


def _prepare_codecs(array: _ZarrArray) -> None:
    description = _arrays(array.store)[array.key]
    codecs = json.dumps([description.get(key) for key in ("compressor", "filters", "codecs")])
    if "pickle" in codecs:
        raise InputError("is pickled, and is never unpickled", "Store plain numbers.", array)
    if "imagecodecs" in codecs:
        require("imagecodecs", "umi")
        importlib.import_module("imagecodecs.numcodecs").register_codecs(verbose=False)


def _is_bytes(description: dict[str, Any]) -> bool:
    return description.get("dtype", description.get("data_type")) in ("|u1", "uint8")


def _whole(store: Path, key: str, log: ReadLog) -> Array:
    with _checked(store, key, log).opened() as array:
        check_limit("action values", math.prod(array.shape), f"{store}/{key}", "Choose another.")
        return np.asarray(array[:])


def _episode_edges(store: Path, lengths: dict[str, int], log: ReadLog) -> Indices:
    edges = np.concatenate([[0], _whole(store, "meta/episode_ends", log).ravel()]).astype(np.int64)
    remedy = "It holds the running, exclusive end of each episode in every array under data."
    if (np.diff(edges) < 0).any():
        raise InputError("meta/episode_ends does not increase", remedy, store)
    for name, length in lengths.items():
        if length < edges[-1]:
            cause = (
                f"the lengths differ: episodes end at {edges[-1]}, data/{name} has {length} rows"
            )
            raise InputError(cause, remedy, store)
    return edges


def _checked(store: Path, key: str, log: ReadLog) -> _ZarrArray:
    """An array whose chunks are there, or are warned of."""
    array = _ZarrArray(store, key)
    files = array.files()
    for path in files[-1:]:
        check_content(path)
    with array.opened() as opened:
        costly = math.prod(opened.chunks) * opened.dtype.itemsize > COSTLY_BYTES
        # A shard is one file of many chunks.
        piece = getattr(opened, "shards", None) or opened.chunks
        expected = math.prod(
            -(-size // part) for size, part in zip(opened.shape, piece, strict=True)
        )
    if store.is_dir():
        names = [path.name for path in files]
    else:
        with zipfile.ZipFile(store) as archive:
            inside = {name for name in archive.namelist() if name.startswith(f"{key}/")}
        names = [name.rpartition("/")[2] for name in inside]
    if (absent := expected - sum(name[-1:].isdigit() for name in names)) > 0:
        log.warn(
            "missing-chunks",
            f"{array} lacks {absent} chunks, which read as zeros. Is the download whole?",
        )
    return _ZarrArray(store, key, digest([file_state(path) for path in files]), costly)


def read(store: Path, settings: DataSettings, log: ReadLog) -> Collection:
    described = _arrays(store)
    if "meta/episode_ends" not in described:
        raise InputError("has no meta/episode_ends", "Name a Diffusion Policy buffer.", store)
    shapes = {key[5:]: value["shape"] for key, value in described.items() if key[:5] == "data/"}
    folder = settings.videos or store.parent / "videos"
    filmed = sorted((f"camera_{path.stem}" for path in (folder / "0").glob("*.mp4")), key=natural)
    cameras = [name for name, shape in shapes.items() if looks_like_frames(shape)]
    cameras += [
        name
        for name, shape in shapes.items()
        if name not in cameras and looks_like_stacks(shape, _is_bytes(described[f"data/{name}"]))
    ]
    cameras += [name for name in filmed if name not in shapes]
    numeric = [name for name, shape in shapes.items() if 0 < len(shape) < 4]
    robots = sorted({name.partition("_")[0] for name in numeric if name.startswith("robot")})
    umi = [f"{robot}_{part}" for robot in robots for part in _UMI_ACTION]
    is_umi = umi and set(umi) <= set(numeric) and not {"action", "actions"} & set(numeric)
    layout = choose_columns(
        cameras, numeric, settings, log, store, Layout(action=tuple(umi)) if is_umi else None
    )
    log.used.update(["videos"] if filmed else ())
    stored = [name for name in layout.camera if name in shapes]
    edges = _episode_edges(
        store, {name: shapes[name][0] for name in (*stored, *layout.numeric)}, log
    )
    columns = {name: _whole(store, f"data/{name}", log) for name in layout.numeric}
    arrays = {name: _checked(store, f"data/{name}", log) for name in stored}
    fps = settings.fps
    if fps is None and "timestamp" in numeric:
        with suppress(ZeroDivisionError, ValueError):
            fps = round(
                1 / float(np.median(np.diff(_whole(store, "data/timestamp", log).ravel()))), 3
            )

    def video(name: str, number: int, length: int) -> Track:
        """Step n is the first frame at or after its time, as in the makers' conversion."""
        path = folder / str(number) / f"{name.removeprefix('camera_')}.mp4"
        index = video_index(path)
        if fps is None:
            raise InputError("has videos, but no timestamps", "Give its rate with --fps.", store)
        if (length - 1) / fps > index.times[-1] + 1:
            raise unreadable(f"ends before its episode of {length} steps does", path)
        frames = index.times.searchsorted(np.arange(length) / fps - 1e-3)
        return sampled(VideoTrack(path, len(index.times)), frames[frames < len(index.times)])

    def episode(number: int) -> Recording:
        first, length = int(edges[number]), int(edges[number + 1] - edges[number])
        videos = {n: video(n, number, length) for n in layout.camera if n not in arrays}
        kept = min((track.length for track in videos.values()), default=length)
        log.drop("rows past the end of their video", length - kept)
        tracks = [
            sampled(videos[name], np.arange(kept))
            if name in videos
            else ArrayTrack(arrays[name], kept, first, arrays[name].costly)
            for name in layout.camera
        ]
        where = f"{store}, episode {number}"
        rows = {name: values[first : first + kept] for name, values in columns.items()}
        return replace(read_episode(layout, rows.__getitem__, tracks, where, log), fps=fps)

    numbers = {f"episode_{n:06d}": n for n in range(len(edges) - 1)}

    def clue(name: str) -> str | None:
        first, end = edges[numbers[name] :][:2].tolist()
        return signal_clue(layout, end - first, lambda key, rows: columns[key][first:end][rows])

    recordings = {name: partial(episode, number) for name, number in numbers.items()}
    return Collection(
        format="Diffusion Policy zarr",
        recordings=recordings,
        places=dict.fromkeys(recordings, ("", "")),
        clue=clue,
        layout=layout,
        action_names=layout.action_names({n: math.prod(shapes[n][1:]) for n in layout.action}),
    )
