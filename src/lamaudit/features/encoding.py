"""A worker's part: decode the frames that a shard needs, and encode its clips as they complete."""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.store import Entry, Store
from lamaudit.data.dataset import Frames, Image
from lamaudit.features.clips import Clips
from lamaudit.features.encoders.protocol import Encoder, Loaded
from lamaudit.features.precision import same_features
from lamaudit.features.shards import Shard, already_encoded

Clip = tuple[int, ...]
_BAD_INPUT = "\nbad input: "


def file_stamps(encoder: Encoder) -> str:
    """A hash that changes when one of the encoder's files is written."""
    found = [file.stat() for file in encoder.files if file.exists()]
    return digest([(status.st_size, status.st_mtime_ns) for status in found])


@lru_cache(maxsize=1)
def loaded(encoder: Encoder, stamps: str, device: str) -> Loaded:
    """The encoder, loaded once for all the jobs of a worker."""
    # A job may wait for hours, and must not store new weights' features under the old key.
    if file_stamps(encoder) != stamps:
        raise InputError("changed after extraction began", "Repeat the command.", encoder.label)
    return encoder.load(device)


def failure(reason: str) -> LamauditError:
    """The error behind a job's reason for failing, which is all that comes back from a worker."""
    _, marked, parts = reason.rpartition(_BAD_INPUT)
    return InputError(*json.loads(parts)) if marked else LamauditError(f"extraction: {reason}")


def _read(frames: Frames, shard: Shard, numbers: list[int]) -> Iterator[tuple[Image, ...]]:
    try:
        yield from frames.read(shard.recording, numbers)
    except InputError as error:
        hint = " Or leave the recording out, with --skip-unreadable."
        remedy = error.remedy + ("" if "--skip-unreadable" in error.remedy else hint)
        raise InputError(error.cause, remedy, error.where or shard.name) from error


def _prepared(
    frames: Frames, shard: Shard, clips: Sequence[Clip], model: Loaded
) -> Iterator[tuple[Clip, Array]]:
    """Each camera's view of each clip. A frame is kept only while some clip still needs it."""
    waiting = deque(sorted(clips, key=lambda clip: clip[-1]))
    uses = Counter(number for clip in clips for number in clip)
    numbers = sorted(uses)
    held: dict[int, list[Array]] = {}
    for number, views in zip(numbers, _read(frames, shard, numbers), strict=True):
        held[number] = [model.prepare(view) for view in views]
        while waiting and waiting[0][-1] == number:
            clip = waiting.popleft()
            for camera in range(len(views)):
                yield clip, np.stack([held[member][camera] for member in clip])
            for member in clip:
                uses[member] -= 1
                if not uses[member]:
                    del held[member]


def _batches(items: Iterator[tuple[Clip, Array]], size: int) -> Iterator[list[tuple[Clip, Array]]]:
    batch: list[tuple[Clip, Array]] = []
    for item in items:
        if batch and (len(batch) == size or item[1].shape != batch[0][1].shape):
            yield batch
            batch = []
        batch.append(item)
    yield batch


@dataclass(frozen=True, eq=False)
class Extraction:
    """The work of one job."""

    frames: Frames
    clips: Clips
    encoder: Encoder
    stamps: str
    shards: dict[str, Shard]

    def __call__(
        self, store: Store, keys: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry]]:
        for key in keys:
            try:
                yield key, self._entry(store, self.shards[key], device)
            except InputError as error:
                parts = json.dumps([error.cause, error.remedy, error.where])
                raise LamauditError(f"{error}{_BAD_INPUT}{parts}") from error

    def _entry(self, store: Store, shard: Shard, device: str) -> Entry:
        numbers = self.clips.numbers(slice(shard.start, shard.stop))
        clips = [tuple(clip) for clip in numbers.tolist()]
        name, former = self.encoder.cached_as
        known = already_encoded(store, shard, set(clips), name)
        if former and (old := already_encoded(store, shard, set(clips) - known.keys(), former)):
            sample = sorted({min(old), max(old)})
            again = self._encode(shard, sample, loaded(self.encoder, self.stamps, device))
            tables = (np.stack([rows[clip] for clip in sample]) for rows in (again, old))
            known.update(old if same_features(*tables) else {})
        if missing := sorted(set(clips) - known.keys()):
            known.update(self._encode(shard, missing, loaded(self.encoder, self.stamps, device)))
        require_one_width({len(row) for row in known.values()}, self.encoder.label)
        return Entry({"clips": numbers, "features": np.stack([known[clip] for clip in clips])})

    def _encode(self, shard: Shard, clips: list[Clip], model: Loaded) -> dict[Clip, Floats]:
        views: dict[Clip, list[Floats]] = {clip: [] for clip in clips}
        for batch in _batches(_prepared(self.frames, shard, clips, model), model.batch):
            rows = model.encode(np.stack([pixels for _, pixels in batch]))
            for (clip, _), row in zip(batch, rows, strict=True):
                if not row.size or not np.isfinite(row).all():
                    raise InputError(
                        f"{self.encoder.label} gave {'NaN or infinity' if row.size else 'nothing'}",
                        "Check the encoder and its weights.",
                        f"recording {shard.name}, frame {clip[-1]}",
                    )
                views[clip].append(row)
        return {clip: np.concatenate(rows, dtype=np.float32) for clip, rows in views.items()}


def require_one_width(widths: set[int], encoder: str) -> None:
    """Refuse features whose length follows the size of the frames."""
    if len(widths) > 1:
        raise InputError(
            f"gave features of different lengths ({min(widths)} and {max(widths)})",
            "Make it resize or pool, so that frames of any size give one length.",
            encoder,
        )
