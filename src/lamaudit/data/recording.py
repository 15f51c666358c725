"""What every reader yields: recordings, described in one way."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Image
from lamaudit.data.layout.description import Layout

CLOCK_READING = 1e8
"""A frame number or a state above this is a time since 1970."""


class Unreadable(InputError):
    """A damaged file, which ``--skip-unreadable`` can leave out."""


def unreadable(cause: str, where: object) -> Unreadable:
    """The error for a damaged recording."""
    remedy = "Fetch or write it again, or leave its recording out with --skip-unreadable."
    return Unreadable(cause, remedy, where)


class Track(Protocol):
    """One camera of one recording. It can be pickled, and holds no open file."""

    @property
    def length(self) -> int:
        """The number of frames."""

    def fingerprint(self) -> str:
        """A hash of the content."""

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        """The (H, W, C) rows with these increasing numbers; a stack or alpha adds channels."""


@runtime_checkable
class FileTrack(Protocol):
    """A track that can tell whether some of its frames have changed, without reading them."""

    def file_states(self, numbers: Sequence[int]) -> object:
        """The ``file_state`` of all that holds these frames; None if that cannot be told."""

    def part_fingerprint(self, numbers: Sequence[int]) -> str:
        """A hash that covers these frames, and reads as little else as the format allows."""


class Segment(NamedTuple):
    """An annotated stretch. ``end`` is the time of the state after it."""

    start: float
    end: float
    label: str = ""

    @property
    def skipped(self) -> bool:
        """Whether negative times mark it as a step that was never performed."""
        return self.start < 0 and self.end < 0


@dataclass(frozen=True, eq=False)
class Recording:
    """One episode or video of T frames.

    Attributes:
        length: T, or None for annotations without video.
        fps: Frames a second; with ``numbers``, the rate at which those count.
        numbers: (T,) the increasing numbers that the data gives the frames, if it does.
        times: (T,) seconds from the first frame, where the frame rate varies.
        features: (T, D) observations that need no encoder.
        actions: (T, A) or (T - 1, A), times ``steps_per_frame`` rows. A filler is NaN.
        channel_order: ``bgr`` if the frames themselves show that red and blue are swapped.
        pose: (T, P) the robot's own state, which reveals idleness and absolute actions.
        segments: Annotations; without them, the recording is cut into windows.
        segment_fps: Segment times per second: 1 for seconds, None for this recording's frames.
        label: The label of every window.
    """

    length: int | None = None
    fps: float | None = None
    numbers: Indices | Floats | None = None
    times: Floats | None = None
    tracks: tuple[Track, ...] = ()
    features: Array | None = None
    actions: Array | None = None
    steps_per_frame: int = 1
    channel_order: str = "rgb"
    pose: Array | None = None
    segments: Sequence[Segment] | None = None
    segment_fps: float | None = 1.0
    label: str = ""
    split: str = ""
    group: str = ""


@dataclass(frozen=True, eq=False)
class Collection:
    """The recordings of a data set by name, each opened only if it is used.

    Attributes:
        partly_timed: Whether only some recordings have a frame rate, so ``--fps`` is for the rest.
        official: Whether the splits are the makers', which the user cannot be asked to mend.
        places: The split and the group of each recording, where they are known without opening
            it. A sample can then be chosen before anything is opened.
        clue: Gives for a name, without opening it, something in which exact copies agree, such
            as a file's size; None if there is nothing.
    """

    format: str
    recordings: Mapping[str, Callable[[], Recording]]
    layout: Layout = field(default_factory=Layout)
    action_names: tuple[str, ...] = ()
    partly_timed: bool = False
    official: bool = True
    places: Mapping[str, tuple[str, str]] | None = None
    clue: Callable[[str], Hashable] | None = None
