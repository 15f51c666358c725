"""From shards to batches: decoding and resizing on the spare cores, while the encoder works."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.prefetch import interleaved
from lamaudit.data.dataset import Frames, Image
from lamaudit.data.recording import Unreadable
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.shards import Shard

Clip = tuple[int, ...]

# Batches' worth of prepared clips that may wait, so that opening a video does not stall a device.
_BATCHES_AHEAD = 4


class View(NamedTuple):
    """One camera's view of one clip of a shard."""

    shard: Shard
    clip: Clip
    camera: int


def read_frames(
    frames: Frames, recording: int, numbers: list[int], name: str | None = None
) -> Iterator[tuple[Image, ...]]:
    """``frames.read``, whose errors say how to leave the recording out."""
    try:
        yield from frames.read(recording, numbers)
    except InputError as error:
        hint = " Or leave the recording out, with --skip-unreadable."
        would_help = isinstance(error, Unreadable) and "--skip-unreadable" not in error.remedy
        remedy = error.remedy + hint * would_help
        raise InputError(error.cause, remedy, error.where or name) from error


def _prepared(
    frames: Frames, shard: Shard, clips: Sequence[Clip], model: Loaded
) -> Iterator[tuple[View, Array]]:
    """Each camera's view of each clip. A frame is kept only while some clip still needs it."""
    waiting = deque(sorted(clips, key=lambda clip: clip[-1]))
    uses = Counter(number for clip in clips for number in clip)
    numbers = sorted(uses)
    held: dict[int, list[Array]] = {}
    decoded = read_frames(frames, shard.recording, numbers, shard.name)
    for number, views in zip(numbers, decoded, strict=True):
        held[number] = [model.prepare(view) for view in views]
        while waiting and waiting[0][-1] == number:
            clip = waiting.popleft()
            for camera in range(len(views)):
                yield View(shard, clip, camera), np.stack([held[one][camera] for one in clip])
            for member in clip:
                uses[member] -= 1
                if not uses[member]:
                    del held[member]


def _batches(
    views: Iterable[tuple[View, Array]], model: Loaded
) -> Iterator[tuple[list[View], Any]]:
    """Views of one shape, a batch at a time, each already on its way to the device."""
    waiting: dict[tuple[int, ...], list[tuple[View, Array]]] = {}

    def staged(shape: tuple[int, ...]) -> tuple[list[View], Any]:
        batch = waiting.pop(shape)
        return [view for view, _ in batch], model.stage(np.stack([pixels for _, pixels in batch]))

    for view, pixels in views:
        waiting.setdefault(pixels.shape, []).append((view, pixels))
        if len(waiting[pixels.shape]) == model.batch:
            yield staged(pixels.shape)
        elif sum(map(len, waiting.values())) > _BATCHES_AHEAD * model.batch:
            yield staged(next(iter(waiting)))
    yield from map(staged, list(waiting))


def _lanes(wanted: Mapping[Shard, Sequence[Clip]], count: int) -> list[list[Shard]]:
    """The shards, dealt out so that each lane has about as many clips."""
    lanes: list[list[Shard]] = [[] for _ in range(count)]
    loads = [0] * count
    for shard, clips in wanted.items():
        lanes[lightest := loads.index(min(loads))].append(shard)
        loads[lightest] += len(clips)
    return [lane for lane in lanes if lane]


def feed(
    frames: Frames, wanted: Mapping[Shard, Sequence[Clip]], model: Loaded, threads: int
) -> Generator[tuple[list[View], Any], None, None]:
    """Batches for ``model.encode`` that cover the wanted clips. They span shards and recordings.

    Args:
        threads: How many shards are decoded at once. With 0, the caller's own thread decodes.

    Raises:
        InputError: A recording cannot be read. The shards that were under way are finished first.
    """
    errors: list[InputError] = []

    def lane(shards: list[Shard]) -> Iterator[tuple[View, Array]]:
        for shard in shards:
            try:
                yield from _prepared(frames, shard, wanted[shard], model)
            except InputError as error:
                errors.append(error)
            if errors:
                return

    def in_parallel() -> Iterator[tuple[list[View], Any]]:
        lanes = _lanes(wanted, threads)
        depth = max(2, _BATCHES_AHEAD * model.batch // max(1, len(lanes)))
        with closing(interleaved(list(map(lane, lanes)), depth)) as views:
            yield from _batches(views, model)

    yield from interleaved([in_parallel()], 1) if threads else _batches(lane(list(wanted)), model)
    if errors:
        raise errors[0]
