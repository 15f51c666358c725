"""NumPy's ``.npy`` and ``.npz`` layouts, for arrays that are too large to hold whole."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.storage.file_rows import FileRows, Rows, row_blocks


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An .npy array's shape, whether it is in Fortran order, and its type."""
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


def offset_in_archive(path: Path, member: zipfile.ZipInfo, stream: IO[bytes]) -> int:
    """Where the rest of an open, uncompressed member lies in the zip file at ``path``.

    The member is read to its end, which makes zipfile verify its checksum.
    """
    position = stream.tell()
    while stream.read(1 << 24):
        pass
    with path.open("rb") as raw:
        # A member starts with 30 bytes, which end in the lengths of the two fields after them.
        raw.seek(member.header_offset + 26)
        fields: int = sum(struct.unpack("<HH", raw.read(4)))
    return member.header_offset + 30 + fields + position


def write_npy(
    stream: IO[bytes], shape: tuple[int, ...], dtype: str, blocks: Iterable[Array]
) -> None:
    """Write one array of this shape and type, such as ``<f4``, from its blocks of rows."""
    npy.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": shape})
    for block in blocks:
        stream.write(np.asarray(block, dtype).tobytes())


def write_npz(path: Path, arrays: Mapping[str, Rows], rows: Mapping[str, Indices] = {}) -> None:
    """What ``numpy.savez`` writes. For a name in ``rows``, it writes ``array[rows[name]]``."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                if name in rows or isinstance(array, FileRows):
                    chosen = rows.get(name, np.arange(len(array)))
                    blocks = (array[chosen[block]] for block in row_blocks(len(chosen), array))
                    write_npy(stream, (len(chosen), *array.shape[1:]), array.dtype.str, blocks)
                else:
                    npy.write_array(stream, array, allow_pickle=False)
