"""Arrays whose rows stay on disk until they are asked for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError

_BLOCK_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class FileRows:
    """A read-only array, each row of which lies somewhere in some file.

    ``rows[indices]`` reads those rows. Unlike a memory map, it takes no address space, and what it
    has read does not count toward the memory of the process.

    Attributes:
        places: (rows, 2) each row's place in ``files``, and its offset in that file.
        temporary: Open temporary files among them, which must last as long as it does.
    """

    files: tuple[Path, ...]
    places: Indices
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    temporary: tuple[object, ...] = ()

    @classmethod
    def in_file(
        cls, path: Path, offset: int, shape: Sequence[int], dtype: np.dtype[Any]
    ) -> FileRows:
        """An array in C order that starts ``offset`` bytes into a file."""
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        if offset + shape[0] * row_bytes > path.stat().st_size:
            raise EOFError(f"{path} is cut short")
        offsets = offset + row_bytes * np.arange(shape[0], dtype=np.int64)
        return cls((path,), np.stack([0 * offsets, offsets], axis=1), tuple(shape[1:]), dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.row_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: slice | Indices) -> Array:
        files, offsets = self.places[rows].T
        found = np.empty((len(files), *self.row_shape), self.dtype)
        # Rows that follow each other in a file are read at once.
        apart = (np.diff(files) != 0) | (np.diff(offsets) != found[:1].nbytes)
        starts = np.flatnonzero(np.append(True, apart)[: len(files)])
        ends = np.append(starts[1:], len(files))[: len(starts)]
        for file in np.unique(files):
            own = files[starts] == file
            with self.files[file].open("rb") as stream:
                for first, end in zip(starts[own], ends[own], strict=True):
                    stream.seek(offsets[first])
                    if stream.readinto(found[first:end].data) != found[first:end].nbytes:
                        remedy = "Repeat the command."
                        raise InputError("changed while it was read", remedy, self.files[file])
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


Rows = Array | FileRows


def take_rows(parts: Sequence[Rows], rows: Indices) -> Rows:
    """``np.concatenate(parts)[rows]``, which stays on disk if the parts are there and alike."""
    stored = [part for part in parts if isinstance(part, FileRows)]
    if len(stored) < len(parts) or len({part.dtype for part in stored}) > 1:
        joined = np.concatenate([np.asarray(part) for part in parts])
        return np.asarray(joined if np.array_equal(rows, np.arange(len(joined))) else joined[rows])
    before = np.cumsum([0, *(len(part.files) for part in stored[:-1])])
    places = [part.places + np.array([n, 0]) for part, n in zip(stored, before, strict=True)]
    return replace(
        stored[0],
        files=sum((part.files for part in stored), ()),
        places=np.concatenate(places)[rows],
        temporary=sum((part.temporary for part in stored), ()),
    )


def row_blocks(rows: int, like: Rows) -> Iterator[slice]:
    """Slices that cover ``rows`` rows of the size of ``like``'s, a few megabytes at a time."""
    step = max(1, _BLOCK_BYTES // max(1, like[:1].nbytes))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
