"""The frames of a data set, served by its recordings' tracks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Image
from lamaudit.data.recording import Track


@dataclass(frozen=True, eq=False)
class TrackFrames:
    """``Frames`` over one track a camera and recording; ``orientation`` is the setting's value."""

    cameras: tuple[str, ...]
    tracks: tuple[tuple[Track, ...], ...]
    orientation: str = "stored"

    def length(self, recording: int) -> int:
        return min(track.length for track in self.tracks[recording])

    def fingerprint(self, recording: int) -> str:
        return digest(self.orientation, [track.fingerprint() for track in self.tracks[recording]])

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        wanted = [int(number) for number in numbers]
        axes = {"stored": (), "flip": (0,), "rotate": (0, 1)}[self.orientation]
        for images in zip(*(track.read(wanted) for track in self.tracks[recording]), strict=True):
            yield tuple(np.ascontiguousarray(np.flip(image, axes)) for image in images)
