"""The frames of a data set, served by its recordings' tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Image
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.stacks import newest_frame
from lamaudit.data.media.video import VideoTrack
from lamaudit.data.recording import Recording, Track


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
    """``Frames`` over the recordings' tracks, seen as the layout says."""

    layout: Layout
    recordings: tuple[Recording, ...]

    @property
    def cameras(self) -> tuple[str, ...]:
        return self.layout.camera

    def is_swapped(self, recording: int) -> bool:
        """Whether a recording stores blue where red belongs."""
        own = self.recordings[recording].channel_order
        return self.layout.channel_order.replace("auto", own) == "bgr"

    def length(self, recording: int) -> int:
        return min(track.length for track in self.recordings[recording].tracks)

    def fingerprint(self, recording: int) -> str:
        seen_as = self.layout.orientation + (" bgr" if self.is_swapped(recording) else "")
        if set(self.layout.frame_stack) != {1}:
            seen_as += f" stacks {self.layout.frame_stack}"
        return digest(seen_as, [track.fingerprint() for track in self.recordings[recording].tracks])

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        wanted = [int(number) for number in numbers]
        axes = {"stored": (), "flip": (0,), "rotate": (0, 1)}[self.layout.orientation]
        flipped = (*axes, 2) if self.is_swapped(recording) else axes
        tracks = self.recordings[recording].tracks
        for rows in zip(*(track.read(wanted) for track in tracks), strict=True):
            images = map(newest_frame, rows, self.layout.frame_stack)
            yield tuple(np.ascontiguousarray(np.flip(image, flipped)) for image in images)
