"""Still images and arrays, turned into RGB frames."""

from __future__ import annotations

import hashlib
import io
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, file_digest
from lamaudit.data.dataset import Image
from lamaudit.data.files import check_content, check_head, decoding, stamp, walk
from lamaudit.data.limits import check_limit
from lamaudit.data.names import IMAGE_SUFFIXES, natural
from lamaudit.data.notes import file_state
from lamaudit.data.recording import unreadable

_CHANNELS, _STACKED_COLOUR, _MOST_STACKED = (1, 3, 4), (6, 9, 12), 16
_BYTES_AN_ENTRY = 400
_RGB_MARK = b"XPL-RGB1"


def decode_image(content: bytes, where: object) -> Image:
    """An encoded image, turned as its EXIF tag says. RGBA stays so, since it may be a stack."""
    formats = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
    with decoding("an image", where), PIL.Image.open(io.BytesIO(content), formats=formats) as image:
        check_limit("pixels in one frame", image.width * image.height, where, "Scale it down.")
        upright = PIL.ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):
            return to_pixels(np.array(upright).astype(np.uint16), where)
        return np.array(upright if upright.mode == "RGBA" else upright.convert("RGB"))


def is_encoded_image(content: bytes) -> bool:
    """Whether these bytes begin like a JPEG, PNG or WebP file."""
    return content.startswith((b"\xff\xd8\xff", b"\x89PNG")) or content[8:12] == b"WEBP"


def swapped_by_robotwin(content: bytes) -> bool:
    """Whether a JPEG file of RoboTwin's lacks the comment that marks its colours as right."""
    return content.startswith(b"\xff\xd8") and _RGB_MARK not in content


def looks_like_frames(shape: Sequence[int]) -> bool:
    """Whether an array of this shape, time first, holds images."""
    if len(shape) != 4:
        return False
    last = shape[3] in _CHANNELS and min(shape[1:3]) > 4
    return last or (shape[1] in _CHANNELS and min(shape[2:]) > 4)


def looks_like_stacks(shape: Sequence[int], is_bytes: bool) -> bool:
    """Whether an array of this shape, time first, holds several images in each row."""
    if len(shape) != 4:
        return looks_like_frames(shape[1:])
    channels = min(shape[1], shape[3])
    fits = channels in _STACKED_COLOUR or (is_bytes and 0 < channels <= _MOST_STACKED)
    return fits and min(shape[2], max(shape[1], shape[3])) > _MOST_STACKED


def white_level(sample: Array) -> float:
    """The value of white in frames like these: floats come in 0..1 as well as in 0..255."""
    if sample.dtype.kind in "fb":
        return 255.0 if sample.max(initial=0) > 1.5 else 1.0
    return 65535.0 if sample.dtype == np.uint16 and sample.max(initial=0) > 255 else 255.0


def to_pixels(frame: Array, where: object, white: float | None = None) -> Image:
    """(H, W, C) bytes, from an array with channels first, last or absent, or from several such.

    Grey becomes RGB. All other channels are kept, since they may be a stack of frames.
    """
    if frame.ndim not in (2, 3, 4) or frame.dtype.kind not in "fiub" or not frame.size:
        remedy = "A frame is an array of numbers shaped (height, width, 3)."
        raise InputError(f"a frame has shape {frame.shape} and type {frame.dtype}", remedy, where)
    frame = np.atleast_3d(frame)
    if frame.shape[-1] not in _CHANNELS and frame.shape[-3] < frame.shape[-1]:
        frame = np.moveaxis(frame, -3, -1)
    if frame.ndim == 4:
        frame = np.concatenate(frame, axis=2)
    if frame.dtype != np.uint8:
        scaled = frame.astype(np.float32) * (255 / (white or white_level(frame)))
        if not np.isfinite(scaled).all():
            raise unreadable("a frame holds NaN or infinity", where)
        if scaled.min() < -13 or scaled.max() > 268:
            cause = f"a frame has values from {frame.min():g} to {frame.max():g}"
            raise InputError(cause, "Store frames in 0..255 or 0..1, not normalised.", where)
        frame = np.rint(scaled.clip(0, 255)).astype(np.uint8)
    return np.ascontiguousarray(frame.repeat(3, 2) if frame.shape[2] == 1 else frame)


def difference(one: Image, other: Image) -> float:
    """The mean absolute difference of two frames, in levels of 0..255."""
    if one.shape != other.shape:
        return 255.0
    return float(np.abs(one.astype(np.int16) - other).mean())


def image_names(names: Sequence[str]) -> list[str]:
    """Those file names that are images."""
    return [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]


def folder_images(folder: Path) -> list[str]:
    """The names of the images in a folder, in natural order. The last few are remembered."""
    return _listed_images(folder, stamp(folder))


@lru_cache(maxsize=64)
def _listed_images(folder: Path, _version: tuple[int, int]) -> list[str]:
    return sorted(
        (name for _, files in walk(folder, 0) for name in image_names(files)), key=natural
    )


class _RecentFiles:
    """The bytes of the last files read, so that hashing an image and decoding it open it once."""

    def __init__(self, most_bytes: int) -> None:
        self._held: OrderedDict[tuple[str | int, ...], bytes] = OrderedDict()
        self._room, self._lock = most_bytes, threading.Lock()

    def read(self, path: Path) -> bytes:
        """The content of a file that passes ``check_content``."""
        try:
            key = tuple(file_state(path))
            if (content := self._held.get(key)) is not None:
                return content
            content = path.read_bytes()
        except OSError as error:
            check_content(path)
            raise unreadable(f"cannot be read ({error.strerror})", path) from error
        check_head(content, path)
        with self._lock:
            self._room -= 0 if key in self._held else len(content) + _BYTES_AN_ENTRY
            self._held[key] = content
            while self._room < 0:
                self._room += len(self._held.popitem(last=False)[1]) + _BYTES_AN_ENTRY
        return content


_recent = _RecentFiles(64 << 20)


@dataclass(frozen=True)
class FolderTrack:
    """A folder with one image a frame, in the natural order of their names."""

    folder: Path
    length: int

    def _paths(self, numbers: Iterable[int]) -> list[Path]:
        with decoding("a folder of frames", self.folder):
            names = folder_images(self.folder)
        if len(names) < self.length:
            raise unreadable(f"holds {len(names)} images, not {self.length}", self.folder)
        return [self.folder / names[number] for number in numbers]

    def fingerprint(self) -> str:
        with decoding("a folder of frames", self.folder):
            return digest([file_digest(path) for path in self._paths(range(self.length))])

    def file_states(self, numbers: Sequence[int]) -> object:
        return [file_state(path) for path in self._paths(numbers)]

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        contents = map(_recent.read, self._paths(numbers))
        return digest([hashlib.sha256(content).hexdigest()[:24] for content in contents])

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        for path in self._paths(numbers):
            yield decode_image(_recent.read(path), path)[..., :3]
