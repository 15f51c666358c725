"""Cutting a recording into windows of a fixed gap."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Recording
from lamaudit.data.settings import DataSettings

ASSUMED_FPS = 10.0


def nearest_frames(times: Floats, moments: Floats) -> Indices:
    """The frames closest to these moments."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, moments)


def cut_windows(
    recording: Recording, settings: DataSettings, log: ReadLog
) -> tuple[Indices, Indices]:
    """The source and target frames: 0 to gap, stride to stride + gap, and so on."""
    length = recording.length or 0
    if settings.gap is None and recording.times is not None:
        return _timed_windows(recording.times, settings, log)
    gap = settings.gap or _gap_in_frames(recording.fps, settings.gap_seconds, log)
    start = np.arange(0, max(0, length - gap), settings.stride or gap)
    return start, start + min(gap, length)


def _gap_in_frames(fps: float | None, seconds: float, log: ReadLog) -> int:
    gap = max(1, round(min(seconds * (fps or ASSUMED_FPS), 1e9)))
    if fps is None:
        log.warn(
            "assumed-frame-rate",
            f"The data stores no frame rate. {ASSUMED_FPS:g} a second was assumed, which makes "
            f"the gap {gap} frames. Set --fps or --gap.",
        )
    return gap


def _timed_windows(times: Floats, settings: DataSettings, log: ReadLog) -> tuple[Indices, Indices]:
    """Windows of equal duration, where equal frame counts would not be."""
    seconds = max(settings.gap_seconds, times[-1] / len(times) / 2)
    if settings.stride is None:
        moments = np.arange(0, times[-1] + 1e-6, seconds)
    else:
        moments = times[:: settings.stride]
    moments = moments[moments + seconds <= times[-1] + 1e-6]
    start, end = nearest_frames(times, moments), nearest_frames(times, moments + seconds)
    log.drop("windows without a new frame", np.count_nonzero(start == end))
    return start[start < end], end[start < end]
