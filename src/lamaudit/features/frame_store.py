"""Resized frames by state index, for models that take pixels."""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.memory import require_disk
from lamaudit.core.storage.files import atomic_path
from lamaudit.data.dataset import Dataset, Image
from lamaudit.data.media.frames import frames_key
from lamaudit.features.cache import cache_folder
from lamaudit.features.decoding import Take, decode_into, fill

_CHECKSUM_BYTES = 4


def _checksum(frame: memoryview | bytes, path: Path, place: int) -> bytes:
    """It covers the frame's file and place too, so that one that has strayed does not pass."""
    start = zlib.crc32(f"{path.name} {place}".encode())
    return zlib.crc32(frame, start).to_bytes(_CHECKSUM_BYTES, "little")


def _central_part(image: Image, height: int, width: int) -> Image:
    """The largest part around the centre whose sides are as ``height`` to ``width``."""
    rows, columns = image.shape[:2]
    kept_rows = max(1, min(rows, columns * height // width))
    kept_columns = max(1, min(columns, rows * width // height))
    top, left = (rows - kept_rows) // 2, (columns - kept_columns) // 2
    return image[top : top + kept_rows, left : left + kept_columns]


class FrameStore:
    """Each state's frame, decoded and resized once, kept on disk and read on demand.

    ``store[states]`` is a uint8 array (len(states), cameras, height, width, 3). Frames are resized
    with Pillow's bilinear filter; with ``crop``, after a central crop to the aspect of ``size``.
    A recording is decoded when it is first needed; call ``fill`` beforehand so that workers do not
    each decode it. The store holds no open file and no frame, so it can be pickled. Each frame has
    a checksum, and a recording with a damaged frame is decoded again.
    """

    def __init__(
        self,
        dataset: Dataset,
        size: tuple[int, int],
        cache_dir: Path | None = None,
        crop: bool = False,
    ) -> None:
        if dataset.frames is None:
            raise InputError(
                "holds features alone, and the model takes frames",
                "Give the recordings themselves, or use a model that takes features.",
                dataset.name,
            )
        self.shape = (len(dataset.frames.cameras), int(size[0]), int(size[1]), 3)
        self._slot_bytes = math.prod(self.shape) + _CHECKSUM_BYTES
        self._frames, self._crop = dataset.frames, crop
        self._recording, self._frame = dataset.state_recording, dataset.state_frame
        self._first = np.searchsorted(self._recording, np.arange(len(dataset.recordings) + 1))
        self._folder = cache_folder(cache_dir) / "frames"
        self._paths: dict[int, Path] = {}

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, states: Indices | Sequence[int]) -> Image:
        wanted = np.arange(0) if len(states) == 0 else np.asarray(states)
        if len(wanted) and not 0 <= wanted.min() <= wanted.max() < len(self):
            raise IndexError(f"states are numbered from 0 to {len(self) - 1}")
        batch = np.empty((len(wanted), *self.shape), np.uint8)
        recordings = self._recording[wanted]
        for recording in np.unique(recordings).tolist():
            rows = np.flatnonzero(recordings == recording).tolist()
            frames = [(int(wanted[row] - self._first[recording]), batch[row]) for row in rows]
            if not self._read(recording, frames):
                decode_into(self._frames, recording, {self: self._numbers(recording)})
                if not self._read(recording, frames):
                    remedy = "Check the disk, or choose another --cache-dir."
                    raise InputError("does not read back as written", remedy, self._path(recording))
        return batch

    def require_room(self, recordings: Sequence[int]) -> None:
        """Refuse to go on if the disk cannot hold those of these recordings that it lacks."""
        remedy = "Choose another --cache-dir, or fewer recordings with --max-recordings."
        work = "storing the resized frames"
        try:
            require_disk(sum(map(self._bytes, recordings)), self._folder, work, remedy)
        except InputError:  # Only now is it worth hashing them ahead, to see which are stored.
            missing = (one for one in recordings if not self._is_stored(one))
            require_disk(sum(map(self._bytes, missing)), self._folder, work, remedy)

    def fill(self, states: Indices | None = None) -> None:
        """Decode now the recordings of these states (default: all) that are not yet on disk."""
        owners = np.unique(self._recording if states is None else self._recording[states]).tolist()
        self.require_room(owners)
        fill(self._frames, [self], owners)

    def lacking(self, recording: int) -> Indices:
        """As for a ``Sink``."""
        return self._numbers(recording)[: 0 if self._is_stored(recording) else None]

    def _numbers(self, recording: int) -> Indices:
        return self._frame[self._first[recording] : self._first[recording + 1]].astype(np.int64)

    def _bytes(self, recording: int) -> int:
        return int(self._first[recording + 1] - self._first[recording]) * self._slot_bytes

    def _path(self, recording: int) -> Path:
        """A file of raw bytes: each state's frames, then their checksum."""
        if recording not in self._paths:
            shape = (*self.shape, "crop") if self._crop else self.shape
            numbers = self._numbers(recording)
            key = digest(frames_key(self._frames, recording, numbers), numbers, shape)
            self._paths[recording] = self._folder / f"{key}.rgb"
        return self._paths[recording]

    def _is_stored(self, recording: int) -> bool:
        path = self._path(recording)
        return path.is_file() and path.stat().st_size == self._bytes(recording)

    def _read(self, recording: int, frames: list[tuple[int, Image]]) -> bool:
        """Fill each array from its place in the file, and say whether all were intact."""
        if not self._is_stored(recording):
            return False
        with (path := self._path(recording)).open("rb") as stream:
            for place, frame in frames:
                stream.seek(place * self._slot_bytes)
                stream.readinto(frame.data)
                if stream.read(_CHECKSUM_BYTES) != _checksum(frame.data, path, place):
                    return False
        return True

    @contextmanager
    def writing(self, recording: int) -> Iterator[Take]:
        """As for a ``Sink``."""
        path, places = self._path(recording), defaultdict(list)
        for place, number in enumerate(self._numbers(recording).tolist()):
            places[number].append(place)

        def take(number: int, views: tuple[Image, ...]) -> None:
            resized = b"".join(map(self._resize, views))
            for place in places[number]:
                stream.seek(place * self._slot_bytes)
                stream.write(resized + _checksum(resized, path, place))

        with atomic_path(path) as temporary, temporary.open("wb") as stream:
            yield take

    def _resize(self, image: Image) -> bytes:
        if self._crop:
            image = _central_part(image, *self.shape[1:3])
        size = (self.shape[2], self.shape[1])
        return PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BILINEAR).tobytes()
