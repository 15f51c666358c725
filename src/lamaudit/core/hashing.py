"""Content hashes: the identity of cells and cache entries, and the seeds of random streams."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

import numpy as np

from lamaudit.core.storage.file_rows import FileRows, Rows, row_blocks


def _array_digest(array: Rows) -> str:
    state = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    rows = array if array.ndim else np.atleast_1d(array)
    # Block by block, so that a memory-mapped array is never copied whole.
    for block in row_blocks(len(rows), rows):
        state.update(rows[block].tobytes())
    return state.hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return value.tolist()
    if isinstance(value, np.ndarray | FileRows):
        return _array_digest(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    raise TypeError(f"cannot hash a {type(value).__name__}")


def digest(*parts: object) -> str:
    """A stable 24-digit hash of JSON values, bytes and arrays."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """A hash of a file's bytes."""
    state = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            state.update(block)
    return state.hexdigest()[:24]


def random_stream(*name: object) -> np.random.Generator:
    """A generator that depends on its name alone, such as ``("batches", seed)``."""
    return np.random.default_rng(int(digest(*name), 16))
