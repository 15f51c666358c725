"""Small data sets of frames, which remember what was read from them."""

from dataclasses import dataclass, field

import numpy as np

from lamaudit.core.hashing import digest
from lamaudit.data.dataset import Dataset
from lamaudit.data.recording import Unreadable


@dataclass(eq=False)
class Footage:
    """One (frames, cameras, height, width, 3) array a recording."""

    videos: list
    broken: tuple = ()
    reads: list = field(default_factory=list)

    @property
    def cameras(self):
        return tuple(f"camera{index}" for index in range(self.videos[0].shape[1]))

    def length(self, recording):
        return len(self.videos[recording])

    def fingerprint(self, recording):
        return digest(self.videos[recording])

    def read(self, recording, numbers):
        assert list(numbers) == sorted(set(numbers))
        for number in numbers:
            if recording in self.broken and number > 0:
                raise Unreadable("cannot be decoded", "Download it again.", f"{recording}.mp4")
            self.reads.append((recording, number))
            yield tuple(self.videos[recording][number])


def noise(recordings=3, frames=13, cameras=1, size=(32, 48), seed=0):
    shape = (recordings, frames, cameras, *size, 3)
    return Footage(list(np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)))


def with_spans(footage, spans):
    """A data set with these (source frame, target frame) transitions in every recording."""
    count = len(footage.videos)
    frames, ends = np.unique(np.ravel(spans), return_inverse=True)
    states = np.concatenate([ends.reshape(-1, 2) + n * len(frames) for n in range(count)])
    state_frame = np.tile(frames, count)
    return Dataset(
        name="footage",
        recordings=tuple(f"r{n}" for n in range(count)),
        recording_split=np.array(["train"] * count),
        recording_group=np.arange(count),
        state_recording=np.repeat(np.arange(count), len(frames)),
        state_frame=state_frame,
        source=states[:, 0],
        target=states[:, 1],
        start=state_frame[states[:, 0]].astype(float),
        end=state_frame[states[:, 1]].astype(float),
        following=np.full(len(states), -1),
        frames=footage,
    )


def windows(footage, gap):
    return with_spans(footage, [(t, t + gap) for t in range(0, footage.length(0) - gap, gap)])


def as_states(frames, spans):
    """One recording of these (T, height, width, 3) frames."""
    return with_spans(Footage([frames[:, None]]), spans)
