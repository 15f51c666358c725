"""Finding the equal rows of a features file, which are one state."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.data.large_arrays import row_blocks


def _row_hashes(values: Floats, row: Indices, dtype: np.dtype[Any]) -> Array:
    hashes = np.empty(len(row), "S16")
    for block in row_blocks(len(row), values):
        bits = np.ascontiguousarray(values[row[block]], dtype).view(f"u{dtype.itemsize}")
        # Minus zero equals zero.
        bits[bits == np.iinfo(bits.dtype).max // 2 + 1] = 0
        hashes[block] = [hashlib.sha256(line).digest()[:16] for line in bits]
    return hashes


def number_states(pre: Floats, post: Floats, row: Indices, recording: Indices) -> Indices:
    """(N, 2) state numbers in order of appearance; equal rows of a recording share one."""
    dtype = np.result_type(pre, post).newbyteorder("=")
    keys = np.empty((len(row), 2), [("recording", ">i8"), ("hash", "S16")])
    keys["recording"] = recording[:, None]
    keys["hash"] = np.stack([_row_hashes(side, row, dtype) for side in (pre, post)], 1)
    _, first, inverse = np.unique(keys.ravel().view("S24"), True, True)
    numbers: Indices = np.argsort(np.argsort(first))[inverse].reshape(-1, 2)
    return numbers
