"""Arrays that may be larger than memory."""

from __future__ import annotations

import math
import shutil
import tempfile
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.file_rows import Rows

MAPPED_BYTES = 1 << 28
"""Arrays past this size are memory-mapped."""

_BLOCK_BYTES = 1 << 24


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array to fill: in memory or, if large, mapped to a temporary file that goes with it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MAPPED_BYTES:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    # A mapped file on a full disk would kill the process at the first write.
    if shutil.disk_usage(folder).free < size:
        remedy = "Set TMPDIR to a folder on a larger disk."
        raise InputError(f"has no room for {size / 1e9:.1f} GB of features", remedy, folder)
    with tempfile.TemporaryFile() as backing:
        return np.memmap(backing, dtype, "w+", shape=shape)


def row_blocks(rows: int, like: Rows) -> Iterator[slice]:
    """Slices that cover ``rows`` rows of the size of ``like``'s, a few megabytes at a time."""
    step = max(1, _BLOCK_BYTES // max(1, like[:1].nbytes))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def check_finite(values: Array, what: str, where: object, error: type[InputError]) -> None:
    """Refuse NaN and infinity, naming the first row that has one."""
    for block in row_blocks(len(values), values):
        finite = np.isfinite(values[block])
        if not finite.all():
            row = block.start + int(np.argwhere(~finite)[0, 0])
            remedy = "Mend or remove the rows that are not finite."
            raise error(f"{what} holds NaN or infinity, first in row {row} (from 0)", remedy, where)
