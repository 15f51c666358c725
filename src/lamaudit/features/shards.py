"""The cache's unit: the features of up to 128 consecutive states of one recording."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import digest
from lamaudit.core.store import MissingEntry, Store
from lamaudit.data.dataset import Dataset
from lamaudit.features.clips import Clips

STATES_IN_A_SHARD = 128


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


def plan_shards(dataset: Dataset, clips: Clips, identity: str) -> list[Shard]:
    """The shards that cover every state, in order. They do not depend on what is cached."""
    assert dataset.frames is not None
    first = np.searchsorted(dataset.state_recording, np.arange(len(dataset.recordings) + 1))
    shards = []
    for recording in np.flatnonzero(np.diff(first)).tolist():
        folder = f"{digest(identity)}/{digest(dataset.frames.fingerprint(recording))}"
        end = int(first[recording + 1])
        for start in range(first[recording], end, STATES_IN_A_SHARD):
            stop = min(start + STATES_IN_A_SHARD, end)
            numbers = clips.numbers(slice(start, stop))
            key = f"{folder}/{numbers[:, -1].min()}-{numbers[:, -1].max()}-{digest(numbers)}"
            shards.append(Shard(key, recording, dataset.recordings[recording], start, stop))
    return shards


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
