"""Which frame of a video belongs to each row of a table, such as an episode's actions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats, Indices, Mask
from lamaudit.data.media.video import VideoTrack, video_index
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import unreadable
from lamaudit.data.transitions.windows import nearest_frames

SLACK = 2
"""By this many rows a video may end early or late."""

_EXACT_SECONDS = 0.002


@dataclass(frozen=True, eq=False)
class RowTimes:
    """When an episode's T rows were taken.

    Attributes:
        numbers: (T,) increasing frame numbers, which count at ``fps`` if that is known.
        stamps: (T,) seconds, which may be wall-clock time.
    """

    numbers: Indices
    fps: float | None = None
    stamps: Floats | None = None


@dataclass(frozen=True, eq=False)
class Match:
    """The frame of each row, or -1; and the rows' numbers by the clock that found them."""

    frames: Indices
    numbers: Indices

    @property
    def fits(self) -> bool:
        """Whether the video lasts as long as the rows do."""
        return bool((self.frames[-SLACK - 1 :] >= 0).any() and (self.frames >= 0).mean() >= 0.5)

    def reaches(self, count: int) -> bool:
        """Whether the rows last as long as a video of ``count`` frames does."""
        found = self.frames[self.frames >= 0]
        pace = max(1.0, float(np.median(np.diff(found)))) if len(found) > 1 else 1.0
        return self.fits and bool(count - 1 - found[-1] < (SLACK + 1) * pace)


def match_rows(video: VideoTrack, rows: RowTimes, where: object, log: ReadLog) -> Match:
    """Join rows to a stretch of video.

    With as many frames as rows, each row has its own frame, whatever the clocks say. Otherwise
    rows go by their numbers or their timestamps, whichever fits the video's duration.
    """
    count, total = video.length, len(rows.numbers)
    in_turn = Match(np.where(np.arange(total) < count, np.arange(total), -1), rows.numbers)
    if count == total or not total:
        return in_turn
    match = _by_time(video, rows, where, log) if count > 1 else None
    if match is None or not match.fits:
        if abs(count - total) <= SLACK:
            return in_turn
        raise unreadable(f"the lengths differ: {total} rows, {count} video frames", where)
    covered = int(np.ptp(match.frames[match.frames >= 0])) + 1
    if not match.reaches(count) or covered <= total < count:
        log.drop("video frames without a row", count - covered)
        log.warn(
            "longer-video",
            f"{where} has {count} video frames for {total} rows, and others may too. Rows were "
            "matched to frames by their numbers and times.",
        )
    return match


def _by_time(video: VideoTrack, rows: RowTimes, where: object, log: ReadLog) -> Match | None:
    index = video_index(video.path)
    times = index.times[video.first : video.first + video.length]
    times = times - times[0]
    period = float(np.median(np.diff(times))) if index.variable_rate else 1 / index.fps
    same_rate = rows.fps is None or abs(period * rows.fps - 1) < 0.01
    fps = 1 / period if rows.fps is None or same_rate else rows.fps
    if not same_rate:
        log.facts["video_fps"] = round(1 / period, 3)

    def frames_at(moments: Floats) -> Indices:
        frames = nearest_frames(times, moments)
        return np.where(np.abs(times[frames] - moments) < 0.51 * period, frames, -1)

    by_number = Match(frames_at(rows.numbers / fps), rows.numbers)
    # A video that is stamped by the wall clock has no rate for numbers to count at.
    clockwork = not index.variable_rate or np.abs((times / period + 0.5) % 1 - 0.5).max() < 0.2
    near_total = abs(video.length - len(rows.numbers)) <= SLACK
    stamps = rows.stamps
    if stamps is None or not (np.diff(stamps) > 0).all():
        return by_number if clockwork or not near_total else None
    stamps = stamps - stamps[0] if stamps[0] > times[-1] else stamps
    counted = np.rint(stamps * fps).astype(np.int64)
    by_stamp = Match(frames_at(stamps), counted if np.diff(counted).all() else rows.numbers)
    off_frames = np.abs(times[nearest_frames(times, stamps)] - stamps)
    exact = np.mean(np.minimum(off_frames, np.abs(stamps - counted / fps)) < _EXACT_SECONDS) > 0.9
    if not exact and not clockwork and near_total:
        return None
    fit = [(each.fits, each.reaches(video.length)) for each in (by_number, by_stamp)]
    if np.array_equal(by_number.frames, by_stamp.frames) or fit[0] > fit[1]:
        return by_number
    if not exact and (fit[0] == fit[1] or not fit[1][1]):
        return by_number
    # Rows that were numbered anew say nothing, whereas exact timestamps do.
    renumbered = np.array_equal(rows.numbers, np.arange(len(rows.numbers)))
    if (exact and renumbered) or (fit[1] > fit[0] and (exact or not same_rate)):
        return by_stamp
    if not by_stamp.fits:
        return None
    row = int(np.argmax(by_number.frames != by_stamp.frames))
    raise unreadable(
        f"frame numbers and timestamps disagree, and the video's {video.length} frames do not "
        f"settle it: row {row} has the number {rows.numbers[row]} and the time {stamps[row]:g} s",
        where,
    )


def rows_with_frames(matches: Sequence[Match], count: int, log: ReadLog) -> Mask:
    """Which of ``count`` rows have a frame in every video. The others are counted."""
    kept = np.ones(count, bool)
    for match in matches:
        kept &= match.frames >= 0
    end = len(np.trim_zeros(kept, "b"))
    log.drop("rows past the end of their video", count - end)
    log.drop("rows without a video frame", end - np.count_nonzero(kept))
    return kept
