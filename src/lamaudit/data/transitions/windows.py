"""Cutting a recording into windows of a fixed gap."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Recording
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.timeline import FrameTimeline

ASSUMED_FPS = 10.0


def nearest_frames(times: Floats, moments: Floats) -> Indices:
    """The frames closest to these moments."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, moments)


def cut_windows(
    recording: Recording, timeline: FrameTimeline, settings: DataSettings, log: ReadLog
) -> tuple[Indices, Indices]:
    """The source and target frames: 0 to gap, stride to stride + gap, and so on."""
    first, length = timeline.first, timeline.length
    if settings.gap is None and recording.times is not None and first < length:
        start, end = _timed_windows(recording.times[first:] - recording.times[first], settings, log)
        return start + first, end + first
    gap = settings.gap or _gap_in_frames(recording.fps, settings.gap_seconds, log)
    start = np.arange(first, max(0, length - gap), settings.stride or gap)
    end = start + min(gap, length)
    filmed = timeline.has(start) & timeline.has(end)
    log.drop("windows without their frames", np.count_nonzero(~filmed))
    return start[filmed], end[filmed]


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
