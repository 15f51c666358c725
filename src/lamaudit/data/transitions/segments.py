"""Turning a recording's annotated segments into transitions, by stated rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices, Mask
from lamaudit.core.errors import InputError
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Recording, Segment
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.windows import nearest_frames

PAST_THE_END = "segments past the end of the video"
_SLACK_SECONDS = 1.0
_CLOCK_WITHOUT_VIDEO = 1000.0


def label_runs(labels: Iterable[str]) -> list[Segment]:
    """The runs of equal per-frame labels; each ends on the frame where the next begins."""
    runs, start = [], 0
    for label, frames in groupby(labels):
        end = start + sum(1 for _ in frames)
        runs.append(Segment(start, end, label))
        start = end
    return runs


def _tidy(segments: Sequence[Segment], settings: DataSettings, log: ReadLog) -> list[Segment]:
    performed = [segment for segment in segments if not segment.skipped]
    log.drop("skipped steps", len(segments) - len(performed))
    background = {label.casefold() for label in settings.background if label}
    labelled = [segment for segment in performed if segment.label.casefold() not in background]
    log.drop("background segments", len(performed) - len(labelled))
    forward = [segment for segment in labelled if 0 <= segment.start <= segment.end < np.inf]
    log.drop("segments with impossible times", len(labelled) - len(forward))
    log.count("unsorted_recordings", any(a.start > b.start for a, b in pairwise(forward)))
    return sorted(forward)


def _frame_numbers(
    name: str, times: Floats, recording: Recording, settings: DataSettings
) -> tuple[Indices, Mask]:
    """The frames at the (n, 2) segment times, and which segments end well after the video."""
    margin = np.array([-1, 1]) * settings.segment_margin
    rate = recording.segment_fps
    fps = recording.fps
    if recording.length is None and rate is not None:
        fps = fps or _CLOCK_WITHOUT_VIDEO
    if fps is None and (rate is not None or settings.segment_margin):
        cause = "has times in seconds, but its frames have no frame rate"
        raise InputError(cause, "Give the rate with --fps.", f"recording {name}")
    exact = times if rate is None else times / rate * (fps or 1)
    frames = np.rint(np.clip(exact + margin * (fps or 0), 0, 2**52)).astype(np.int64)
    if recording.length is None:
        return frames, np.zeros(len(frames), bool)
    excess = exact[:, 1] - recording.length - _SLACK_SECONDS * (fps or 1)
    if recording.times is not None and rate is not None:
        frames = nearest_frames(recording.times, times / rate + margin)
    return frames.clip(max=recording.length - 1), excess > 0


def cut_segments(
    name: str, recording: Recording, settings: DataSettings, log: ReadLog
) -> tuple[Indices, Indices, Array]:
    """The source frame, target frame and label of each segment, in time order."""
    segments = _tidy(recording.segments or (), settings, log)
    times = np.array([segment[:2] for segment in segments], float).reshape(-1, 2)
    frames, late = _frame_numbers(name, times, recording, settings)
    kept: dict[tuple[int, int], str] = {}
    reached = 0.0
    for segment, (start, end), is_late in zip(segments, frames.tolist(), late, strict=True):
        overlaps = segment.start < reached
        if is_late:
            log.drop(PAST_THE_END)
        elif start >= end:
            log.drop("segments shorter than a frame")
        elif (start, end) in kept:
            log.drop("duplicate segments")
        elif overlaps and settings.overlaps == "drop":
            log.drop("overlapping segments")
        else:
            log.count("overlapping_segments", overlaps)
            kept[start, end], reached = segment.label, max(reached, segment.end)
    pairs = np.array(list(kept), np.int64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1], np.array(list(kept.values()), str)
