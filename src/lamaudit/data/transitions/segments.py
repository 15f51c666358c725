"""Turning a recording's annotated segments into transitions, by stated rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices, Mask
from lamaudit.core.errors import InputError
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Recording, Segment
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.timeline import FrameTimeline
from lamaudit.data.transitions.windows import nearest_frames

PAST_THE_END = "segments past the end of the video"
WITHOUT_FRAMES = "segments without their frames"
_SLACK_SECONDS = 1.0
_CLOCK_WITHOUT_VIDEO = 1000.0


def label_runs(labels: Iterable[tuple[int, str]]) -> list[Segment]:
    """The runs of equal labels among numbered frames; each ends on the next one's first frame."""
    runs: list[Segment] = []
    for label, members in groupby(labels, key=itemgetter(1)):
        frames = [frame for frame, _ in members]
        if runs:
            runs[-1] = runs[-1]._replace(end=frames[0])
        runs.append(Segment(frames[0], frames[-1] + 1, label))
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


def _numbers_a_second(
    name: str, recording: Recording, timeline: FrameTimeline, settings: DataSettings
) -> float:
    """The rate at which the frames' numbers count, which places times that are in seconds."""
    where = f"recording {name}"
    if timeline.step != 1 and (settings.fps or not recording.fps):
        if not settings.segment_fps:
            cause = f"has times in seconds, but its frame numbers advance by {timeline.step:g}"
            remedy = "Give the rate at which those numbers count with --segment-fps."
            raise InputError(cause, remedy, where)
        return settings.segment_fps
    if recording.fps:
        return recording.fps * timeline.step
    if recording.length is None and recording.segment_fps is not None:
        return _CLOCK_WITHOUT_VIDEO
    cause = "has times in seconds, but its frames have no frame rate"
    raise InputError(cause, "Give the rate with --fps.", where)


def _places(
    name: str, times: Floats, recording: Recording, timeline: FrameTimeline, settings: DataSettings
) -> tuple[Indices, Mask, Mask]:
    """The places of the (n, 2) times, and which segments end too late, or lack a frame."""
    rate = recording.segment_fps
    timed = rate is not None or settings.segment_margin
    fps = _numbers_a_second(name, recording, timeline, settings) if timed else 0.0
    margin = np.array([-1, 1]) * settings.segment_margin
    exact = times if rate is None else times / rate * fps
    if not recording.length:
        frames = np.rint(np.clip(exact + margin * fps, 0, 2**52)).astype(np.int64)
        return frames, np.full(len(frames), recording.length == 0), np.zeros(len(frames), bool)
    start, end = timeline.place_of(exact).T
    late = end > timeline.length + _SLACK_SECONDS * (recording.fps or 1)
    if recording.times is None or rate is None:
        places = np.rint(timeline.place_of(exact + margin * fps))
    else:
        places = nearest_frames(recording.times, times / rate + margin)
    places = places.clip(timeline.first, timeline.length - 1).astype(np.int64)
    return places, late, (np.rint(start) < 0) | ~timeline.has(places).all(axis=1)


def cut_segments(
    name: str, recording: Recording, timeline: FrameTimeline, settings: DataSettings, log: ReadLog
) -> tuple[Indices, Indices, Array]:
    """The source frame, target frame and label of each segment, in time order."""
    segments = _tidy(recording.segments or (), settings, log)
    times = np.array([segment[:2] for segment in segments], float).reshape(-1, 2)
    frames, late, unfilmed = _places(name, times, recording, timeline, settings)
    if recording.length and (timeline.numbers[0] or timeline.step != 1):
        log.warn(
            "numbered-frames",
            f"The frames of {name} are numbered {some(f'{n:g}' for n in timeline.numbers[:3])}, "
            "and so on. Segments were joined to the nearest frames by those numbers.",
        )
    kept: dict[tuple[int, int], str] = {}
    reached = 0.0
    for place, (segment, (start, end)) in enumerate(zip(segments, frames.tolist(), strict=True)):
        overlaps = segment.start < reached
        if late[place]:
            log.drop(PAST_THE_END)
        elif unfilmed[place]:
            log.drop(WITHOUT_FRAMES)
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
