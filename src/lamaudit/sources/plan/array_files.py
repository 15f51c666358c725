"""NumPy's ``.npy`` and ``.npz`` files, read and written without holding a wide array whole."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from lamaudit.core.file_rows import FileRows, Rows
from lamaudit.core.memory import require_disk
from lamaudit.core.npy_file import npy_header, offset_in_archive
from lamaudit.measures.reduction import is_wide
from lamaudit.models.stored_codes import may_stay_on_disk


def _wide_layout(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """The shape and type of the wide array of numbers that starts here; None for anything else."""
    try:
        shape, by_column, dtype = npy_header(stream)
    except ValueError:
        return None
    return (shape, dtype) if is_wide(shape) and dtype.kind in "biuf" and not by_column else None


def _wide_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> FileRows | None:
    """A wide array in an archive: in place or, if it is compressed, unpacked beside the archive."""
    with archive.open(member) as stream:
        if (layout := _wide_layout(stream)) is None:
            return None
        if member.compress_type == zipfile.ZIP_STORED:
            return FileRows.in_file(path, offset_in_archive(path, member, stream), *layout)
        remedy = "Free some space, or save it with numpy.savez, which needs no unpacking."
        require_disk(member.file_size, path.parent, f"unpacking {path.name}", remedy)
        copy = tempfile.NamedTemporaryFile(dir=path.parent, prefix=".")  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return replace(FileRows.in_file(Path(copy.name), 0, *layout), temporary=(copy,))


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
