"""Opening a collection's recordings one by one, and cutting them into transitions."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.progress import progress
from lamaudit.data.large_arrays import check_finite
from lamaudit.data.limits import check_limit
from lamaudit.data.names import subset
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording, Unreadable
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.segments import PAST_THE_END, cut_segments
from lamaudit.data.transitions.windows import cut_windows

_WINDOWS_IN_A_SHORT_RECORDING = 4
_QUIET_SECONDS = 3.0
FEWER = "Use --max-recordings, or a larger --stride."


@dataclass(frozen=True, eq=False)
class Cut:
    """A recording's n transitions. ``features`` and ``pose`` are (n, 2, D): source and target."""

    recording: Recording
    frames: Indices
    label: Array | None
    features: Floats | None
    pose: Floats | None


def cut_all(
    name: str, collection: Collection, offset: int, settings: DataSettings, log: ReadLog
) -> dict[str, Cut]:
    """The recordings that give a transition, by name."""
    before = deepcopy(log)
    cuts, longest = _cut_each(name, collection, offset, settings, log)
    gap_was_asked = settings.gap or settings.gap_seconds != DataSettings().gap_seconds
    if not cuts and longest > 1 and not gap_was_asked:
        vars(log).update(vars(before))
        gap = max(1, (longest - 1) // _WINDOWS_IN_A_SHORT_RECORDING)
        log.warn(
            "short-recordings",
            f"The default gap is longer than every recording (at most {longest} frames), so a gap "
            f"of {gap} was used. Choose one with --gap.",
        )
        cuts, _ = _cut_each(name, collection, offset, settings.model_copy(update={"gap": gap}), log)
    if cuts:
        return cuts
    counts = ", ".join(f"{count} {reason}" for reason, count in log.dropped.items())
    remedy = f"Use a smaller gap: the longest recording has {longest} frames."
    if not longest:
        remedy = " ".join(["Check the files.", *(notice.message for notice in log.warnings)])
    raise InputError(f"gives no transition ({counts or 'no recordings'})", remedy, name)


def _showing_progress(title: str, names: list[str]) -> Generator[str, None, None]:
    """The names, with a bar from the moment that going through them turns out to be slow."""
    rest, patience = deque(names), time.monotonic() + _QUIET_SECONDS
    while rest and time.monotonic() < patience:
        yield rest.popleft()
    if rest:
        with progress(title, len(rest)) as bar:
            for name in rest:
                yield name
                bar.advance(1)


def _cut_each(
    name: str, collection: Collection, offset: int, settings: DataSettings, log: ReadLog
) -> tuple[dict[str, Cut], int]:
    chosen = subset(collection.recordings, settings.max_recordings, settings.split_seed)
    log.drop("recordings past --max-recordings", len(collection.recordings) - len(chosen))
    cuts: dict[str, Cut] = {}
    skipped: list[str] = []
    total = longest = 0
    with closing(_showing_progress(f"Reading {name}", chosen)) as keys:
        for key in keys:
            try:
                cut = _cut(key, collection.recordings[key](), offset, settings, log)
            except Unreadable as error:
                if not settings.skip_unreadable:
                    raise
                skipped.append(f"{key} ({error.where}: {error.cause})")
            else:
                if cut.recording.segments is None:
                    longest = max(longest, cut.recording.length or 0)
                total += len(cut.frames)
                check_limit("transitions", total, name, FEWER)
                if len(cut.frames):
                    cuts[key] = cut
    log.drop("unreadable recordings", len(skipped))
    log.drop("recordings without a transition", len(chosen) - len(skipped) - len(cuts))
    log.count("recordings_left_out", len(collection.recordings) - len(cuts))
    if skipped:
        log.warn("unreadable-recordings", f"Left out as unreadable: {some(skipped, 50)}.")
    if late := log.dropped.get(PAST_THE_END, 0):
        cause = f"{late} of {late + total} segments end after their video does"
        remedy = "Check --segment-unit, --segment-fps and --fps, and that the videos are whole."
        if late > total / 4:
            raise InputError(cause, remedy, settings.segments or name)
        log.warn("segments-past-the-end", f"{cause}, and were left out. {remedy}")
    return cuts, longest


def _cut(name: str, recording: Recording, offset: int, settings: DataSettings, log: ReadLog) -> Cut:
    if settings.fps is not None:
        recording = replace(recording, fps=settings.fps, times=None)
    if settings.segment_fps is not None and recording.segment_fps != 1:
        recording = replace(recording, segment_fps=settings.segment_fps)
    if settings.skip_unreadable:
        for track in recording.tracks:
            deque(track.read(range(track.length)), maxlen=0)
    label = None
    if recording.segments is None:
        start, end = cut_windows(recording, settings, log)
    else:
        start, end, label = cut_segments(name, recording, settings, log)
    frames = np.stack([start, end], axis=1)
    if recording.actions is not None:
        check_finite(recording.actions, "the action", f"recording {name}", Unreadable)
        covered = (start + offset >= 0) & (end + offset <= len(recording.actions))
        log.drop("transitions without actions", np.count_nonzero(~covered))
        frames, label = frames[covered], None if label is None else label[covered]
    features = pose = None
    if recording.features is not None:
        check_limit("numbers in one state", recording.features.shape[1], name, "Pool them first.")
        features = np.asarray(recording.features[frames])
        if not np.isfinite(features).all():
            check_finite(recording.features, "the observation", f"recording {name}", Unreadable)
    if recording.pose is not None and np.isfinite(recording.pose).all():
        pose = recording.pose[frames]
    log.count("variable_rate_videos", recording.times is not None)
    segments = None if recording.segments is None else ()
    light = replace(recording, times=None, features=None, pose=None, segments=segments)
    return Cut(light, frames, label, features, pose)
