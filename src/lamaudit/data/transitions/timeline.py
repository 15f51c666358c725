"""Recordings whose frames are numbered by the data, and may lack some numbers.

Transitions are cut on a timeline of evenly spaced places. A missing frame leaves its place empty,
so that later frames keep their distance from earlier ones and their labels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices, Mask
from lamaudit.data.media.frames import sampled
from lamaudit.data.recording import CLOCK_READING, Recording

_LONGEST_HOLE = 100_000


@dataclass(frozen=True, eq=False)
class FrameTimeline:
    """Where the T stored frames of a recording lie.

    Attributes:
        numbers: (T,) the increasing numbers that the data gives them.
        places: (T,) their places on the timeline, from 0.
        step: By how much the numbers advance from one place to the next.
        skipped: How many frames at the start are not to be used.
    """

    numbers: Floats
    places: Indices
    step: float = 1.0
    skipped: int = 0

    @classmethod
    def of(cls, recording: Recording, skipped: int = 0) -> FrameTimeline:
        """The timeline of a recording; without numbers, its frames count from 0."""
        if recording.numbers is None or len(recording.numbers) < 2:
            places = np.arange(recording.length or 0)
            return cls(places.astype(float), places, skipped=skipped)
        numbers = np.asarray(recording.numbers, float)
        steps = np.diff(numbers)
        step = float(np.median(steps) if (steps % steps.min()).any() else steps.min())
        advance = np.rint(steps / step).clip(1, _LONGEST_HOLE)
        places = np.concatenate([[0], advance.cumsum()]).astype(np.int64)
        if numbers[0] > CLOCK_READING:
            # Clock readings show where frames are missing, but no label counts in them.
            return cls(places.astype(float), places, skipped=skipped)
        return cls(numbers, places, step, skipped)

    @property
    def length(self) -> int:
        """The number of places."""
        return int(self.places[-1]) + 1 if len(self.places) else 0

    @property
    def first(self) -> int:
        """The first place that may be used."""
        return int(self.places[self.skipped]) if self.skipped < len(self.places) else self.length

    @property
    def missing(self) -> int:
        """The number of empty places."""
        return self.length - len(self.places)

    def has(self, places: Indices) -> Mask:
        """Which of these places hold a frame."""
        return np.isin(places, self.places)

    def is_whole(self, start: Indices, end: Indices) -> Mask:
        """Whether every place from ``start`` up to, but without, ``end`` holds a frame."""
        whole: Mask = self.places.searchsorted(end) - self.places.searchsorted(start) == end - start
        return whole

    def place_of(self, numbers: Floats) -> Floats:
        """The fractional places of frame numbers, also before the first and after the last."""
        inside = numbers.clip(self.numbers[0], self.numbers[-1])
        outside: Floats = (numbers - inside) / self.step
        return np.asarray(outside + np.interp(inside, self.numbers, self.places))

    def spread(self, recording: Recording) -> Recording:
        """The recording with one frame a place. Unusable places repeat a neighbour."""
        recording = replace(recording, fps=recording.fps and recording.fps / self.step)
        if not (self.missing or self.skipped) or self.first == self.length:
            return recording
        stored = self.places.searchsorted(np.arange(self.length), "right") - 1

        def filled(values: Array | None) -> Array | None:
            return values[stored[stored < len(values)]] if values is not None else None

        # A clip that ends on an early frame must not reach back into the skipped ones.
        shown = stored.clip(min=self.skipped)
        recording = replace(recording, tracks=tuple(sampled(t, shown) for t in recording.tracks))
        if not self.missing:
            return recording
        return replace(
            recording,
            length=self.length,
            features=filled(recording.features),
            actions=filled(recording.actions),
            pose=filled(recording.pose),
        )
