"""Episodes from named arrays: what the readers of HDF5 and numpy files share."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.data.layout.array_groups import CLOCK, ArrayGroup, Column
from lamaudit.data.layout.buffers import BufferCutter
from lamaudit.data.layout.columns import choose_columns, is_colour, read_episode, signal_clue
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.footage import find_footage, open_footage
from lamaudit.data.layout.known import known_layout
from lamaudit.data.layout.path_words import folder_splits, is_episode, is_signal, views_by_words
from lamaudit.data.layout.video_rows import SLACK, rows_with_frames
from lamaudit.data.layout.videos_beside import find_beside, join_beside, row_numbers
from lamaudit.data.media.frames import sampled
from lamaudit.data.media.images import swapped_by_robotwin
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording, Track, unreadable
from lamaudit.data.settings import DataSettings


class _Episode(NamedTuple):
    """Rows ``first`` to ``end`` of a named group of ``rows``."""

    group_name: str
    group: ArrayGroup
    first: int
    end: int
    rows: int

    @property
    def is_whole(self) -> bool:
        return (self.first, self.end) == (0, self.rows)

    def cut(self, values: Array | None) -> Array | None:
        return None if values is None else values[self.first : self.end]

    def _stored(self, name: str) -> Column:
        if name not in self.group.columns:
            raise unreadable(f"has no {name!r}", self.group.where)
        return self.group.columns[name]

    def column(self, name: str) -> Array:
        column = self._stored(name)
        if self.is_whole:
            return column.values()
        self.check(name, column.shape[0])
        return column.values(slice(self.first, self.end))

    def rows_of(self, name: str, rows: slice) -> Array:
        stored = range(self.first, self.end)[rows]
        return self._stored(name).values(slice(stored.start, stored.stop))

    def check(self, name: str, rows: int, slack: int = 1) -> None:
        """Refuse a buffer whose columns would drift apart from one episode to the next."""
        if not 0 <= self.rows - rows <= slack:
            cause = f"the lengths differ: {name} has {rows} of {self.rows} rows"
            raise unreadable(cause, self.group.where)


def _row_count(group: ArrayGroup, cameras: list[str]) -> int:
    """The number of frames: that of a camera, else the longest of the usual lengths."""
    if present := [name for name in cameras if name in group.columns]:
        return group.columns[present[0]].shape[0]
    lengths = Counter(column.shape[0] for column in group.columns.values() if column.shape[0])
    usual = max(lengths, key=lambda length: length * lengths[length], default=0)
    seen = [c.shape[0] for name, c in group.columns.items() if "action" not in name]
    return usual + (usual + 1 in seen)


def merge_folders(groups: Mapping[str, ArrayGroup]) -> Mapping[str, ArrayGroup]:
    """Folders that each hold the same few files, such as ``camera.h5`` and ``robot.h5``, as one."""
    folders: dict[str, dict[str, ArrayGroup]] = {}
    for name, group in groups.items():
        folder, _, stem = name.rpartition("/")
        folders.setdefault(folder, {})[stem] = group
    files = next(iter(folders.values()))
    alike = len({frozenset(group.columns) for group in files.values()}) == 1
    is_part = not any(group.key for group in files.values()) and not any(map(is_episode, files))
    repeated = len(folders) > 1 < len(files) and all(
        f.keys() == files.keys() for f in folders.values()
    )
    if not (repeated and is_part) or (alike and not all(map(is_signal, files))):
        return groups
    return {
        folder: replace(
            next(iter(parts.values())),
            columns={f"{stem}/{k}": c for stem in parts for k, c in parts[stem].columns.items()},
        )
        for folder, parts in folders.items()
    }


def _with_cameras(groups: Mapping[str, ArrayGroup], root: Path) -> tuple[list[str], list[str]]:
    """The cameras inside the files, and the groups that have none although others do."""
    kinds: dict[tuple[str, ...], list[str]] = {}
    seen: dict[frozenset[str], tuple[str, ...]] = {}
    for name, group in groups.items():
        keys = frozenset(group.columns)
        if not seen.get(keys):
            held = [key for key, column in group.columns.items() if column.holds_frames]
            seen[keys] = tuple(sorted(held, key=lambda key: group.columns[key].holds_stacks))
        kinds.setdefault(seen[keys], []).append(name)
    filmed = [cameras for cameras in kinds if cameras]
    shared = [name for name in next(iter(filmed), ()) if all(name in each for each in filmed)]
    if filmed and not shared:
        cause = f"holds episodes with different cameras: {some(kinds[each][0] for each in filmed)}"
        raise InputError(cause, "Name one file, or a folder of files that are alike.", root)
    others = [name for each in filmed for name in each]
    return list(dict.fromkeys(shared + others)), kinds.get((), []) if filmed else []


def read_groups(
    kind: str,
    groups: Mapping[str, ArrayGroup],
    root: Path,
    settings: DataSettings,
    log: ReadLog,
    known: Layout | None = None,
) -> Collection:
    """The episodes in groups of arrays, which are named by their path below ``root``.

    ``known`` is their layout, if something other than their columns shows it.
    """
    groups = merge_folders(groups)
    inside, unfilmed = _with_cameras(groups, root)
    if unfilmed and not settings.observation:
        log.leave_out(unfilmed, "a camera", "missing-camera")
        groups = {name: groups[name] for name in sorted(groups.keys() - unfilmed, key=natural)}
    episodes = _episodes(groups, inside, settings, log)
    in_files = settings.observation or any(map(is_colour, inside))
    beside = {} if in_files else _footage(episodes, root, settings, log)
    episodes = {name: episodes[name] for name in beside or episodes}
    filmed = Counter(camera for cameras in beside.values() for camera in cameras)
    layouts = Counter(frozenset(episode.group.columns) for episode in episodes.values())
    sample = max(episodes.values(), key=lambda each: layouts[frozenset(each.group.columns)])
    widths = {
        name: math.prod(column.shape[1:])
        for name, column in sample.group.columns.items()
        if (name not in inside or name in settings.observation)
        and column.dtype.kind in "fiub"
        and 0 not in column.shape
        and (abs(column.shape[0] - sample.rows) <= 1 or re.search(r"(^|/)actions?(/|$)", name))
    }
    cameras = sorted(filmed, key=lambda name: (-filmed[name], natural(name))) or inside
    known = known or known_layout(sample.group.columns)
    layout = choose_columns(cameras, list(widths), settings, log, root, known)
    layout = replace(layout, episode_column=settings.episode_column)
    log.used.update(["episode_column", "videos"] if beside else ["episode_column"])
    if "compress_len" in sample.group.columns and settings.channel_order == "auto":
        log.warn(
            "channel-order",
            "ALOHA's recorder compresses frames with OpenCV, which may have swapped red and blue. "
            "If they look swapped, pass --channel-order bgr; if not, --channel-order rgb.",
        )
    splits, views = folder_splits(episodes), views_by_words(episodes)
    places = {
        name: (episode.group.split or splits.get(name, ""), views[name][0] if views else "")
        for name, episode in episodes.items()
    }

    def recording(name: str) -> Recording:
        fps = episodes[name].group.fps or layout.fps
        if beside and layout.camera:
            found = _beside(episodes[name], beside[name], layout, settings.fps or fps, log)
        else:
            found = _inside(episodes[name], layout, fps, log)
        return replace(found, split=places[name][0], group=places[name][1])

    def clue(name: str) -> str | None:
        episode = episodes[name]
        return signal_clue(layout, episode.end - episode.first, episode.rows_of)

    return Collection(
        format=f"{layout.name} {kind}".strip(),
        recordings={name: partial(recording, name) for name in episodes},
        layout=layout,
        action_names=layout.action_names(widths),
        places=places,
        clue=clue,
    )


def _episodes(
    groups: Mapping[str, ArrayGroup], cameras: list[str], settings: DataSettings, log: ReadLog
) -> dict[str, _Episode]:
    cutter, episodes = BufferCutter(cameras, settings.episode_column, log), {}
    for name, group in groups.items():
        rows = _row_count(group, cameras)
        spans = cutter.spans(group, rows)
        for number, span in enumerate(spans):
            part = f"{name}/episode_{number}" if len(spans) > 1 else name
            episodes[part] = _Episode(name, group, *span, rows)
    return episodes


def _footage(
    episodes: Mapping[str, _Episode], root: Path, settings: DataSettings, log: ReadLog
) -> dict[str, dict[str, Path]]:
    """The videos beside the files. A few samples, for under half of the episodes, do not count."""
    files = {name: episode.group.path for name, episode in episodes.items()}
    footage = find_footage(settings.videos or (root if root.is_dir() else root.parent), depth=6)
    found = find_beside(files, footage)
    if 2 * len(found) < len(episodes) and not all(each.is_whole for each in episodes.values()):
        whole = find_beside(
            {each.group_name: each.group.path for each in episodes.values()}, footage
        )
        found = {name: whole[e.group_name] for name, e in episodes.items() if e.group_name in whole}
    if 2 * len(found) < len(episodes) and not (found and settings.camera):
        if found:
            message = (
                f"Only {len(found)} of {len(episodes)} episodes have a video, so none was used."
            )
            log.warn("missing-videos", f"{message} --camera uses those that there are.")
        return {}
    log.leave_out([name for name in episodes if name not in found], "video", "missing-videos")
    claimed = {path for cameras in found.values() for path in cameras.values()}
    if root.is_dir():
        others = [name for name, path in footage.items() if path not in claimed]
        log.leave_out(others, "actions or states beside them", "missing-labels")
    return {name: found[name] for name in episodes if name in found}


def _inside(episode: _Episode, layout: Layout, fps: float | None, log: ReadLog) -> Recording:
    _, group, first, end, rows = episode
    tracks = []
    for name in layout.camera:
        if name not in group.columns:
            raise unreadable(f"has no {name!r}", group.where)
        column = group.columns[name]
        if not episode.is_whole:
            episode.check(name, column.shape[0], slack=0)
        tracks.append(column.track(column.shape[0] if episode.is_whole else end - first, first))
    found = replace(read_episode(layout, episode.column, tracks, group.where, log), fps=fps)
    if layout.channel_order == "auto" and tracks and found.length:
        stored = group.columns[layout.camera[0]].values(slice(first, first + 1))[0]
        found = replace(found, channel_order="bgr" if swapped_by_robotwin(bytes(stored)) else "rgb")
    steps = episode.cut(group.steps(rows))
    if steps is None or len(steps) != found.length:
        return found
    # A counter may count the simulator's steps, several to a row, whereas fps counts rows.
    return replace(found, numbers=(steps - steps[0]) // max(1, np.gcd.reduce(steps - steps[0])))


def _beside(
    episode: _Episode, paths: dict[str, Path], layout: Layout, fps: float | None, log: ReadLog
) -> Recording:
    group = episode.group
    if absent := [name for name in layout.camera if name not in paths]:
        raise unreadable(f"has no video from {absent[0]!r}", group.where)
    films = [open_footage(paths[name]) for name in layout.camera]
    if not episode.is_whole and all(film.length == episode.rows for film in films):
        rows = np.arange(episode.first, episode.end)
        shared = [sampled(film.tracks[0], rows) for film in films]
        found = read_episode(layout, episode.column, shared, group.where, log)
        return replace(found, fps=fps or films[0].fps)
    if layout.steps_share_frames:
        return _with_shared_frames(episode, films, layout, log)
    steps = episode.cut(group.steps(episode.rows))
    clocks = [c for c in group.named(CLOCK) if c.shape[0] == episode.rows]
    clock = episode.cut(clocks[0].values().ravel()) if clocks else None
    numbers = row_numbers(episode.end - episode.first, steps, clock, films[0].length or 0)
    one_more = all(film.length == len(numbers) + 1 == numbers[-1] + 2 for film in films)
    if one_more and not layout.pose:
        # The last frame needs no action.
        numbers = np.append(numbers, numbers[-1] + 1)
    places = (paths[name] for name in layout.camera)
    joined = [
        join_beside(*each, numbers, clock, fps, log) for each in zip(films, places, strict=True)
    ]
    pace = _rows_a_frame(len(numbers), films)
    if pace and len(numbers) - SLACK > (films[0].length or 0) and numbers[-1] < len(numbers):
        # The clocks agree that the rows are faster, so no pair may be one frame twice.
        return _with_shared_frames(episode, films, layout, log)
    kept = rows_with_frames([match for _, match in joined], len(numbers), log)
    tracks: list[Track] = [sampled(seen.tracks[0], match.frames[kept]) for seen, match in joined]
    footage, match = joined[0]

    def column(name: str) -> Array:
        values = episode.column(name)
        if abs(len(values) - len(kept)) > 1:
            raise unreadable(f"{name} has {len(values)} rows, not {len(kept)}", group.where)
        return values[np.flatnonzero(kept[: len(values)])]

    found = read_episode(layout, column, tracks, group.where, log)
    return replace(found, fps=footage.fps, numbers=match.numbers[kept])


def _rows_a_frame(rows: int, films: list[Recording]) -> int:
    """The k for which the videos have as many frames as there are rows 0, k, 2 k...; else 0."""
    pace = max(1, math.ceil(rows / (films[0].length or 1)))
    return pace if all(film.length == math.ceil(rows / pace) for film in films) else 0


def _with_shared_frames(
    episode: _Episode, films: list[Recording], layout: Layout, log: ReadLog
) -> Recording:
    """An episode whose videos keep the frames of rows 0, k, 2 k and so on, with every action."""
    rows, tracks = episode.end - episode.first, tuple(film.tracks[0] for film in films)
    if not (pace := _rows_a_frame(rows, films)):
        cause = f"the lengths differ: {rows} rows, {films[0].length} frames"
        raise unreadable(cause, episode.group.where)
    of_rows = [sampled(track, np.arange(rows) // pace) for track in tracks]
    found = read_episode(layout, episode.column, of_rows, episode.group.where, log)
    pose = None if found.pose is None else found.pose[::pace]
    return replace(films[0], tracks=tracks, actions=found.actions, steps_per_frame=pace, pose=pose)
