"""Which stretch of which video belongs to a LeRobot episode."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.data.media.video import VideoIndex, VideoTrack, video_index
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.readers.lerobot_layout import Episodes, Files, column_name
from lamaudit.data.readers.video_rows import SLACK
from lamaudit.data.recording import Unreadable

_MEND = "Mend file_index, from_timestamp and to_timestamp in the table under meta/episodes."


@dataclass(frozen=True, eq=False)
class Camera:
    """One camera's videos. ``fps`` is the rate of the rows, which the videos need not share."""

    root: Path
    name: str
    files: Files
    episodes: Episodes
    fps: float | None
    _stretches: dict[str, dict[int, tuple[int, int]]] = field(default_factory=dict)

    def file(self, episode: int) -> str | None:
        """The video that holds an episode, if it is there."""
        return self.files.holding(episode, self.episodes.get(episode, {}), f"videos/{self.name}")

    def video(self, episode: int, rows: int, log: ReadLog) -> VideoTrack:
        """All frames of an episode that has this many rows, and none of another."""
        file = str(self.file(episode))
        path = self.root / file
        index = video_index(path)
        alone = len(self.episodes) <= 1 and rows == len(index.times)
        if not self.files.shared or alone:
            return VideoTrack(path, len(index.times))
        if file not in self._stretches:
            self._stretches[file] = self._divide(file, index, log)
        if episode not in self._stretches[file]:
            raise InputError(
                f"nothing says where episode {episode} starts among its {len(index.times)} frames",
                f"Add videos/{self.name}/from_timestamp to the table under meta/episodes.",
                path,
            )
        first, end = self._stretches[file][episode]
        return VideoTrack(path, max(0, end - first), first)

    def _seconds(self, episodes: list[int], column: str) -> Floats:
        """A column of times in the episode table; NaN where it has none."""
        name = column_name(f"videos/{self.name}/{column}")
        return np.array([self.episodes[episode].get(name) for episode in episodes], float)

    @cached_property
    def _members(self) -> dict[str | None, list[int]]:
        """The episodes that the table puts in each video, in their order there."""
        episodes = sorted(self.episodes)
        members: dict[str | None, list[int]] = {}
        for place in np.argsort(self._seconds(episodes, "from_timestamp"), kind="stable"):
            members.setdefault(self.file(episodes[place]), []).append(episodes[place])
        return members

    def _divide(self, file: str, index: VideoIndex, log: ReadLog) -> dict[int, tuple[int, int]]:
        """The first frame and the exclusive end of each episode in a shared video."""
        episodes, total = self._members.get(file, []), len(index.times)
        lengths = np.array([int(self.episodes[n].get("length") or 0) for n in episodes])
        starts, stops = (self._seconds(episodes, f"{end}_timestamp") for end in ("from", "to"))
        pace = index.fps / (self.fps or index.fps)
        edges = np.append(starts, stops[-1:]) * index.fps
        # Offsets are sums of durations, and may drift. Those that tile the video exactly have not.
        tiled = np.allclose(stops * index.fps, edges[1:], 0, 0.1) and np.allclose(
            edges, [0, *np.rint(edges[1:-1]), total], 0, 0.1
        )
        for frames in () if tiled else (lengths, np.rint(lengths * pace).astype(int)):
            if frames.sum() == total:
                ends = frames.cumsum().tolist()
                return dict(zip(episodes, zip([0, *ends], ends, strict=False), strict=True))
        if not episodes or np.isnan(starts).any():
            return {}
        first = _frames_at(starts, index)
        if np.isnan(stops).any():
            end = first + np.rint((lengths - 1) * pace).astype(int) + 1
            limit = np.append(first[1:], total)
        else:
            # Some writers give the last frame's time, and not the time after it.
            inclusive = np.allclose((stops - starts) * index.fps, (lengths - 1) * pace, 0, 0.25)
            end = _frames_at(stops, index) + (inclusive and not tiled)
            limit = np.minimum(end, np.append(first[1:], total))
        excess = int(end.max()) - total if len(episodes) > 1 or first[0] else 0
        if (np.diff(first) == 0).any() or (
            not np.isnan(stops).any() and _overlap(first, end, pace)
        ):
            raise self._contradiction(file, "gives the same frames to several episodes")
        if excess > SLACK * pace:
            raise self._contradiction(file, f"runs {excess} frames past the video's {total}")
        if excess > 0:
            # Whichever episode lacks the frames, this keeps each from reading into the next.
            limit[:-1] -= excess
            log.warn(
                "short-video",
                f"{file} has {excess} frames fewer than its episodes, and it is not known where. "
                "Each episode in it was shortened by as many, and may be off by as many.",
            )
        return dict(zip(episodes, zip(first.tolist(), limit.tolist(), strict=True), strict=True))

    def _contradiction(self, file: str, fault: str) -> InputError:
        """The table is wrong about this video, so none of its episodes can be trusted."""
        cause = f"the episode table {fault}"
        if unnamed := [name for name in self.files.shared.values() if name not in self._members]:
            cause += f", and no episode names {some(unnamed)}, as happens when sets are merged"
            return InputError(cause, _MEND, self.root / file)
        remedy = f"{_MEND} --skip-unreadable leaves out all episodes of this video."
        return Unreadable(cause, remedy, self.root / file)


def _overlap(first: Indices, end: Indices, pace: float) -> bool:
    return bool((end[:-1] - first[1:] > SLACK * pace).any())


def _frames_at(seconds: Floats, index: VideoIndex) -> Indices:
    """The frames at these times, counting on past the end of the video."""
    beyond = np.rint((seconds - index.times[-1]) * index.fps - 1).clip(0, 2**52).astype(np.int64)
    return np.asarray(index.times.searchsorted(seconds - 0.5 / index.fps) + beyond)
