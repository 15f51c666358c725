"""A data set: a table of states, and the transitions between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.notices import Notice

SPLITS = ("train", "val", "test")

Image = NDArray[np.uint8]
"""An upright RGB frame, shaped (height, width, 3)."""


class Frames(Protocol):
    """Lazy access to the frames of a data set. It holds no open file, so workers can take it."""

    @property
    def cameras(self) -> tuple[str, ...]:
        """The chosen cameras, in order."""

    def length(self, recording: int) -> int:
        """How many frames a recording has."""

    def fingerprint(self, recording: int) -> str:
        """A hash of a recording's content, as seen through the chosen cameras."""

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        """The frames with these increasing numbers, one image a camera, decoded as they go."""


@dataclass(frozen=True, eq=False)
class Sample:
    """What a sample keeps of the larger data that it was drawn from.

    Attributes:
        splits: The split of every recording there, by its name.
        landmarks: (K, 2) the states of a few transitions from the middle of each recording that was
            cut short. They show near-copies whose sampled stretches do not overlap.
    """

    splits: Mapping[str, str]
    landmarks: Indices = field(default_factory=lambda: np.empty((0, 2), np.int64))


@dataclass(frozen=True, eq=False)
class Dataset:
    """R recordings, S states and N transitions.

    States and transitions are stored recording by recording, and transitions in time order.

    Attributes:
        recordings: (R,) the recordings' names.
        recording_split: (R,) ``train``, ``val`` or ``test``; empty for one that is not used.
        recording_group: (R,) equal for recordings that are not independent, such as two views of
            one execution. A group never straddles splits, and is resampled as a whole.
        state_recording: (S,) the recording of each state.
        state_frame: (S,) its frame number there (for a features file, its order of appearance).
        source: (N,) the state before each transition.
        target: (N,) the state after it.
        start: (N,) the time of the source, in frames (for a features file without times, in rows).
        end: (N,) the time of the target, on the same clock.
        following: (N,) the later transition of the same recording that continues this one in a
            triple, or -1. No transition continues two.
        action: (N, A) the actions over each transition, step after step.
        action_names: The dimensions of one step's action; A is a multiple of their number.
        label: (N,) the text label of each transition.
        motion: (N, M) the optical flow that stands in for the action; NaN where not measured.
        motion_parts: For each of its columns, ``frame`` or ``things``.
        features: (S, D) the frozen features, as stored or as extracted; may be memory-mapped.
        encoder: What made the features; empty where they came with the data.
        frames: The frames, where the data has them.
        dropped: How many items were left out, by reason.
        facts: What ``inspect`` tells a newcomer, such as the format, camera, rate and gap.
        validation_drawn: Whether lamaudit drew the validation split. ``facts`` say it of test.
        sample: Present if this is a sample of larger data.
        state_neighbours: (2, S) in a sample for models with context, the state one step before each
            state in its recording, and the one a step after. Some states are in no transition.
    """

    name: str
    recordings: tuple[str, ...]
    recording_split: Array
    recording_group: Indices
    state_recording: Indices
    state_frame: Indices
    source: Indices
    target: Indices
    start: Floats
    end: Floats
    following: Indices
    action: Floats | None = None
    action_names: tuple[str, ...] = ()
    label: Array | None = None
    motion: Floats | None = None
    motion_parts: tuple[str, ...] = ()
    features: Floats | None = None
    encoder: str = ""
    frames: Frames | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    facts: dict[str, str | int | float] = field(default_factory=dict)
    validation_drawn: bool = False
    sample: Sample | None = None
    state_neighbours: Indices | None = None

    @cached_property
    def recording(self) -> Indices:
        """(N,) the recording of each transition."""
        return self.state_recording[self.source]

    @cached_property
    def group(self) -> Indices:
        """(N,) the independent unit that each transition belongs to."""
        return self.recording_group[self.recording]

    def recordings_in(self, split: str) -> list[str]:
        """The names of one split's recordings."""
        return [self.recordings[one] for one in np.flatnonzero(self.recording_split == split)]

    def training_recordings(self) -> frozenset[str]:
        """The recordings that a model may train on, those outside a sample too."""
        if self.sample is None:
            return frozenset(self.recordings_in("train"))
        everywhere = (name for name, split in self.sample.splits.items() if split == "train")
        return frozenset(everywhere).difference(*map(self.recordings_in, ("val", "test")))

    def state_frames(self, recording: int) -> Indices:
        """The frame number of each of a recording's states."""
        first, end = np.searchsorted(self.state_recording, [recording, recording + 1])
        return self.state_frame[first:end].astype(np.int64)

    def transitions_in(self, split: str) -> Indices:
        """The transitions of one split."""
        return np.flatnonzero((self.recording_split == split)[self.recording])

    def pairs(self, transitions: Indices) -> Indices:
        """(..., 2) the source and the target state of these transitions."""
        return np.stack([self.source[transitions], self.target[transitions]], axis=-1)

    def with_warnings(self, *notices: Notice) -> Dataset:
        """The same data set, with further warnings."""
        return replace(self, warnings=(*self.warnings, *notices))

    def by_recording(self) -> Iterator[slice]:
        """The transitions of each recording that has any."""
        edges = [0, *(np.flatnonzero(np.diff(self.recording)) + 1).tolist(), len(self.source)]
        return (slice(edges[i], edges[i + 1]) for i in range(len(edges) - 1))
