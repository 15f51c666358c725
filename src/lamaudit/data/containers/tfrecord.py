"""TFRecord files of ``tf.train.Example`` messages, read without TensorFlow."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import require
from lamaudit.data.files import check_content, decoding
from lamaudit.data.limits import check_limit
from lamaudit.data.recording import unreadable

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_BYTES, _FLOATS = 1, 2


def _masked_checksum(content: bytes) -> int:
    checksum = int(require("google_crc32c", "video").value(content))
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def record_offsets(path: Path) -> list[int]:
    """Where each record starts. Only the records' headers are read."""
    check_content(path)
    offsets, position, size = [], 0, path.stat().st_size
    with decoding("TFRecord", path), path.open("rb") as stream:
        while position < size:
            header = stream.read(_HEADER.size)
            length, checksum = _HEADER.unpack(header)
            offsets.append(position)
            position += _HEADER.size + length + _CHECKSUM.size
            if checksum != _masked_checksum(header[:8]) or position > size:
                raise unreadable(f"is damaged or cut short at record {len(offsets) - 1}", path)
            check_limit("bytes in one record", length, path, "Write shorter episodes.")
            stream.seek(position)
    return offsets


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[position] & 0x7F) << shift
        position += 1
        if data[position - 1] < 0x80:
            return value, position
    raise ValueError("a number does not end")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the bytes of each field of a protocol buffer."""
    position = 0
    while position < len(message):
        tag, start = _varint(message, position)
        if tag & 7 == 0:
            position = _varint(message, start)[1]
        elif tag & 7 == 2:
            length, start = _varint(message, start)
            position = start + length
        else:
            position = start + {1: 8, 5: 4}[tag & 7]
        yield tag >> 3, message[start:position]


def _features(example: memoryview) -> dict[str, memoryview]:
    entries = (
        dict(_fields(entry)) for _, features in _fields(example) for _, entry in _fields(features)
    )
    return {bytes(entry[1]).decode(): entry.get(2, memoryview(b"")) for entry in entries}


def read_example(path: Path, offset: int) -> dict[str, memoryview]:
    """One record's features by key, each still encoded."""
    with decoding("TFRecord", path), path.open("rb") as stream:
        stream.seek(offset)
        payload = stream.read(_HEADER.unpack(stream.read(_HEADER.size))[0])
        if _CHECKSUM.unpack(stream.read(_CHECKSUM.size))[0] != _masked_checksum(payload):
            raise unreadable(f"the record at byte {offset} fails its checksum", path)
        return _features(memoryview(payload))


def skim_examples(path: Path, summary: Callable[[dict[str, memoryview]], str]) -> dict[int, str]:
    """A summary of each record's features, by its offset; empty where the record is damaged.

    Only the bytes that ``summary`` looks at are read from the disk, so no checksum is verified.
    """
    found = dict.fromkeys(record_offsets(path), "")
    with decoding("TFRecord", path), path.open("rb") as stream:
        for offset in found:
            stream.seek(offset)
            end = offset + _HEADER.size + _HEADER.unpack(stream.read(_HEADER.size))[0]
            page = offset - offset % mmap.ALLOCATIONGRANULARITY
            mapped = mmap.mmap(stream.fileno(), end - page, access=mmap.ACCESS_READ, offset=page)
            if hasattr(mmap, "MADV_RANDOM"):
                mapped.madvise(mmap.MADV_RANDOM)
            with suppress(LookupError, ValueError):
                found[offset] = summary(
                    _features(memoryview(mapped)[offset - page + _HEADER.size :])
                )
    return found


def feature_values(feature: memoryview) -> list[memoryview] | Array:
    """A feature's byte strings, floats or integers."""
    kind, content = next(_fields(feature), (_BYTES, feature))
    pieces = [piece for _, piece in _fields(content)]
    if kind == _BYTES:
        return pieces
    packed = memoryview(b"".join(pieces))
    if kind == _FLOATS:
        return np.frombuffer(packed, "<f4")
    integers, position = [], 0
    while position < len(packed):
        value, position = _varint(packed, position)
        integers.append(value)
    return np.array(integers, np.uint64).view(np.int64)
