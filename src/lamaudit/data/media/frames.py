"""The frames of a data set, served by its recordings' tracks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Dataset, Frames, Image
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.stacks import newest_frame
from lamaudit.data.media.video import VideoTrack
from lamaudit.data.notes import Notes
from lamaudit.data.recording import FileTrack, Recording, Track

T = TypeVar("T")


def file_states(parts: Iterable[tuple[Track, Sequence[int]]]) -> object:
    """For ``Notes``, the states of some frames of each track; None if one cannot tell."""
    states = [
        (track.file_states(numbers) if isinstance(track, FileTrack) else None, list(numbers))
        for track, numbers in parts
    ]
    return states if states and all(state is not None for state, _ in states) else None


def _part_fingerprint(track: Track, numbers: Sequence[int]) -> str:
    return track.part_fingerprint(numbers) if isinstance(track, FileTrack) else track.fingerprint()


@dataclass(frozen=True, eq=False)
class _SampledTrack:
    track: Track
    frames: Indices

    @property
    def length(self) -> int:
        return len(self.frames)

    def fingerprint(self) -> str:
        return digest(self.track.fingerprint(), self.frames)

    def file_states(self, numbers: Sequence[int]) -> object:
        return file_states([(self.track, self.frames[list(numbers)].tolist())])

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        stored = self.frames[list(numbers)].tolist()
        return digest(_part_fingerprint(self.track, stored), self.frames)

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        return self.track.read(self.frames[list(numbers)].tolist())


def sampled(track: Track, frames: Indices) -> Track:
    """A track of these frames of another. Their numbers may repeat, but never go back."""
    if isinstance(track, VideoTrack) and len(frames) and (np.diff(frames) == 1).all():
        return replace(track, length=len(frames), first=track.first + int(frames[0]))
    return _SampledTrack(track, frames.astype(np.int64))


@dataclass(frozen=True, eq=False)
class TrackFrames:
    """``Frames`` over the recordings' tracks, seen as the layout says.

    Attributes:
        notes: Where it has a folder, ``frames_key`` hashes only the frames asked for, and once.
    """

    layout: Layout
    recordings: tuple[Recording, ...]
    notes: Notes = field(default_factory=Notes)
    _keys: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def cameras(self) -> tuple[str, ...]:
        return self.layout.camera

    def is_swapped(self, recording: int) -> bool:
        """Whether a recording stores blue where red belongs."""
        own = self.recordings[recording].channel_order
        return self.layout.channel_order.replace("auto", own) == "bgr"

    def length(self, recording: int) -> int:
        return min(track.length for track in self.recordings[recording].tracks)

    def _seen_as(self, recording: int) -> str:
        seen_as = self.layout.orientation + (" bgr" if self.is_swapped(recording) else "")
        if set(self.layout.frame_stack) != {1}:
            seen_as += f" stacks {self.layout.frame_stack}"
        return seen_as

    def fingerprint(self, recording: int) -> str:
        tracks = self.recordings[recording].tracks
        return digest(self._seen_as(recording), [track.fingerprint() for track in tracks])

    def part_fingerprint(self, recording: int, numbers: Sequence[int]) -> str:
        """A hash that covers these frames of a recording. Their files are looked at once."""

        def hashed() -> str:
            parts = [_part_fingerprint(one, numbers) for one in self.recordings[recording].tracks]
            return digest(self._seen_as(recording), parts)

        if (asked := digest(recording, numbers)) not in self._keys:
            self._keys[asked] = self.noted("fingerprint", recording, numbers, hashed)
        return self._keys[asked]

    def noted(
        self, subject: str, recording: int, numbers: Sequence[int], work: Callable[[], T]
    ) -> T:
        """What ``work`` makes of these frames, from the notes if their files are as they were."""
        states = partial(file_states, [(one, numbers) for one in self.recordings[recording].tracks])
        return self.notes.get([subject, self._seen_as(recording)], states, work)

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        wanted = [int(number) for number in numbers]
        axes = {"stored": (), "flip": (0,), "rotate": (0, 1)}[self.layout.orientation]
        flipped = (*axes, 2) if self.is_swapped(recording) else axes
        tracks = self.recordings[recording].tracks
        for rows in zip(*(track.read(wanted) for track in tracks), strict=True):
            images = map(newest_frame, rows, self.layout.frame_stack)
            yield tuple(np.ascontiguousarray(np.flip(image, flipped)) for image in images)


def frames_key(frames: Frames, recording: int, numbers: Sequence[int] | Indices) -> str:
    """A hash that changes with any of these frames of a recording. It may cover others too."""
    if not isinstance(frames, TrackFrames) or frames.notes.folder is None:
        return frames.fingerprint(recording)
    return frames.part_fingerprint(recording, np.unique(numbers).tolist())


def noted(
    frames: Frames, subject: str, recording: int, numbers: Sequence[int], work: Callable[[], T]
) -> T:
    """``TrackFrames.noted``, for frames of any kind."""
    if isinstance(frames, TrackFrames):
        return frames.noted(subject, recording, numbers, work)
    return work()


def with_notes(frames: Frames | None, notes: Notes) -> Frames | None:
    """The same frames, with these ``TrackFrames.notes``."""
    return replace(frames, notes=notes) if isinstance(frames, TrackFrames) else frames


def frames_of(dataset: Dataset, names: Sequence[str]) -> Frames | None:
    """The frames of these of a data set's recordings; None if it lacks one, or has no frames."""
    frames, numbers = dataset.frames, {name: at for at, name in enumerate(dataset.recordings)}
    if frames is None or not numbers.keys() >= set(names):
        return None
    if isinstance(frames, TrackFrames):
        return replace(frames, recordings=tuple(frames.recordings[numbers[name]] for name in names))
    assert tuple(names) == dataset.recordings
    return frames
