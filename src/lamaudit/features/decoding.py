"""Decoding each frame once for all that is made of it: resized frames, and pixel features."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.prefetch import map_ahead
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import Dataset, Frames, Image
from lamaudit.features.cache import cache_folder
from lamaudit.features.clips import Clips
from lamaudit.features.encoders.pixels import PixelEncoder, shrink
from lamaudit.features.feeding import read_frames
from lamaudit.features.shards import Shard, recording_shards
from lamaudit.jobs.devices import available_cpus

Take = Callable[[int, tuple[Image, ...]], None]
"""Receives a frame's number, and its image from each camera."""


class Sink(Protocol):
    """Something that is made of frames, and stored recording by recording."""

    def lacking(self, recording: int) -> Indices:
        """The numbers of the frames that it needs; none if it has stored this recording."""

    def writing(self, recording: int) -> AbstractContextManager[Take]:
        """A block in which it is given those frames, in order."""


def decode_into(frames: Frames, recording: int, wanted: dict[Sink, Indices]) -> None:
    """Give each sink the frames of a recording that it wants."""
    if not (needed := {sink: set(some.tolist()) for sink, some in wanted.items() if len(some)}):
        return
    numbers = np.unique(np.concatenate(list(wanted.values()))).tolist()
    with ExitStack() as stack:
        takers = [(stack.enter_context(sink.writing(recording)), needed[sink]) for sink in needed]
        for number, views in zip(numbers, read_frames(frames, recording, numbers), strict=True):
            for take, own in takers:
                if number in own:
                    take(number, views)


def fill(frames: Frames, sinks: Sequence[Sink], recordings: Sequence[int]) -> None:
    """Make what the sinks lack of these recordings. One recording is decoded on each core."""

    def one(recording: int) -> None:
        decode_into(frames, recording, {sink: sink.lacking(recording) for sink in sinks})

    done = map_ahead(one, recordings, available_cpus())
    for _ in tracked("Decoding frames", done, len(recordings)):
        pass


class PixelFeatures:
    """A ``Sink`` that stores the shards of the ``pixels`` encoder, as an extraction would."""

    def __init__(self, dataset: Dataset, cache_dir: Path | None) -> None:
        self._dataset, self._clips = dataset, Clips.of(dataset, 1, 1)
        self._store = Store(cache_folder(cache_dir) / "features")
        self._missing: dict[int, list[Shard]] = {}

    def _numbers(self, shard: Shard) -> Indices:
        return self._clips.numbers(slice(shard.start, shard.stop))

    def lacking(self, recording: int) -> Indices:
        shards = recording_shards(self._dataset, self._clips, PixelEncoder.cached_as, recording)
        self._missing[recording] = missing = [s for s in shards if not self._store.has(s.key)]
        return np.concatenate([np.empty((0, 1), np.int64), *map(self._numbers, missing)]).ravel()

    @contextmanager
    def writing(self, recording: int) -> Iterator[Take]:
        rows: dict[int, Floats] = {}

        def take(number: int, views: tuple[Image, ...]) -> None:
            rows[number] = np.concatenate([shrink(view).ravel() for view in views])

        yield take
        for shard in self._missing.pop(recording):
            clips = self._numbers(shard)
            features = np.stack([rows[number] for number in clips.ravel().tolist()])
            self._store.write(shard.key, Entry({"clips": clips, "features": features}))
