"""LeRobot v2.0, v2.1 and v3.0, read from the files themselves.

Real sets contradict their declarations, so the files are trusted. Rows are selected by
``episode_index`` and not by declared ranges, and meet frames as ``match_rows`` says. An episode
or camera without files is warned of. Up to two rows without a frame are dropped; more is an error.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.terminal.progress import hidden_progress
from lamaudit.data.containers.parquet import (
    ParquetTrack,
    column_array,
    column_kinds,
    read_columns,
    rows_by_value,
    some_rows,
)
from lamaudit.data.files import each_readable, laid_out_as, relative_files
from lamaudit.data.formats.lerobot_files import (
    DATA_TEMPLATES,
    VIDEO_TEMPLATES,
    Camera,
    Files,
    declared_names,
    is_depth,
    match_files,
    read_episodes,
    read_info,
)
from lamaudit.data.hub import Remote
from lamaudit.data.layout.columns import choose_columns, read_episode, signal_clue
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.video_rows import RowTimes, match_rows, rows_with_frames
from lamaudit.data.media.frames import sampled
from lamaudit.data.media.images import image_names
from lamaudit.data.names import subset
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording, Track, Unreadable
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import known_split


def recognises(path: Path) -> bool:
    return (path / "meta" / "info.json").exists()


def episode_name(episode: int) -> str:
    """The recording's name, as in v2's file names."""
    return f"episode_{episode:06d}"


def read(
    root: Path, settings: DataSettings, log: ReadLog, remote: Remote | None = None
) -> Collection:
    """With a ``remote``, only the chosen cameras and episodes are fetched into ``root``."""
    info, declared = read_info(root), read_episodes(root)
    # Of a Hub set, only what the sample needs is there, which differs from run to run.
    is_local = remote is None
    remote = remote or Remote(root, relative_files(root))
    names = remote.names
    data = match_files(names, info.get("data_path"), DATA_TEMPLATES).get("")
    if data is None:
        cause = f"has no data file at {info.get('data_path') or DATA_TEMPLATES[0]}"
        raise InputError(cause, "Download the data set's data folder too.", root)
    videos = match_files(names, info.get("video_path"), VIDEO_TEMPLATES)
    remote.fetch(data.shared.values())
    places = _places(root, data, settings, log)
    remote.fetch(list(places.values())[:1])
    kinds = _kinds([root / name for name in places.values()], settings)
    layout = _choose(root, info, kinds, videos, settings, log)
    cameras = {
        name: Camera(root, name, videos[name], declared, info["fps"])
        for name in layout.camera
        if name in videos
    }
    present = [number for number in places if all(c.file(number) for c in cameras.values())]
    log.drop("episodes without video", len(places) - len(present))
    log.drop("declared episodes without files", len(declared.keys() - places.keys()))
    if absent := sorted((declared.keys() | places.keys()) - set(present)):
        log.count("recordings_left_out", len(absent))
        log.warn("missing-episodes", f"{len(absent)} episodes lack files: {some(absent)}.")
    if not present:
        remedy = "Check the videos, and the file_index columns under meta/episodes."
        raise InputError(f"no episode has a video from {some(cameras)}", remedy, root)
    numbers = {episode_name(number): number for number in present}
    used = [numbers[name] for name in subset(numbers, settings.max_recordings, settings.split_seed)]

    def fetch(episodes: list[int]) -> None:
        films = [str(camera.file(n)) for camera in cameras.values() for n in episodes]
        remote.fetch([places[n] for n in episodes] + films)

    # A sample fetches an episode when it opens it.
    fetch([] if log.sampling or log.only else used)
    if len(cameras) < len(layout.camera):
        remote.fetch(image_names(names))
    splits = _splits(info.get("splits"), present)

    numbered = {name: number for number, name in data.by_episode.items()}

    @lru_cache(maxsize=1)
    def table(name: str) -> tuple[Any, dict[Any, Indices]]:
        wanted = ("episode_index", "frame_index", "timestamp", *layout.numeric)
        content = read_columns(root / name, wanted)
        if data.by_episode:
            return content, {numbered[name]: np.arange(len(content))}
        return content, rows_by_value(column_array(content, "episode_index", root / name).ravel())

    def episode(number: int) -> Recording:
        with hidden_progress():
            fetch([number])
        content, members = table(places[number])
        path = root / places[number]
        rows, times = _ordered(content, members.get(number, np.arange(0)), info["fps"], path)
        where = f"{path}, episode {number}"
        length = declared.get(number, {}).get("length")
        if length is not None and length != len(rows):
            cause = f"Episode {number} declares {length} frames, but has {len(rows)} rows"
            log.warn("wrong-declared-length", f"{cause}; others may too. The rows were used.")
        with laid_out_as("LeRobot's table of episodes", root / "meta"):
            filmed = {
                name: camera.video(number, len(rows), log) for name, camera in cameras.items()
            }
        matches = {name: match_rows(video, times, where, log) for name, video in filmed.items()}
        kept = rows_with_frames(list(matches.values()), len(rows), log)
        numbers = next((match.numbers for match in matches.values()), times.numbers)
        if times.stamps is not None and all(v.length == len(rows) for v in filmed.values()):
            # Some writers count frames on from one episode to the next.
            numbers = numbers - (numbers[:1] if not times.stamps[:1].any() else 0)
        tracks: list[Track] = [
            sampled(filmed[name], matches[name].frames[kept])
            if name in cameras
            else ParquetTrack(path, name, rows[kept], root)
            for name in layout.camera
        ]
        column = partial(column_array, content.take(rows[kept]), where=where)
        return replace(
            read_episode(layout, column, tracks, where, log),
            fps=info["fps"],
            numbers=_at_the_rate_of_rows(numbers[kept], times),
            split=splits.get(number, ""),
        )

    def clue(name: str) -> Hashable:
        number = numbers[name]
        for camera in videos.values():
            if film := camera.by_episode.get(number):
                return (root / film).stat().st_size
        content, members = table(places[number])
        rows = members.get(number, np.arange(0))
        return signal_clue(layout, len(rows), partial(some_rows, content, rows, root))

    return Collection(
        format=f"LeRobot {info.get('codebase_version', '')}".strip(),
        recordings={name: partial(episode, number) for name, number in numbers.items()},
        layout=layout,
        clue=clue if is_local or not data.by_episode else None,
        action_names=_action_names(info, layout),
        places={name: (splits.get(number, ""), "") for name, number in numbers.items()},
    )


def _places(root: Path, data: Files, settings: DataSettings, log: ReadLog) -> dict[int, str]:
    """Each episode's data file. Shared files are asked, since merges leave the table stale."""
    places = dict(data.by_episode)

    def episodes_in(path: Path) -> Array:
        return column_array(read_columns(path, ["episode_index"]), "episode_index", path)

    names = {root / name: name for name in data.shared.values()}
    for path, numbers in each_readable(names, episodes_in, settings.skip_unreadable, log):
        name = names[path]
        with laid_out_as("LeRobot's data", root / name):
            for number in map(int, np.unique(numbers)):
                if places.setdefault(number, name) != name:
                    cause = f"episode {number} is in both {places[number]} and {name}"
                    raise InputError(cause, "Give each episode its own episode_index.", root)
    return dict(sorted(places.items()))


def _kinds(paths: list[Path], settings: DataSettings) -> dict[str, str]:
    for path in dict.fromkeys(paths):
        try:
            return column_kinds(path)
        except Unreadable:
            if not settings.skip_unreadable:
                raise
    raise InputError("no data file holds a readable episode", "Download the data set again.")


def _choose(
    root: Path,
    info: dict[str, Any],
    kinds: dict[str, str],
    videos: dict[str, Files],
    settings: DataSettings,
    log: ReadLog,
) -> Layout:
    declared = [n for n, f in info["features"].items() if f.get("dtype") in ("video", "image")]
    stored = [*videos, *(name for name, kind in kinds.items() if kind == "image")]
    cameras = list(dict.fromkeys([name for name in declared if name in stored] + stored))
    if absent := [name for name in declared if name not in stored]:
        if not settings.observation and (not cameras or set(settings.camera) & set(absent)):
            cause = f"has no files for the camera {some(absent)} at {info.get('video_path')}"
            remedy = "Download the videos, or use another --camera, or --observation COLUMN."
            raise InputError(cause, remedy, root)
        log.warn("missing-camera", f"Declared, but without files: {some(absent)}.")
    numeric = [name for name, kind in kinds.items() if kind == "numbers"]
    depth = [name for name, feature in info["features"].items() if is_depth(feature)]
    return choose_columns(cameras, numeric, settings, log, root, depth=depth)


def _ordered(
    content: Any, rows: Indices, fps: float | None, path: Path
) -> tuple[Indices, RowTimes]:
    """An episode's rows in time order, by ``frame_index``, else by ``timestamp``."""

    def distinct(name: str) -> Array | None:
        if name not in content.schema.names or not len(rows):
            return None
        values = column_array(content.select([name]).take(rows), name, path).ravel()
        usable = values.dtype.kind in "fiu" and np.isfinite(values).all()
        return values.astype(float) if usable and len(np.unique(values)) == len(rows) else None

    frames, stamps = distinct("frame_index"), distinct("timestamp")
    key = next((values for values in (frames, stamps) if values is not None), np.arange(len(rows)))
    order = np.argsort(key)
    numbers = np.arange(len(rows)) if frames is None else frames[order].astype(np.int64)
    return rows[order], RowTimes(numbers, fps, None if stamps is None else stamps[order])


def _at_the_rate_of_rows(numbers: Indices, times: RowTimes) -> Indices:
    """Thinned rows may keep their old numbers under a new ``fps``; their timestamps show that."""
    step = int(np.gcd.reduce(np.diff(numbers))) if len(numbers) > 1 else 1
    if step == 1 or not times.fps or times.stamps is None:
        return numbers
    apart = np.median(np.diff(times.stamps)) * times.fps
    return numbers // step if apart < (1 + step) / 2 else numbers


def _splits(declared: object, episodes: list[int]) -> dict[int, str]:
    """Nearly every set declares all of itself as train, which is no split."""
    found: dict[int, str] = {}
    for name, span in declared.items() if isinstance(declared, dict) else ():
        if (ends := re.fullmatch(r"(\d+):(\d+)", str(span))) and (split := known_split(name)):
            inside = [number for number in episodes if int(ends[1]) <= number < int(ends[2])]
            found.update({n: split for n in inside if found.get(n, "train") == "train"})
    return found if len(set(found.values())) > 1 else {}


def _action_names(info: dict[str, Any], layout: Layout) -> tuple[str, ...]:
    features = (info["features"].get(column, {}) for column in layout.action)
    names = [
        name
        for column, feature in zip(layout.action, features, strict=True)
        for name in declared_names(feature) or [column]
    ]
    repeated = len(set(names)) < len(names)
    return tuple(f"{name}_{place}" if repeated else name for place, name in enumerate(names))
