"""The safetensors layout, written block by block and read in place.

The safetensors package copies each array on the way in and out, which a table of a million
feature vectors cannot afford. It reads these files.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.storage.file_rows import row_blocks

_TYPES = {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
} | {"BOOL": np.dtype(bool)}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}
BFLOAT16 = np.dtype([("bits", "<u2")])
"""Stands for bfloat16, which numpy lacks: the upper half of a float32."""
_TYPES["BF16"] = BFLOAT16


@dataclass(frozen=True)
class Slot:
    """Where one array lies in a file."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int

    def read(self, stream: BinaryIO, mapped: bool) -> Array:
        """The array, in memory or as a read-only map of the file."""
        count = math.prod(self.shape)
        if mapped and count:
            flat: Array = np.memmap(stream, self.dtype, "r", self.offset, count)
        else:
            stream.seek(self.offset)
            flat = np.fromfile(stream, self.dtype, count)
        return flat.reshape(self.shape)


def write_tensors(stream: BinaryIO, arrays: Mapping[str, Array], notes: Mapping[str, str]) -> None:
    """Write arrays of numbers, and ``notes`` as the file's metadata."""
    # Widest first, so that every array is aligned.
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))
    header: dict[str, Any] = {"__metadata__": dict(notes), **dict.fromkeys(arrays)}
    end = 0
    for name in names:
        array = arrays[name]
        if array.dtype not in _NAMES:
            raise TypeError(f"array {name!r} has type {array.dtype}; only numbers can be stored")
        span = [end, end := end + array.nbytes]
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-(len(text) + 8) % 64)
    stream.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        rows = np.atleast_1d(arrays[name])
        for block in row_blocks(len(rows), rows):
            stream.write(rows[block].tobytes())


def read_layout(stream: BinaryIO) -> tuple[dict[str, Slot], dict[str, str]]:
    """The slots and notes of a file. Raises ValueError unless they fit its size exactly."""
    size = stream.seek(0, 2)
    stream.seek(0)
    start = 8 + int.from_bytes(stream.read(8), "little")
    if start > size:
        raise ValueError("the header is cut short")
    try:
        header = json.loads(stream.read(start - 8))
        notes = dict(header.pop("__metadata__", None) or {})
        slots, end = {}, start
        for name, item in header.items():
            first, last = item["data_offsets"]
            if item["dtype"] not in _TYPES:
                raise ValueError(f"{name!r} has the type {item['dtype']}; save it as float32")
            slot = slots[name] = Slot(_TYPES[item["dtype"]], tuple(item["shape"]), start + first)
            if last - first != math.prod(slot.shape) * slot.dtype.itemsize or first < 0:
                raise ValueError("an array does not fit its slot")
            end = max(end, start + last)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("the header is malformed") from error
    if end != size:
        raise ValueError(f"it holds {size} bytes instead of {end}")
    return slots, notes
