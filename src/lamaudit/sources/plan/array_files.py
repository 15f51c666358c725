"""NumPy's ``.npy`` and ``.npz`` files, read and written without holding a wide array whole."""

from __future__ import annotations

import shutil
import struct
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from lamaudit.core.file_rows import FileRows, Rows
from lamaudit.core.memory import require_disk
from lamaudit.data.large_arrays import row_blocks
from lamaudit.measures.reduction import is_wide
from lamaudit.models.stored_codes import may_stay_on_disk

_BLOCK_BYTES = 1 << 24


def _wide_layout(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """The shape and type of the wide array of numbers that starts here; None for anything else."""
    try:
        first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(stream)
    except ValueError:
        return None
    return (shape, dtype) if is_wide(shape) and dtype.kind in "biuf" and not by_column else None


def _wide_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> FileRows | None:
    """A wide array in an archive: in place or, if it is compressed, unpacked beside the archive."""
    with archive.open(member) as stream:
        if (layout := _wide_layout(stream)) is None:
            return None
        if member.compress_type != zipfile.ZIP_STORED:
            remedy = "Free some space, or save it with numpy.savez, which needs no unpacking."
            require_disk(member.file_size, path.parent, f"unpacking {path.name}", remedy)
            copy = tempfile.NamedTemporaryFile(dir=path.parent, prefix=".")  # noqa: SIM115
            shutil.copyfileobj(stream, copy, _BLOCK_BYTES)
            copy.flush()
            return replace(FileRows.in_file(Path(copy.name), 0, *layout), temporary=(copy,))
        header_bytes = stream.tell()
        while stream.read(_BLOCK_BYTES):  # The checksum is verified at the member's end.
            pass
    with path.open("rb") as raw:
        # A member starts with 30 bytes, which end in the lengths of the two fields after them.
        raw.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
    return FileRows.in_file(path, start + header_bytes, *layout)


def read_arrays(path: Path) -> dict[str, Rows]:
    """The arrays of a file, never unpickled. That of a ``.npy`` file is named ``codes``."""
    with path.open("rb") as stream:
        if layout := _wide_layout(stream):
            return {"codes": FileRows.in_file(path, stream.tell(), *layout)}
        stream.seek(0)
        found = np.load(stream, allow_pickle=False)
        if isinstance(found, np.ndarray):
            return {"codes": found}
        arrays: dict[str, Rows] = {}
        for member in found.zip.infolist():
            name = member.filename.removesuffix(".npy")
            wide = _wide_member(found.zip, member, path) if may_stay_on_disk(name) else None
            arrays[name] = found[name] if wide is None else wide
        return arrays


def write_arrays(path: Path, arrays: Mapping[str, Rows]) -> None:
    """What ``numpy.savez`` writes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                if not isinstance(array, FileRows):
                    npy.write_array(stream, array, allow_pickle=False)
                    continue
                layout = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                npy.write_array_header_1_0(stream, layout)
                for block in row_blocks(len(array), array):
                    stream.write(array[block].tobytes())
