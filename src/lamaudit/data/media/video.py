"""Video files, addressed by frame number."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError, require
from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Image
from lamaudit.data.files import check_content, decoding, fingerprint, stamp
from lamaudit.data.limits import check_limit
from lamaudit.data.notes import file_state
from lamaudit.data.recording import unreadable

_FRAMES_PER_SEEK = 4
"""A seek costs about as much as decoding this many frames."""


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """Where a video's frames are, found from its packets without decoding them.

    Attributes:
        times: (T,) seconds from the first frame, in display order.
        ticks: (T,) the frames' timestamps, or None if the file has no usable ones.
        keyframes: The numbers of the frames at which decoding can begin.
        fps: The mean frame rate.
    """

    times: Floats
    ticks: Indices | None
    keyframes: Indices
    fps: float

    @property
    def variable_rate(self) -> bool:
        """Whether some frame is over half a frame away from where a constant rate puts it."""
        return bool(np.abs(self.times * self.fps - np.arange(len(self.times))).max() > 0.5)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = require("av", "video")
    # A playlist that is named like a video must not make FFmpeg open the network.
    options = {"protocol_whitelist": "file"}
    # Before 19, PyAV fails on a tag that is not UTF-8 unless told not to. Since, it cannot be told.
    tags = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    with (
        decoding("video", path),
        av.open(str(path.absolute()), options=options, **tags) as container,
    ):
        if not container.streams.video:
            raise unreadable("holds no video stream", path)
        stream = container.streams.best("video")
        codec = stream.codec_context
        pixels = codec.width * codec.height
        check_limit("pixels in one frame", pixels, path, "Scale the video down.")
        # Threads make every seek refill a pipeline, which pays only for large frames.
        codec.thread_type, codec.thread_count = "AUTO", 4 if pixels > 1_000_000 else 1
        yield container, stream


def video_index(path: Path) -> VideoIndex:
    """The index of a video. The last few are remembered, since episodes may share a file."""
    check_content(path)
    return _index(path, stamp(path))


def _is_hidden(packet: Any, codec: str) -> bool:
    """Whether a packet holds only a reference frame, which VP8 and VP9 store but never show."""
    if codec not in ("vp8", "vp9"):
        return False
    content = memoryview(packet)
    if codec == "vp8":
        return not content[0] & 0x10
    # In the first byte, show_existing_frame and show_frame; profile 3 puts them one bit later.
    shown = content[0] & (0x05 if content[0] & 0x30 == 0x30 else 0x0A)
    is_superframe = content[-1] & 0xE0 == 0xC0
    return not shown and not is_superframe


@lru_cache(maxsize=16)
def _index(path: Path, _version: tuple[int, int]) -> VideoIndex:
    with _opened(path) as (container, stream):
        ticks, keys, packets, opening = [], [], 0, None
        # AVI stamps packets in decoding order: that gives the frames' times, but cannot find them.
        is_avi, codec = container.format.name == "avi", stream.codec_context.name
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise unreadable(f"is damaged or cut short near frame {packets}", path)
            packets += packet.size > 0
            if opening is None and packet.is_keyframe:
                opening = packet.pts if packet.pts is not None else -math.inf
            # A stream that was cut between key frames starts with some that cannot be decoded.
            decodable = opening is not None and (packet.pts is None or packet.pts >= opening)
            if packet.size and decodable and not (packet.is_discard or _is_hidden(packet, codec)):
                ticks.append(packet.dts if is_avi else packet.pts)
                keys.append(packet.is_keyframe)
        rate, tick = float(stream.average_rate or stream.guessed_rate or 0), stream.time_base
    if not ticks:
        raise unreadable("holds no frames", path)
    if None in ticks or len(set(ticks)) < len(ticks) or len(ticks) == 1:
        if not rate:
            raise unreadable("has neither timestamps nor a frame rate", path)
        return VideoIndex(np.arange(len(ticks)) / rate, None, np.zeros(1, int), rate)
    order = np.argsort(ticks)
    shown = np.array(ticks)[order]
    times = (shown - shown[0]) * tick.numerator / tick.denominator
    mean_rate = (len(times) - 1) / float(times[-1])
    # Coarse timestamps blur the mean rate; the declared one is exact where the two agree.
    fps = rate if abs(rate - mean_rate) * times[-1] < 0.25 else mean_rate
    if is_avi:
        return VideoIndex(times, None, np.zeros(1, int), fps)
    return VideoIndex(times, shown, np.union1d([0], np.flatnonzero(np.array(keys)[order])), fps)


def _is_mirrored(frame: Any) -> bool:
    """Whether a frame's display matrix mirrors it, which its rotation alone does not say."""
    with suppress(KeyError, ValueError):  # It has none, or side data that PyAV does not know.
        matrix = np.frombuffer(bytes(frame.side_data["DISPLAYMATRIX"]), np.int32).reshape(3, 3)
        return bool(np.linalg.det(matrix[:2, :2]) < 0)
    return False


@lru_cache(maxsize=16)
def _starts_mirrored(path: Path, _version: tuple[int, int]) -> bool:
    # Damage is left for decoding to report.
    with suppress(InputError, StopIteration), _opened(path) as (container, stream):
        return _is_mirrored(next(container.decode(stream)))
    return False


def _decode(path: Path, numbers: Sequence[int], seek: bool) -> Iterator[Image]:
    """The wanted frames, until one is missed or rests on a frame that is damaged or missing."""
    index = video_index(path)
    with _opened(path) as (container, stream):
        frames, position, frame, is_mirrored = container.decode(stream), -1, None, None
        # One for all frames, since setting it up takes longer than converting a small frame.
        converter = require("av", "video").video.reformatter.VideoReformatter()
        for number in numbers:
            key = int(index.keyframes[np.searchsorted(index.keyframes, number, "right") - 1])
            if seek and index.ticks is not None and key - position > _FRAMES_PER_SEEK:
                container.seek(int(index.ticks[key]), stream=stream)
                frames = container.decode(stream)
            while frame is None or position < number:
                frame, expected = next(frames, None), max(key, position + 1)
                if frame is None:
                    return
                if index.ticks is None or frame.pts is None:
                    position += 1
                else:
                    position = int(np.searchsorted(index.ticks, frame.pts, "right")) - 1
                # Decoders paint over damage, and say so only by this flag.
                if position > expected or (position >= key and frame.is_corrupt):
                    return
            is_mirrored = _is_mirrored(frame) if is_mirrored is None else is_mirrored
            image = converter.reformat(frame, format="rgb24").to_ndarray()
            # The rotation says which way a row points, which leaves the order of the rows.
            image = image[::-1] if is_mirrored else image
            yield np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


@dataclass(frozen=True)
class VideoTrack:
    """``length`` frames of a video, from frame ``first`` on."""

    path: Path
    length: int
    first: int = 0

    def fingerprint(self) -> str:
        content = fingerprint(self.path)
        # It is part of the key, so that nothing that was made of the unmirrored frames is reused.
        mirrored = ["mirrored"] * _starts_mirrored(self.path, stamp(self.path))
        return digest(content, self.first, self.length, *mirrored)

    def file_states(self, numbers: Sequence[int]) -> object:
        return [file_state(self.path), self.first, self.length]

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        return self.fingerprint()  # A frame rests on others, and the file is compressed.

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        wanted = [self.first + int(number) for number in numbers]
        done = 0
        # Some containers seek past the frame asked for; decoding from the start always works.
        for seek in (True, False):
            if done < len(wanted):
                for image in _decode(self.path, wanted[done:], seek):
                    done += 1
                    yield image
        if done < len(wanted):
            raise unreadable(f"is damaged: frame {wanted[done]} does not decode", self.path)
