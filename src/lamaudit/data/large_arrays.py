"""Arrays that may be larger than memory."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.memory import require_disk
from lamaudit.core.storage.file_rows import row_blocks

MAPPED_BYTES = 1 << 28
"""Arrays past this size are memory-mapped."""


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array to fill: in memory or, if large, mapped to a temporary file that goes with it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MAPPED_BYTES:
        return np.empty(shape, dtype)
    remedy = "Set TMPDIR to a folder on a larger disk."
    # A mapped file on a full disk would kill the process at the first write.
    require_disk(size, Path(tempfile.gettempdir()), "holding the features", remedy)
    with tempfile.TemporaryFile() as backing:
        return np.memmap(backing, dtype, "w+", shape=shape)


def check_finite(values: Array, what: str, where: object, error: type[InputError]) -> None:
    """Refuse NaN and infinity, naming the first row that has one."""
    for block in row_blocks(len(values), values):
        finite = np.isfinite(values[block])
        if not finite.all():
            row = block.start + int(np.argwhere(~finite)[0, 0])
            remedy = "Mend or remove the rows that are not finite."
            raise error(f"{what} holds NaN or infinity, first in row {row} (from 0)", remedy, where)
