"""The motion of a data set's transitions, which stands in for actions, and its cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices, Mask
from lamaudit.core.hashing import digest
from lamaudit.core.prefetch import map_ahead
from lamaudit.core.storage.store import Entry, MissingEntry, Store
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import Dataset, Frames
from lamaudit.data.formats import larybench
from lamaudit.data.media.frames import frames_key
from lamaudit.features.feeding import read_frames
from lamaudit.features.flow import FRAME, SHIFT, THINGS, opencv, shrunk, step_motion
from lamaudit.jobs.devices import available_cpus

MOTION_VERSION = 2
"""Raise it whenever the same two frames come to give other numbers."""

_STEPS, _LONGEST_STEP = 16, 4
_PERSISTS, _NEGLIGIBLE, _LITTLE_ELSE = 0.2, 0.1, 0.25

STILL, RIDING, SHAKEN, DRIFTING, BLANK = "still", "riding", "shaken", "drifting", "blank"

_Step = tuple[int, int]


def _spans(source: int, target: int, length: int) -> tuple[list[_Step], list[_Step], list[_Step]]:
    """A transition's steps, and those of its two halves. A single one is set beside its neighbour.

    Steps go from frame to frame; in a long transition, over up to four frames at a time.
    """
    size = min(max(1, -(-(target - source) // _STEPS)), _LONGEST_STEP)
    steps = list(pairwise([*range(source, target, size), target])) or [(source, target)]
    if len(steps) > 1:
        return steps, steps[: len(steps) // 2], steps[len(steps) // 2 :]
    neighbour = (target, target + 1) if target + 1 < length else (max(source - 1, 0), source)
    return steps, steps, [neighbour]


def _flows(frames: Frames, recording: int, steps: set[_Step]) -> Iterator[tuple[_Step, Array]]:
    """Each step's (cameras, 6) motion. A frame is held only while a step needs it."""
    numbers, last_use = sorted({number for step in steps for number in step}), dict(sorted(steps))
    recent: dict[int, list[Array]] = {}
    for number, views in zip(numbers, read_frames(frames, recording, numbers), strict=True):
        recent = {at: small for at, small in recent.items() if last_use.get(at, at) >= number}
        recent[number] = now = [shrunk(view) for view in views]
        for earlier, before in recent.items():
            if (earlier, number) in steps:
                yield (earlier, number), np.array(list(map(step_motion, before, now)))


def _known_flows(
    frames: Frames, recording: int, steps: set[_Step], store: Store | None
) -> dict[_Step, Array]:
    """The same through the cache, whose entry for some frames gains the steps that it lacks."""
    if store is None:
        return dict(_flows(frames, recording, steps))
    content = frames_key(frames, recording, np.unique(list(steps)))
    key = f"motion/{digest(MOTION_VERSION, opencv().__version__, content)}"
    known: dict[_Step, Array] = {}
    with suppress(MissingEntry):
        arrays = store.read(key).arrays
        known = dict(zip(map(tuple, arrays["steps"].tolist()), arrays["motion"], strict=True))
    if missing := steps - known.keys():
        known.update(_flows(frames, recording, missing))
        arrays = {"steps": np.array(list(known)), "motion": np.stack(list(known.values()))}
        store.write(key, Entry(arrays))
    return known


def _size(rows: Floats) -> float:
    """The root of the summed variances of the columns."""
    return float(np.sqrt(rows.var(axis=0).sum()))


@dataclass(frozen=True, eq=False)
class Motion:
    """The optical flow of n transitions, as the six ``MOTION_NAMES`` of each camera.

    A camera's numbers are NaN where it shows a scene cut or a blank frame.

    Attributes:
        total: (n, cameras, 6) summed from the source to the target.
        halves: (n, cameras, 2, 6) over two spans of time, one right after the other.
        typical: (n,) the transitions by which the cameras are judged, such as those of training.
    """

    total: Floats
    halves: Floats
    typical: Mask

    def _rows(self, camera: int) -> Mask:
        return np.asarray(self.typical & np.isfinite(self.total[:, camera, 0]))

    def _things(self, camera: int) -> Floats:
        """(n, 2) the things' motion, less as much of the frame's shift as they follow.

        All of them follow a shaken camera, and none follows a background that slides behind them.
        """
        things, shift = self.total[:, camera, THINGS], self.total[:, camera, SHIFT]
        rows = self._rows(camera)
        centred = shift[rows] - shift[rows].mean(axis=0)
        left_behind = -np.vdot(things[rows], centred) / (np.vdot(centred, centred) or 1)
        return np.asarray(things + np.clip(left_behind, 0, 1) * shift)

    def persistence(self, camera: int) -> float:
        """How the frame's motion correlates with its motion a moment later.

        It is -0.5 for a jolt in every frame, 0 for a random walk, and above 0 for a steered camera.
        """
        halves = self.halves[self.typical, camera, :, FRAME]
        halves = halves[np.isfinite(halves).all(axis=(1, 2))]
        early, late = (halves - halves.sum(axis=0) / max(len(halves), 1)).swapaxes(0, 1)
        return float(np.vdot(early, late) / (np.linalg.norm(early) * np.linalg.norm(late) or 1))

    def _kind(self, camera: int) -> str:
        rows = self._rows(camera)
        if 2 * rows.sum() <= self.typical.sum():
            return BLANK
        frame, things = _size(self.total[rows, camera, FRAME]), _size(self._things(camera)[rows])
        if frame <= _NEGLIGIBLE * things:
            return STILL
        if (persistence := self.persistence(camera)) < -_PERSISTS:
            return SHAKEN
        # Random actions move a riding camera at random too, but then little else moves.
        return RIDING if persistence > _PERSISTS or things < _LITTLE_ELSE * frame else DRIFTING

    @cached_property
    def kinds(self) -> list[str]:
        """What each camera is taken for. One that is mostly NaN is ``BLANK``."""
        return [self._kind(camera) for camera in range(self.total.shape[1])]

    def only(self, camera: int) -> Motion:
        """That of one camera."""
        return Motion(self.total[:, [camera]], self.halves[:, [camera]], self.typical)

    def counted(self) -> tuple[Floats, tuple[str, ...]]:
        """(n, M) the motion that stands in for the action, and each column's part of the picture.

        The frame's motion counts only for a ``RIDING`` camera. No column is standardised: all are
        distances in the frame, so one that holds only noise weighs next to nothing. A row is all
        NaN if any camera that counts has none.
        """
        columns: list[Floats] = [np.empty((len(self.total), 0))]
        parts = []
        for camera, kind in enumerate(self.kinds):
            if kind == RIDING:
                columns.append(self.total[:, camera, FRAME])
                parts += ["frame"] * 4
            if kind != BLANK:
                columns.append(self._things(camera))
                parts += ["things"] * 2
        joined = np.hstack(columns)
        return np.where(np.isfinite(joined).all(1, keepdims=True), joined, np.nan), tuple(parts)


def transition_motion(dataset: Dataset, transitions: Indices, store: Store | None = None) -> Motion:
    """Measure these transitions, and decode no other. The cameras are judged by all of them.

    Args:
        store: The cache, if one is to be used.

    Raises:
        InputError: OpenCV is not installed.
    """
    frames, cv2 = dataset.frames, opencv()
    assert frames is not None
    ends, owner = dataset.state_frame[dataset.pairs(transitions)], dataset.recording[transitions]
    has_ends_alone, none = (
        dataset.facts.get("format") == larybench.FORMAT,
        np.zeros((len(frames.cameras), 6)),
    )

    def of_recording(recording: int) -> Floats:
        length, pairs = frames.length(recording), ends[owner == recording].tolist()
        spans = [([(a, b)], [], []) if has_ends_alone else _spans(a, b, length) for a, b in pairs]
        needed = {step for three in spans for span in three for step in span}
        flows = _known_flows(frames, recording, needed, store)
        return np.array(
            [[sum(map(flows.__getitem__, span), none) for span in three] for three in spans]
        )

    recordings, threads = np.unique(owner).tolist(), cv2.getNumThreads()
    sums = np.empty((len(transitions), 3, *none.shape))
    cv2.setNumThreads(1)  # The frames are too small to share out, so recordings are.
    try:
        found = map_ahead(of_recording, recordings, available_cpus())
        for at, rows in enumerate(tracked("Measuring motion", found, len(recordings))):
            sums[owner == recordings[at]] = rows
    finally:
        cv2.setNumThreads(threads)
    return Motion(sums[:, 0], sums[:, 1:].swapaxes(1, 2), np.ones(len(transitions), bool))
