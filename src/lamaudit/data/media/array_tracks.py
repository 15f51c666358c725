"""Frames stored as one array, time first: in zarr, HDF5 or .npy files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Image
from lamaudit.data.limits import check_limit
from lamaudit.data.media.images import decode_image, to_pixels, white_level

_BLOCK_BYTES = 1 << 26
COSTLY_BYTES = 1 << 23


class StoredArray(Protocol):
    """The address of an array; its text names it in messages."""

    def opened(self) -> AbstractContextManager[Any]:
        """The array, which can be sliced along its first axis."""

    def fingerprint(self) -> str:
        """A hash of its content."""

    def file_states(self, rows: Sequence[int]) -> object:
        """As for a ``FileTrack``."""


@dataclass(frozen=True)
class ArrayTrack:
    """``length`` rows of an array from row ``first`` on; a row is pixels or an encoded image.

    It is ``costly`` if over ``COSTLY_BYTES`` must be unpacked to see a single frame.
    """

    array: StoredArray
    length: int
    first: int = 0
    costly: bool = False

    def fingerprint(self) -> str:
        return digest(self.array.fingerprint(), self.first, self.length)

    def file_states(self, numbers: Sequence[int]) -> object:
        states = self.array.file_states([self.first + number for number in numbers])
        return states and [states, str(self.array), self.first, self.length]

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        rows = self._rows(numbers, lambda content, _: np.frombuffer(content, np.uint8))
        return digest([digest(row) for row in rows])

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        return self._rows(numbers, decode_image)

    def _rows(
        self, numbers: Sequence[int], decode: Callable[[bytes, str], Image]
    ) -> Iterator[Image]:
        with self.array.opened() as array:
            pixels = int(np.prod(array.shape[1:]))
            check_limit("pixels in one frame", pixels // 3, self.array, "Scale the frames down.")
            # A chunk is decompressed whole, so it is read once for all its wanted frames.
            chunk = (getattr(array, "chunks", None) or (1,))[0]
            step = max(1, min(chunk, _BLOCK_BYTES // max(1, pixels * array.dtype.itemsize)))
            start, block, white = 0, np.empty(0), None
            for number in numbers:
                row = self.first + number
                if not start <= row < start + len(block):
                    start = row
                    block = array[row : min(row - row % step + step, self.first + self.length)]
                frame, where = block[row - start], f"{self.array}, frame {row}"
                if len(array.shape) < 3:
                    yield decode(bytes(frame), where)
                    continue
                if white is None and array.dtype != np.uint8:
                    white = self._white(array, frame)
                yield to_pixels(frame, where, white)

    def _white(self, array: Any, frame: Any) -> float:
        """One level for the whole track, so that a dark frame is not taken for 0..1."""
        if white_level(frame) > 1 and frame.dtype.kind == "f":
            return white_level(frame)
        rows = np.linspace(self.first, self.first + self.length - 1, 5).astype(int).tolist()
        return max(white_level(np.asarray(array[row])) for row in rows)
