"""Which frames make up each state's clip."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Indices
from lamaudit.core.notices import Notice
from lamaudit.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Clips:
    """A state at frame f is seen through the frames max(f - k * stride, floor), k = length-1 ... 0.

    The clip ends at the state, so a source never sees its target. Its floor is the frame after the
    latest source of a transition into it (0 if there is none), so a target never sees its source,
    and the two clips of a transition share no frame.
    """

    frame: Indices
    floor: Indices
    length: int
    stride: int

    @classmethod
    def of(cls, dataset: Dataset, length: int, stride: int) -> Clips:
        frame = dataset.state_frame.astype(np.int64)
        floor = np.zeros_like(frame)
        np.maximum.at(floor, dataset.target, frame[dataset.source] + 1)
        return cls(frame, np.minimum(floor, frame), length, stride)

    def numbers(self, states: Indices | slice) -> Indices:
        """(n, length) the frame numbers of these states' clips."""
        back = np.arange(self.length - 1, -1, -1) * self.stride
        clips: Indices = np.maximum(self.frame[states, None] - back, self.floor[states, None])
        return clips

    def facts(self) -> dict[str, int]:
        """What a report says of the clips; nothing, for single frames."""
        return {"clip length": self.length, "clip stride": self.stride} if self.length > 1 else {}

    def notices(self, encoder: str) -> tuple[Notice, ...]:
        """A warning if clips had to be cut short to stay inside their transitions."""
        span = (self.length - 1) * self.stride + 1
        cut = int(np.sum((self.frame - self.floor + 1 < span) & (self.floor > 0)))
        if not cut:
            return ()
        message = (
            f"{encoder}: {cut:,} of {len(self.frame):,} clips would span {span} frames and reach "
            "the other end of a transition, so they repeat their earliest permitted frame. Use a "
            "longer --gap, or a smaller --clip-length or --clip-stride, to avoid that."
        )
        return (Notice("clips-shortened", message),)
