"""From shards to one table of features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.files import atomic_path
from lamaudit.core.hashing import digest
from lamaudit.core.npy_file import write_npy
from lamaudit.core.store import Store
from lamaudit.features.encoding import require_one_width
from lamaudit.features.shards import Shard

MAPPED_ABOVE_BYTES = 128 << 20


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
