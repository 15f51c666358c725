"""Where a LeRobot data set keeps each episode: its files, and its stretch of each video.

The files are trusted over the declarations.

In a video that episodes share, offsets that tile it exactly are used. Failing that, episodes whose
lengths fill it exactly are laid end to end; otherwise timestamps are rounded to frames. A table
that overlaps or overruns the video, as after a bad merge, spoils all its episodes. An overrun of
one or two frames only shortens each. The next episode's frames are never read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.data.containers.parquet import open_parquet
from lamaudit.data.files import find, laid_out_as, read_json
from lamaudit.data.layout.video_rows import SLACK
from lamaudit.data.media.video import VideoIndex, VideoTrack, video_index
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Unreadable

DATA_TEMPLATES = (
    "data/chunk-{episode_chunk}/episode_{episode_index}.parquet",
    "data/chunk-{chunk_index}/file-{file_index}.parquet",
    "data/episode_{episode_index}.parquet",
)
VIDEO_TEMPLATES = (
    "videos/chunk-{episode_chunk}/{video_key}/episode_{episode_index}.mp4",
    "videos/{video_key}/chunk-{chunk_index}/file-{file_index}.mp4",
    "videos/{video_key}/chunk-{episode_chunk}/episode_{episode_index}.mp4",
    "videos/{video_key}/episode_{episode_index}.mp4",
)
_ROLES = {"camera": "key|cam|view", "chunk": "chunk", "file": "file", "episode": ""}

Episodes = dict[int, dict[str, Any]]
"""The declared episodes, with column names normalised as by ``column_name``."""
_MEND = "Mend file_index, from_timestamp and to_timestamp in the table under meta/episodes."


@dataclass(frozen=True)
class Files:
    """Files by episode or, if episodes share them, by chunk and file number."""

    by_episode: dict[int, str]
    shared: dict[tuple[int, int], str]

    def holding(self, episode: int, row: Mapping[str, Any], prefix: str) -> str | None:
        """An episode's file, going by its row in the episode table."""
        if self.by_episode:
            return self.by_episode.get(episode)
        file = row.get(column_name(f"{prefix}/file_index"))
        if file is None:
            return next(iter(self.shared.values())) if len(self.shared) == 1 else None
        return self.shared.get((int(row.get(column_name(f"{prefix}/chunk_index")) or 0), int(file)))


def column_name(name: str) -> str:
    """Writers spell ``data/file_index`` with a slash or an underscore."""
    return name.replace("/", "_")


def _pattern(template: str) -> re.Pattern[str]:
    pattern, used = "", set()
    for place, piece in enumerate(re.split(r"\{(\w*)[^}]*\}", template.replace("\\", "/"))):
        if place % 2 == 0:
            pattern += re.escape(piece)
            continue
        role = next(role for role, sign in _ROLES.items() if re.search(sign, piece))
        body = "[^/]+" if role == "camera" else "[0-9]{1,18}"
        pattern += body if role in used else f"(?P<{role}>{body})"
        used.add(role)
    return re.compile(pattern)


def match_files(names: Iterable[str], declared: object, usual: Iterable[str]) -> dict[str, Files]:
    """The files that fit the declared template, else a usual one, by camera (data has none)."""
    names = list(names)
    for template in (str(declared).removeprefix("./"), *usual):
        found: dict[str, Files] = {}
        for match in filter(None, map(_pattern(template).fullmatch, names)):
            parts = match.groupdict()
            files = found.setdefault(parts.get("camera", ""), Files({}, {}))
            if "episode" in parts and "file" not in parts:
                files.by_episode[int(parts["episode"])] = match.string
            else:
                files.shared[int(parts.get("chunk", 0)), int(parts.get("file", 0))] = match.string
        if found:
            return found
    return {}


def read_info(root: Path) -> dict[str, Any]:
    """``meta/info.json``, with ``features`` and ``fps`` in their documented types."""
    path = root / "meta" / "info.json"
    with laid_out_as("LeRobot's info.json", path):
        info = dict(read_json(path))
        features = {name: dict(value) for name, value in (info.get("features") or {}).items()}
        fps = float(info.get("fps") or 0)
        return {**info, "features": features, "fps": fps if 0 < fps < 1e6 else None}


def read_episodes(root: Path) -> Episodes:
    """The episode table: every shard of v3's, or v2's lines, or nothing."""
    rows = []
    for shard in find(root / "meta" / "episodes", "*.parquet"):
        with open_parquet(shard) as file:
            wanted = [name for name in file.schema_arrow.names if not name.startswith("stats")]
            rows += file.read(wanted, use_threads=False).to_pylist()
    lines = root / "meta" / "episodes.jsonl"
    with laid_out_as("LeRobot's table of episodes", root / "meta"):
        if not rows and lines.exists():
            rows = read_json(lines)
        return {
            int(row["episode_index"]): {column_name(name): value for name, value in row.items()}
            for row in rows
        }


def declared_names(feature: Mapping[str, Any]) -> list[str]:
    """A feature's dimension names, which come as a list, a nested list or a dictionary."""

    def flat(names: object) -> list[str]:
        if isinstance(names, dict):
            numbered = all(isinstance(value, int) for value in names.values())
            return sorted(names, key=names.__getitem__) if numbered else flat(list(names.values()))
        if isinstance(names, list):
            return [name for inner in names for name in flat(inner)]
        return [] if names is None else [str(names)]

    return flat(feature.get("names"))


def is_depth(feature: Mapping[str, Any]) -> bool:
    """Whether a camera is marked as a depth map, in any of the places where versions put that."""
    notes = (feature, feature.get("info"), feature.get("video_info"))
    marks = ("is_depth_map", "video.is_depth_map")
    return any(isinstance(note, dict) and note.get(mark) for note in notes for mark in marks)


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
