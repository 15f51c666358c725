"""Any Python iterable of episodes. It is gone through once, and frames wait on disk."""

from __future__ import annotations

import hashlib
import math
import numbers
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import writing
from lamaudit.data.layout.columns import choose_columns, read_episode
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.footage import open_footage
from lamaudit.data.media.array_tracks import ArrayTrack
from lamaudit.data.media.images import to_pixels, white_level
from lamaudit.data.names import subset
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection, Recording, Track, Unreadable
from lamaudit.data.scratch import Scratch
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import parse_split

_IN_ORDER = ("id", "frames", "actions", "fps")
_FIELDS = (*_IN_ORDER, "state", "split", "group")
_SHAPE = "An episode is (id, frames, actions, fps), or a dict or object with those names."


@dataclass(frozen=True)
class _Spooled:
    scratch: Scratch
    path: Path
    shape: tuple[int, ...]
    content: str

    def __str__(self) -> str:
        return "the episode"

    @contextmanager
    def opened(self) -> Iterator[Any]:
        if not self.path.exists():
            remedy = "Set TMPDIR to a folder that every worker sees, or extract features first."
            raise InputError("the episodes' frames are not on this machine", remedy, self.path)
        yield np.memmap(self.path, np.uint8, "r", shape=self.shape)

    def file_states(self, rows: Sequence[int]) -> object:
        return self.content

    def fingerprint(self) -> str:
        return self.content


def _array(values: Any, where: str) -> Array:
    values = values.detach().cpu() if hasattr(values, "detach") else values
    try:
        array = np.array(values.convert("RGB") if hasattr(values, "getbands") else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"holds no array of numbers ({error})", _SHAPE, where) from error
    if array.dtype.kind not in "fiub" or not array.ndim:
        raise InputError(f"holds {type(values).__name__} in place of an array", _SHAPE, where)
    return array


def _spool(frames: Any, scratch: Scratch, path: Path, where: str) -> Track:
    if not isinstance(frames, Iterable):
        raise InputError(f"its frames are {type(frames).__name__}", _SHAPE, where)
    state, shapes, count = hashlib.sha256(), set(), 0
    white = white_level(frames) if isinstance(frames, np.ndarray) else 1.0
    with writing(path), path.open("wb") as stream:
        for frame in frames:
            array = _array(frame, where)
            white = max(white, white_level(array))
            image = to_pixels(array, where, white)
            shapes.add(image.shape)
            state.update(image.data)
            stream.write(image.data)
            count += 1
    if len(shapes) != 1:
        cause = f"its frames change size: {sorted(shapes)}" if shapes else "has no frames"
        raise InputError(cause, "Give an episode frames of one size.", where)
    shape = (count, *shapes.pop())
    return ArrayTrack(_Spooled(scratch, path, shape, f"{state.hexdigest()[:24]}{shape}"), count)


def _fields(episode: Any, number: int) -> dict[str, Any]:
    if isinstance(episode, Mapping):
        given = {name: episode.get(name) for name in _FIELDS}
    elif hasattr(episode, "frames"):
        given = {name: getattr(episode, name, None) for name in _FIELDS}
    elif isinstance(episode, tuple | list) and len(episode) <= len(_IN_ORDER):
        given = dict(zip(_IN_ORDER, episode, strict=False))
    else:
        given = {}
    fields = {name: value for name, value in given.items() if value is not None}
    if "frames" not in fields:
        raise InputError("has no frames", _SHAPE, f"episode {number}")
    fps = fields.get("fps", 1)
    if not isinstance(fps, numbers.Real) or not 0 < float(fps) < math.inf:
        raise InputError(
            f"has the frame rate {fps!r}", "Give a positive number.", f"episode {number}"
        )
    frames = fields.pop("frames")
    if getattr(frames, "ndim", None) == 2:
        fields["features"], frames = frames, {}
    fields["cameras"] = dict(frames) if isinstance(frames, Mapping) else {"frames": frames}
    return {"id": f"episode_{number:06d}", **fields}


def _layout(fields: dict[str, Any], settings: DataSettings, log: ReadLog) -> Layout:
    if "features" in fields and not settings.observation:
        settings = settings.model_copy(update={"observation": ("features",)})
    numeric = [name for name in ("features", "actions", "state") if name in fields]
    return choose_columns(list(fields["cameras"]), numeric, settings, log, "the episodes")


def _recording(
    fields: dict[str, Any], layout: Layout, scratch: Scratch, folder: Path, log: ReadLog
) -> Recording:
    where = f"episode {fields['id']}"
    absent = [name for name in layout.camera if name not in fields["cameras"]]
    if absent := absent + [name for name in layout.numeric if name not in fields]:
        raise InputError(
            f"has no {absent[0]!r}, unlike the first", "Give all the same parts.", where
        )
    if "actions" in fields and not layout.action:
        log.count("episodes_with_unused_actions")
    folder.mkdir()
    tracks: list[Track] = []
    filmed = Recording()
    for place, camera in enumerate(layout.camera):
        frames = fields["cameras"][camera]
        if isinstance(frames, str | os.PathLike):
            filmed = open_footage(Path(frames))
            tracks += filmed.tracks
        else:
            tracks += (_spool(frames, scratch, folder / str(place), where),)
    return replace(
        read_episode(layout, lambda name: _array(fields[name], where), tracks, where, log),
        fps=float(fields["fps"]) if "fps" in fields else filmed.fps,
        numbers=filmed.numbers,
        times=None if "fps" in fields else filmed.times,
        split=parse_split(str(fields.get("split", "")), where),
        group=str(fields.get("group", "")),
    )


def _clue(recording: Recording) -> str:
    """A hash in which copies agree, of all that is at hand without reading a video."""
    frames = [
        one.fingerprint() if isinstance(one, ArrayTrack) else one.length for one in recording.tracks
    ]
    return digest(frames, recording.features, recording.actions)


def _raise(error: Exception) -> Recording:
    raise error


def read(episodes: Iterable[Any], settings: DataSettings, log: ReadLog) -> Collection:
    scratch, places = Scratch(), {}
    clues: dict[str, str] = {}
    recordings: dict[str, Callable[[], Recording]] = {}
    folders: dict[str, Path] = {}
    layout = None
    for number, episode in enumerate(episodes):
        fields = _fields(episode, number)
        name = str(fields["id"])
        if name in recordings:
            raise InputError(
                f"two episodes have the id {name!r}", "Give each its own.", "the episodes"
            )
        layout = layout or _layout(fields, settings, log)
        recordings[name], folders[name] = Recording, scratch.path / str(number)
        places[name] = "", ""
        # The seeded subset is known only at the end, but one that falls out never comes back in.
        if settings.max_recordings and len(folders) > settings.max_recordings:
            kept = subset(folders, settings.max_recordings, settings.split_seed)
            shutil.rmtree(folders.pop((folders.keys() - kept).pop()), ignore_errors=True)
        if name in folders:
            try:
                found = _recording(fields, layout, scratch, folders[name], log)
                recordings[name], clues[name] = partial(replace, found), _clue(found)
                places[name] = found.split, found.group
            except Unreadable as error:
                if not settings.skip_unreadable:
                    raise
                recordings[name] = partial(_raise, error)
    if layout is None:
        raise InputError("there are no episodes", "A generator can be gone through only once.")
    return Collection("episodes", recordings, layout, official=False, places=places, clue=clues.get)
