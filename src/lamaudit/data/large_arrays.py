"""Arrays that may be larger than memory."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.memory import require_disk
from lamaudit.core.storage.file_rows import row_blocks
from lamaudit.core.storage.files import writing
from lamaudit.data.scratch import Scratch

MAPPED_BYTES = 1 << 28
"""Arrays past this size are memory-mapped."""
_LARGER_DISK = "Set TMPDIR to a folder on a larger disk."


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array to fill: in memory or, if large, mapped to a temporary file that goes with it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= MAPPED_BYTES:
        return np.empty(shape, dtype)
    # A mapped file on a full disk would kill the process at the first write.
    require_disk(size, Path(tempfile.gettempdir()), "holding the features", _LARGER_DISK)
    with tempfile.TemporaryFile() as backing:
        return np.memmap(backing, dtype, "w+", shape=shape)


class _Unpacked(np.memmap[Any, Any]):
    """A mapped temporary file, which lasts as long as the array."""

    scratch: Scratch


def gathered(
    shape: tuple[int, ...], dtype: DTypeLike, parts: Iterable[Array], on_disk: bool
) -> Array:
    """An array from its successive parts. ``on_disk``, it takes no memory until it is read."""
    if not on_disk:
        array, start = allocate(shape, dtype), 0
        for part in parts:
            array.reshape(-1)[start : start + part.size] = part.ravel()
            start += part.size
        return array
    scratch, size = Scratch(), math.prod(shape) * np.dtype(dtype).itemsize
    require_disk(size, scratch.path, "unpacking the features", _LARGER_DISK)
    with writing(path := scratch.path / "array"), path.open("wb") as stream:
        stream.writelines(np.ascontiguousarray(part, dtype).data for part in parts)
    mapped = _Unpacked(path, np.dtype(dtype), "r", shape=shape)
    mapped.scratch = scratch
    return mapped


def check_finite(values: Array, what: str, where: object, error: type[InputError]) -> None:
    """Refuse NaN and infinity, naming the first row that has one."""
    for block in row_blocks(len(values), values):
        finite = np.isfinite(values[block])
        if not finite.all():
            row = block.start + int(np.argwhere(~finite)[0, 0])
            remedy = "Mend or remove the rows that are not finite."
            raise error(f"{what} holds NaN or infinity, first in row {row} (from 0)", remedy, where)
