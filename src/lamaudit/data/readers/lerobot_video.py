"""Which frames of which video belong to a LeRobot episode."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.data.media.video import VideoIndex, VideoTrack, video_index
from lamaudit.data.read_log import ReadLog
from lamaudit.data.readers.lerobot_layout import Episodes, Files, column_name
from lamaudit.data.recording import unreadable


@dataclass(frozen=True, eq=False)
class Camera:
    """One camera's videos. Frames go by number, since ``timestamp`` may be wall-clock time."""

    root: Path
    name: str
    files: Files
    episodes: Episodes

    def file(self, episode: int) -> str | None:
        """The video that holds an episode, if it is there."""
        return self.files.holding(episode, self.episodes.get(episode, {}), f"videos/{self.name}")

    def track(self, episode: int, frames: Indices, fps: float | None, log: ReadLog) -> VideoTrack:
        """The episode's frames; fewer than its rows, ``frames``, if the video ends early."""
        path = self.root / str(self.file(episode))
        index = video_index(path)
        total = len(index.times)
        if self.files.shared:
            first = self._first_frame(episode, len(frames), index, path)
            return VideoTrack(path, max(0, min(len(frames), total - first)), first)
        if total <= len(frames) or not len(frames):
            return VideoTrack(path, min(total, len(frames)))
        unbroken = (
            frames[-1] - frames[0] == len(frames) - 1 and 0 <= frames[0] <= frames[-1] < total
        )
        if not unbroken or abs(index.fps / (fps or index.fps) - 1) > 0.01:
            cause = f"the lengths differ: {total} frames at {index.fps:g} a second"
            raise unreadable(f"{cause}, for {len(frames)} rows that do not line up with them", path)
        log.drop("video frames without a row", total - len(frames))
        log.warn(
            "longer-video",
            f"{path} has {total} frames for {len(frames)} rows, and others may too. "
            "Frames were matched to rows by frame_index.",
        )
        return VideoTrack(path, len(frames), int(frames[0]))

    def _offset(self, episode: int) -> float | None:
        row = self.episodes.get(episode, {})
        seconds = row.get(column_name(f"videos/{self.name}/from_timestamp"))
        return None if seconds is None else float(seconds)

    @cached_property
    def _packed(self) -> tuple[dict[int, int], dict[str | None, int]]:
        """Each episode's first frame if episodes lie end to end, and each file's length if so."""
        firsts: dict[int, int] = {}
        totals: dict[str | None, int] = {}
        for episode in sorted(self.episodes, key=lambda n: (self._offset(n) or 0, n)):
            file = self.file(episode)
            firsts[episode] = totals.get(file, 0)
            totals[file] = firsts[episode] + int(self.episodes[episode].get("length") or 0)
        return firsts, totals

    def _first_frame(self, episode: int, length: int, index: VideoIndex, path: Path) -> int:
        firsts, totals = self._packed
        # Offsets are sums of durations, and drift. Lengths that fill the file exactly do not.
        if episode in firsts and totals[self.file(episode)] == len(index.times):
            return firsts[episode]
        seconds = self._offset(episode)
        if seconds is not None:
            return int(index.times.searchsorted(seconds - 0.5 / index.fps))
        if length == len(index.times) and len(self.episodes) <= 1:
            return 0
        raise InputError(
            f"nothing says where episode {episode} starts among its {len(index.times)} frames",
            f"Add videos/{self.name}/from_timestamp to the table under meta/episodes.",
            path,
        )
