"""The frames of a data set, served by its recordings' tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Image
from lamaudit.data.media.video import VideoTrack
from lamaudit.data.recording import Track


@dataclass(frozen=True, eq=False)
class _SampledTrack:
    track: Track
    frames: Indices

    @property
    def length(self) -> int:
        return len(self.frames)

    def fingerprint(self) -> str:
        return digest(self.track.fingerprint(), self.frames)

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        return self.track.read(self.frames[list(numbers)].tolist())


def sampled(track: Track, frames: Indices) -> Track:
    """A track of these frames of another. Their numbers may repeat, but never go back."""
    if isinstance(track, VideoTrack) and len(frames) and (np.diff(frames) == 1).all():
        return replace(track, length=len(frames), first=track.first + int(frames[0]))
    return _SampledTrack(track, frames.astype(np.int64))


@dataclass(frozen=True, eq=False)
class TrackFrames:
    """``Frames`` over one track a camera and recording, as the settings of these names ask."""

    cameras: tuple[str, ...]
    tracks: tuple[tuple[Track, ...], ...]
    orientation: str = "stored"
    channel_order: str = "rgb"

    def length(self, recording: int) -> int:
        return min(track.length for track in self.tracks[recording])

    def fingerprint(self, recording: int) -> str:
        seen_as = self.orientation + ("" if self.channel_order == "rgb" else " bgr")
        return digest(seen_as, [track.fingerprint() for track in self.tracks[recording]])

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        wanted = [int(number) for number in numbers]
        axes = {"stored": [], "flip": [0], "rotate": [0, 1]}[self.orientation]
        axes += [2] if self.channel_order == "bgr" else []
        for images in zip(*(track.read(wanted) for track in self.tracks[recording]), strict=True):
            yield tuple(np.ascontiguousarray(np.flip(image, tuple(axes))) for image in images)
