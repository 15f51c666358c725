"""Episodes from named arrays: what the readers of HDF5 and numpy files share."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.data.media.frames import sampled
from lamaudit.data.media.images import difference
from lamaudit.data.names import natural
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.readers.array_layout import ArrayGroup, check_rows, episode_spans
from lamaudit.data.readers.path_words import folder_splits
from lamaudit.data.readers.signals import Signals, choose_signals
from lamaudit.data.readers.video_rows import rows_with_frames
from lamaudit.data.readers.videos_beside import find_beside, join_beside
from lamaudit.data.recording import Collection, Recording, Track, unreadable
from lamaudit.data.settings import DataSettings

_FLAGS_LOOKED_AT = 24


@dataclass(frozen=True)
class _Custom:
    """How the makers of a set, known by the columns in ``sign``, use their files."""

    name: str = ""
    sign: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    pose: tuple[str, ...] = ()
    camera: str = ""
    fps: float | None = None
    action_offset: int = 0
    channel_order: str = "rgb"


_AGIBOT = [f"{part}/position" for part in ("joint", "effector", "head", "waist")]
_VECTOR = ("joint_action/vector",)
_CUSTOMS = (
    # A row holds the joints at its own frame, and OpenCV encoded the frames from RGB arrays.
    _Custom("RoboTwin", _VECTOR, _VECTOR, _VECTOR, "head_camera", None, 1, "bgr"),
    _Custom("CALVIN", ("rgb_static", "rel_actions"), ("rel_actions",), (), "rgb_static", 30.0),
    _Custom("Procgen", ("obs", "ta"), ("ta",)),
    _Custom(
        "AgiBot World",
        sign=("action/joint/position", "state/joint/position"),
        action=(*(f"action/{part}" for part in _AGIBOT), "action/robot/velocity"),
        pose=tuple(f"state/{part}" for part in _AGIBOT),
        camera="head_color",
    ),
)


class _Episode(NamedTuple):
    """Rows ``first`` to ``end`` of a group of ``rows``."""

    group: ArrayGroup
    first: int
    end: int
    rows: int

    def cut(self, values: Array | None) -> Array | None:
        return None if values is None else values[self.first : self.end]

    def column(self, name: str) -> Array:
        if name not in self.group.columns:
            raise unreadable(f"has no {name!r}", self.group.where)
        whole = (self.first, self.end) == (0, self.rows)
        return self.group.columns[name].values(slice(self.first, None if whole else self.end))


def _row_count(group: ArrayGroup, cameras: list[str]) -> int:
    """The number of frames: that of a camera, else the longest of the usual lengths."""
    if present := [name for name in cameras if name in group.columns]:
        return group.columns[present[0]].shape[0]
    lengths = Counter(column.shape[0] for column in group.columns.values() if column.shape[0])
    usual = max(lengths, key=lambda length: length * lengths[length], default=0)
    seen = [c.shape[0] for name, c in group.columns.items() if "action" not in name]
    return usual + (usual + 1 in seen)


class _FlagOwner:
    """Tells whether an end flag is on an episode's last frame or, as in CleanRL, on the next one.

    The picture jumps at a reset, either before the flagged frame or after it. The first buffer
    with flags decides for the whole data set.
    """

    def __init__(self, cameras: list[str], log: ReadLog) -> None:
        self._cameras, self._log, self._answer = cameras, log, ""

    def __call__(self, group: ArrayGroup, rows: int, flagged: Indices) -> str:
        inner = flagged[(flagged > 0) & (flagged < rows - 1)][:_FLAGS_LOOKED_AT].tolist()
        if self._answer or not inner or not self._cameras:
            return self._answer or "last"
        track = group.columns[self._cameras[0]].track(rows)
        around = [list(track.read([row - 1, row, row + 1])) for row in inner]
        before, after = np.median([[difference(a, b), difference(b, c)] for a, b, c in around], 0)
        if before > 3 * after or (before > after and flagged[0] == 0 and flagged[-1] < rows - 1):
            self._answer = "first"
        else:
            self._answer = "last" if before <= after or flagged[-1] == rows - 1 else "unclear"
        self._log.facts["end_flags_mark"] = f"the {self._answer} frame"
        if self._answer == "unclear":
            self._log.facts["end_flags_mark"] = "a frame that was left out"
            self._log.warn(
                "unclear-end-flags",
                "The frames do not show whether an end flag marks the last frame of an episode or "
                "the first of the next, so the flagged frames were left out.",
            )
        return self._answer


def _with_cameras(groups: Mapping[str, ArrayGroup], root: Path) -> tuple[list[str], list[str]]:
    """The cameras inside the files, and the groups that have none although others do."""
    kinds: dict[tuple[str, ...], list[str]] = {}
    seen: dict[frozenset[str], tuple[str, ...]] = {}
    for name, group in groups.items():
        keys = frozenset(group.columns)
        if not seen.get(keys):
            seen[keys] = tuple(key for key, column in group.columns.items() if column.holds_frames)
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
) -> Collection:
    """The episodes in groups of arrays, which are named by their path below ``root``."""
    inside, unfilmed = _with_cameras(groups, root)
    if unfilmed and not settings.observation:
        log.leave_out(unfilmed, "a camera", "missing-camera")
        groups = {name: groups[name] for name in sorted(groups.keys() - unfilmed, key=natural)}
    flag_owner, episodes = _FlagOwner(inside, log), {}
    for name, group in groups.items():
        rows = _row_count(group, inside)
        spans = episode_spans(group, rows, partial(flag_owner, group, rows))
        for number, span in enumerate(spans):
            part = f"{name}/episode_{number}" if len(spans) > 1 else name
            episodes[part] = _Episode(group, *span, rows)
    beside = {} if inside or settings.observation else _footage(episodes, root, settings, log)
    episodes = {name: episodes[name] for name in beside or episodes}
    filmed = Counter(camera for cameras in beside.values() for camera in cameras)
    layouts = Counter(frozenset(episode.group.columns) for episode in episodes.values())
    sample = max(episodes.values(), key=lambda each: layouts[frozenset(each.group.columns)])
    widths = {
        name: math.prod(column.shape[1:])
        for name, column in sample.group.columns.items()
        if name not in inside
        and column.dtype.kind in "fiub"
        and 0 not in column.shape
        and (abs(column.shape[0] - sample.rows) <= 1 or re.search(r"(^|/)actions?(/|$)", name))
    }
    custom = next((c for c in _CUSTOMS if set(c.sign) <= sample.group.columns.keys()), _Custom())
    cameras = inside or sorted(filmed, key=lambda name: (-filmed[name], natural(name)))
    cameras = sorted(cameras, key=lambda name: not custom.camera or custom.camera not in name)
    if not settings.action:
        usual = tuple(name for name in custom.action if name in widths)
        settings = settings.model_copy(update={"action": usual})
    pose = [name for name in custom.pose if name in widths]
    signals = choose_signals(cameras, list(widths), settings, log, root, usual_pose=pose)
    if "compress_len" in sample.group.columns and settings.channel_order == "auto":
        log.warn(
            "channel-order",
            "ALOHA's recorder compresses frames with OpenCV, which may have swapped red and blue. "
            "If they look swapped, pass --channel-order bgr; if not, --channel-order rgb.",
        )
    splits = folder_splits(episodes)

    def recording(name: str) -> Recording:
        fps = episodes[name].group.fps or custom.fps
        if beside and signals.cameras:
            found = _beside(episodes[name], beside[name], signals, settings.fps or fps, log)
        else:
            found = _inside(episodes[name], signals, fps)
        return replace(found, split=episodes[name].group.split or splits.get(name, ""))

    return Collection(
        format=f"{custom.name} {kind}".strip(),
        recordings={name: partial(recording, name) for name in episodes},
        cameras=signals.cameras,
        action_names=signals.action_names(widths),
        action_offset=custom.action_offset,
        channel_order=custom.channel_order if inside else "rgb",
    )


def _footage(
    episodes: Mapping[str, _Episode], root: Path, settings: DataSettings, log: ReadLog
) -> dict[str, dict[str, Path]]:
    """The videos beside the files. A few samples, for under half of the episodes, do not count."""
    files = {name: episode.group.path for name, episode in episodes.items()}
    found = find_beside(files, settings.videos or (root if root.is_dir() else root.parent))
    if 2 * len(found) < len(episodes) and not (found and settings.camera):
        if found:
            message = (
                f"Only {len(found)} of {len(episodes)} episodes have a video, so none was used."
            )
            log.warn("missing-videos", f"{message} --camera uses those that there are.")
        return {}
    log.leave_out([name for name in episodes if name not in found], "video", "missing-videos")
    return {name: found[name] for name in episodes if name in found}


def _inside(episode: _Episode, signals: Signals, fps: float | None) -> Recording:
    group, first, end, rows = episode
    whole = (first, end) == (0, rows)
    if absent := [name for name in signals.cameras if name not in group.columns]:
        raise unreadable(f"has no {absent[0]!r}", group.where)
    if not whole:
        used = (*signals.cameras, *signals.observation, *signals.action)
        check_rows(group, [name for name in used if name in group.columns], rows)
    frames = [group.columns[name] for name in signals.cameras]
    tracks = [c.track(c.shape[0] if whole else end - first, first) for c in frames]
    found = signals.recording(group.where, episode.column, tracks, fps)
    steps = episode.cut(group.steps(rows))
    if steps is None or len(steps) != found.length:
        return found
    return replace(found, numbers=steps - steps[0])


def _beside(
    episode: _Episode, paths: dict[str, Path], signals: Signals, fps: float | None, log: ReadLog
) -> Recording:
    group = episode.group
    if absent := [name for name in signals.cameras if name not in paths]:
        raise unreadable(f"has no video from {absent[0]!r}", group.where)
    steps = episode.cut(group.steps(episode.rows))
    numbers = np.arange(episode.end - episode.first) if steps is None else steps - steps[0]
    clocks = [c for c in group.named("time|timestamps?") if c.shape[0] == episode.rows]
    clock = episode.cut(clocks[0].values().ravel()) if clocks else None
    joined = [join_beside(paths[name], numbers, clock, fps, log) for name in signals.cameras]
    kept = rows_with_frames([match for _, match in joined], len(numbers), log)
    tracks: list[Track] = [sampled(seen.tracks[0], match.frames[kept]) for seen, match in joined]
    footage, match = joined[0]

    def column(name: str) -> Array:
        values = episode.column(name)
        if abs(len(values) - len(kept)) > 1:
            raise unreadable(f"{name} has {len(values)} rows, not {len(kept)}", group.where)
        return values[np.flatnonzero(kept[: len(values)])]

    found = signals.recording(group.where, column, tracks, footage.fps)
    return replace(found, numbers=match.numbers[kept])
