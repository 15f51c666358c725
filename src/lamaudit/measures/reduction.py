"""The fixed linear reduction through which probes read a code that is too wide for them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.core.storage.file_rows import Rows, row_blocks

WIDEST = 8192
"""A row of more numbers than this is kept on disk, and is reduced to this many for the probes."""


def is_wide(shape: Sequence[int]) -> bool:
    """Whether the rows of an array of this shape hold more than ``WIDEST`` numbers."""
    return math.prod(shape[1:]) > WIDEST


def reduced(rows: Rows) -> Floats:
    """The rows as they are, or for wide ones their count sketch, shaped (rows, ``WIDEST``)."""
    return count_sketch(rows, WIDEST) if is_wide(rows.shape) else np.asarray(rows)


def count_sketch(rows: Rows, size: int) -> Floats:
    """(rows, size): each coordinate gets a random sign, and is added to one of ``size`` sums.

    The draw depends on the width alone. It is linear, and keeps inner products in expectation: the
    relative error of a squared distance has a standard deviation of sqrt(2 / size) at most.
    """
    width = math.prod(rows.shape[1:])
    rng = random_stream("count sketch", width)
    sums, signs = rng.permutation(width) % size, rng.choice([-1.0, 1.0], width)
    sketch = np.empty((len(rows), size), np.float32)
    for block in row_blocks(len(rows), rows):
        sketch[block] = [np.bincount(sums, row.ravel() * signs, size) for row in rows[block]]
    return sketch
