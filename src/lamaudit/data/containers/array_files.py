"""Named arrays from .npz, .safetensors and .parquet files. Large ones are memory-mapped."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.storage.file_rows import row_blocks
from lamaudit.core.storage.npy_file import npy_header, offset_in_archive
from lamaudit.core.storage.tensor_file import BFLOAT16, read_layout
from lamaudit.data import large_arrays
from lamaudit.data.containers.parquet import column_array, open_parquet
from lamaudit.data.files import check_content, decoding
from lamaudit.data.large_arrays import allocate, gathered
from lamaudit.data.limits import check_limit
from lamaudit.data.recording import Unreadable

SUFFIXES = (".npz", ".safetensors", ".parquet")
_BYTES_AT_ONCE = 1 << 22


def read_arrays(
    path: Path, wanted: Collection[str], most_rows: float = math.inf
) -> tuple[dict[str, Array], list[str]]:
    """The wanted arrays that the file has, and the names of all that it has.

    Args:
        most_rows: An array with more is mapped, whatever its bytes; from a copy if it is packed.
    """
    suffix = path.suffix.lower()
    reader = {".safetensors": _read_tensors, ".parquet": _read_parquet}.get(suffix, _read_npz)
    try:
        check_content(path)
        with decoding(f"a {suffix} file", path):
            return reader(path, wanted, most_rows)
    except Unreadable as error:
        raise InputError(error.cause, "Write or fetch the file again.", error.where) from error


def _check_size(shape: tuple[int, ...], where: str) -> None:
    check_limit("transitions", shape[0] if shape else 1, where, "Use a part of the rows.")
    check_limit("numbers in one state", math.prod(shape[1:]), where, "Pool the features first.")
    check_limit("numbers in one array", math.prod(shape), where, "Use a part of the rows.")


def _read_npz(
    path: Path, wanted: Collection[str], most_rows: float
) -> tuple[dict[str, Array], list[str]]:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        for name in filter(names.__contains__, wanted):
            with archive.open(f"{name}.npy") as stream:
                _check_size(npy_header(stream)[0], f"{path}, {name!r}")
        found = filter(names.__contains__, wanted)
        return {name: read_member(archive, path, name, most_rows) for name in found}, names


def read_member(
    archive: zipfile.ZipFile, path: Path, name: str, most_rows: float = math.inf
) -> Array:
    """One array of the .npz file at ``path``."""
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as stream:
        return _read_npy(path, name, info, stream, most_rows)


def _read_npy(
    path: Path, name: str, info: zipfile.ZipInfo, stream: IO[bytes], most_rows: float
) -> Array:
    shape, fortran, dtype = npy_header(stream)
    if dtype.hasobject:
        remedy = f"Save it as plain text or numbers: np.array({name}, dtype=str) for text."
        raise InputError(f"{name!r} holds Python objects, which are never unpickled", remedy, path)
    check_limit("numbers in one array", math.prod(shape), path, "Use a part of the rows.")
    size = math.prod(shape) * dtype.itemsize
    if stream.tell() + size != info.file_size:
        raise ValueError(f"{name!r} does not have the size of its shape {shape}")
    stored = shape[::-1] if fortran else shape
    is_long = bool(size) and len(shape) > 1 and shape[0] > most_rows
    if (size > large_arrays.MAPPED_BYTES or is_long) and info.compress_type == zipfile.ZIP_STORED:
        array: Array = np.memmap(path, dtype, "r", offset_in_archive(path, info, stream), stored)
    else:
        step = max(1, _BYTES_AT_ONCE // max(1, dtype.itemsize)) * dtype.itemsize
        parts = (np.frombuffer(stream.read(step), dtype) for _ in range(0, size, step or 1))
        array = gathered(stored, dtype, parts, on_disk=is_long)
    return array.T if fortran else array


def _read_tensors(
    path: Path, wanted: Collection[str], _most_rows: float
) -> tuple[dict[str, Array], list[str]]:
    with path.open("rb") as stream:
        slots, texts = read_layout(stream)
        arrays = {name: np.array(json.loads(texts[name])) for name in wanted if name in texts}
        for name in filter(slots.__contains__, wanted):
            _check_size(slots[name].shape, f"{path}, {name!r}")
            array = slots[name].read(stream, mapped=True)
            arrays[name] = _from_bfloat16(array.view("<u2")) if array.dtype == BFLOAT16 else array
    return arrays, [*slots, *texts]


def _from_bfloat16(bits: Array) -> Array:
    values = allocate(bits.shape, np.float32)
    for block in row_blocks(len(bits), values):
        values[block] = (bits[block].astype(np.uint32) << 16).view(np.float32)
    return values


def _blocks(file: Any, name: str, path: Path) -> Iterator[Array]:
    """A column of lists of one size, some thousands of rows at a time."""
    start, shapes = 0, set()
    # Batches that span row groups keep all those groups in memory.
    for group in range(file.num_row_groups):
        for batch in file.iter_batches(4096, [group], [name], use_threads=False):
            block = column_array(batch, name, f"{path}, rows from {start}")
            shapes.add(block.shape[1:])
            if len(shapes) > 1:
                raise ValueError(f"column {name!r} changes its size in row {start}")
            yield block
            start += len(block)


def _read_parquet(
    path: Path, wanted: Collection[str], most_rows: float
) -> tuple[dict[str, Array], list[str]]:
    arrays = {}
    with open_parquet(path) as file:
        names, count = file.schema_arrow.names, file.metadata.num_rows
        _check_size((count,), str(path))
        for name in filter(names.__contains__, wanted):
            if name not in ("pre", "post") or not count:
                column = column_array(file.read([name]), name, path)
                is_text = column.dtype.kind == "O"
                arrays[name] = (
                    np.where(column == np.array(None), "", column).astype(str)
                    if is_text
                    else column
                )
                continue
            first = next(blocks := _blocks(file, name, path))
            _check_size(shape := (count, *first.shape[1:]), f"{path}, {name!r}")
            is_long = count > most_rows and first.dtype.kind == "f" and first.size > 0
            arrays[name] = gathered(shape, first.dtype, chain([first], blocks), on_disk=is_long)
    return arrays, names
