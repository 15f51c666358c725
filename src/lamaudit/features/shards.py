"""The cache's unit: the features of up to 128 consecutive states of one recording."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import atomic_path
from lamaudit.core.storage.npy_file import write_npy
from lamaudit.core.storage.store import MissingEntry, Store
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import Dataset
from lamaudit.data.media.frames import frames_key
from lamaudit.features.clips import Clips

STATES_IN_A_SHARD = 128
MAPPED_ABOVE_BYTES = 128 << 20


@dataclass(frozen=True)
class Shard:
    """Its entry holds ``clips`` (n, T) and ``features`` (n, D).

    The key is ``ENCODER/RECORDING/FIRST-LAST-CLIPS``: hashes of the encoder, of the recording's
    content and of the clips, and the range of the states' frames.
    """

    key: str
    recording: int
    name: str
    start: int
    stop: int


def recording_shards(dataset: Dataset, clips: Clips, identity: str, recording: int) -> list[Shard]:
    """The shards that cover a recording's states, in order."""
    assert dataset.frames is not None
    first, end = np.searchsorted(dataset.state_recording, [recording, recording + 1]).tolist()
    content = frames_key(dataset.frames, recording, clips.numbers(slice(first, end)))
    folder, shards = f"{digest(identity)}/{digest(content)}", []
    for start in range(first, end, STATES_IN_A_SHARD):
        stop = min(start + STATES_IN_A_SHARD, end)
        numbers = clips.numbers(slice(start, stop))
        key = f"{folder}/{numbers[:, -1].min()}-{numbers[:, -1].max()}-{digest(numbers)}"
        shards.append(Shard(key, recording, dataset.recordings[recording], start, stop))
    return shards


def plan_shards(dataset: Dataset, clips: Clips, identity: str) -> list[Shard]:
    """The shards that cover every state, in order. They do not depend on what is cached."""
    recordings = np.unique(dataset.state_recording).tolist()
    each = tracked(f"Hashing {dataset.name}", recordings, len(recordings))
    return [shard for one in each for shard in recording_shards(dataset, clips, identity, one)]


def _frame_range(key: str) -> tuple[int, int]:
    first, last, _ = key.rpartition("/")[2].split("-")
    return int(first), int(last)


def already_encoded(
    store: Store, shard: Shard, wanted: set[tuple[int, ...]], identity: str
) -> dict[tuple[int, ...], Floats]:
    """The wanted clips that any shard of this recording holds under an encoder's ``identity``."""
    first, last = _frame_range(shard.key)
    folder = f"{digest(identity)}/{shard.key.split('/')[1]}"
    found = {}
    for path in sorted((store.root / folder).glob("[0-9]*-*-*")):
        key = f"{folder}/{path.stem}"
        with suppress(MissingEntry, ValueError):
            other_first, other_last = _frame_range(key)
            if other_first <= last and first <= other_last:
                arrays = store.read(key).arrays
                rows = zip(map(tuple, arrays["clips"].tolist()), arrays["features"], strict=True)
                found.update({clip: row for clip, row in rows if clip in wanted})
    return found


def require_one_width(widths: set[int], encoder: str) -> None:
    """Refuse features whose length follows the size of the frames."""
    if len(widths) > 1:
        raise InputError(
            f"gave features of different lengths ({min(widths)} and {max(widths)})",
            "Make it resize or pool, so that frames of any size give one length.",
            encoder,
        )


def _blocks(store: Store, shards: Sequence[Shard], width: int, encoder: str) -> Iterator[Floats]:
    for shard in shards:
        block = store.read(shard.key).arrays["features"]
        require_one_width({width, block.shape[1]}, encoder)
        yield block


def _mapped(path: Path) -> Floats:
    table: Floats = np.load(path, mmap_mode="r")
    return table


def assemble(store: Store, shards: Sequence[Shard], encoder: str) -> Floats:
    """The shards' features, one after another; a large table is a read-only map of a file."""
    width = store.read(shards[0].key).arrays["features"].shape[1]
    shape = (sum(shard.stop - shard.start for shard in shards), width)
    if 4 * shape[0] * width <= MAPPED_ABOVE_BYTES:
        return np.concatenate(list(_blocks(store, shards, width, encoder)))
    path = store.root / "tables" / f"{digest([shard.key for shard in shards])}.npy"
    with suppress(OSError, ValueError, EOFError):
        if (table := _mapped(path)).shape == shape:
            return table
    with atomic_path(path) as partial, partial.open("wb") as stream:
        write_npy(stream, shape, "<f4", _blocks(store, shards, width, encoder))
    return _mapped(path)
