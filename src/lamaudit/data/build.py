"""From a reader's recordings to a ``Dataset``."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.progress import progress
from lamaudit.data.actions import actions_over
from lamaudit.data.assemble import assemble
from lamaudit.data.dataset import Dataset
from lamaudit.data.frames import TrackFrames
from lamaudit.data.idle import idle_share
from lamaudit.data.large_arrays import check_finite
from lamaudit.data.ledger import Ledger, some
from lamaudit.data.limits import check_limit
from lamaudit.data.recording import Collection, Recording, Unreadable, subset
from lamaudit.data.rows import Payload, Rows
from lamaudit.data.segments import PAST_THE_END, cut_segments
from lamaudit.data.settings import DataSettings
from lamaudit.data.windows import cut_windows

_FEWER = "Use --max-recordings, or a larger --stride."


@dataclass(frozen=True, eq=False)
class _Cut:
    """A recording's n transitions. ``features`` and ``pose`` are (n, 2, D): source and target."""

    recording: Recording
    frames: Indices
    label: Array | None
    features: Floats | None
    pose: Floats | None


def build(name: str, collection: Collection, settings: DataSettings, ledger: Ledger) -> Dataset:
    """Open the recordings one by one, and cut them into transitions."""
    offset = collection.action_offset if settings.action_offset is None else settings.action_offset
    cuts = _cut_all(name, collection, offset, settings, ledger)
    parts = list(cuts.values())
    frames = np.concatenate([cut.frames for cut in parts])
    rows = Rows(
        names=list(cuts),
        splits=[cut.recording.split for cut in parts],
        groups=[cut.recording.group for cut in parts],
        origin=np.arange(len(parts)),
        recording=np.repeat(np.arange(len(parts)), [len(cut.frames) for cut in parts]),
        frames=frames,
        times=frames.astype(float),
        row=np.arange(len(frames)),
    )
    features = _joined("observations", {key: cut.features for key, cut in cuts.items()})
    labels = [np.full(len(c.frames), "") if c.label is None else c.label for c in parts]
    label = np.concatenate(labels)
    action = _actions(cuts, offset, ledger)
    names = collection.action_names
    if action is not None and len(names) != action.shape[2]:
        names = tuple(f"action_{index}" for index in range(action.shape[2]))
    payload = Payload(
        action=None if action is None else action.reshape(len(action), -1),
        action_names=names,
        label=label if (label != "").any() else None,
        features=None if features is None else (features[:, 0], features[:, 1]),
    )
    poses = [cut.pose for cut in parts if cut.pose is not None]
    alike = len(poses) == len(parts) and len({pose.shape[2] for pose in poses}) == 1
    pose = np.concatenate(poses) if alike else None
    _record_facts(collection, parts, pose, ledger)
    orientation = settings.orientation.replace(
        "auto", "flip" if collection.upside_down else "stored"
    )
    tracks = tuple(cut.recording.tracks for cut in parts)
    if orientation != "stored" and all(tracks):
        ledger.facts["orientation"] = orientation
    if action is not None and offset:
        ledger.facts["action_offset"] = offset
    return assemble(
        name,
        rows,
        payload,
        settings,
        ledger,
        official=collection.official,
        frames=TrackFrames(collection.cameras, tracks, orientation) if all(tracks) else None,
        pose=None if pose is None else pose[:, 0],
    )


def _cut_all(
    name: str, collection: Collection, offset: int, settings: DataSettings, ledger: Ledger
) -> dict[str, _Cut]:
    chosen = subset(collection.recordings, settings.max_recordings, settings.split_seed)
    ledger.drop("recordings past --max-recordings", len(collection.recordings) - len(chosen))
    cuts: dict[str, _Cut] = {}
    skipped: list[str] = []
    total = longest = 0
    with progress(f"Reading {name}", len(chosen)) as bar:
        for key in chosen:
            try:
                cut = _cut(key, collection.recordings[key](), offset, settings, ledger)
            except Unreadable as error:
                if not settings.skip_unreadable:
                    raise
                skipped.append(f"{key} ({error.where}: {error.cause})")
            else:
                longest = max(longest, cut.recording.length or 0)
                total += len(cut.frames)
                check_limit("transitions", total, name, _FEWER)
                if len(cut.frames):
                    cuts[key] = cut
            bar.advance(1)
    ledger.drop("unreadable recordings", len(skipped))
    ledger.drop("recordings without a transition", len(chosen) - len(skipped) - len(cuts))
    ledger.count("recordings_left_out", len(collection.recordings) - len(cuts))
    if skipped:
        ledger.warn("unreadable-recordings", f"Left out as unreadable: {some(skipped, 50)}.")
    if late := ledger.dropped.get(PAST_THE_END, 0):
        cause = f"{late} of {late + total} segments end after their video does"
        remedy = "Check --segment-unit, --segment-fps and --fps, and that the videos are whole."
        if late > total / 4:
            raise InputError(cause, remedy, settings.segments or name)
        ledger.warn("segments-past-the-end", f"{cause}, and were left out. {remedy}")
    if not cuts:
        counts = ", ".join(f"{count} {reason}" for reason, count in ledger.dropped.items())
        remedy = f"Use a smaller --gap: the longest recording has {longest} frames."
        if not longest or settings.segments:
            remedy = f"Check the files{': ' + some(skipped, 1) if skipped else ''}."
        raise InputError(f"gives no transition ({counts or 'no recordings'})", remedy, name)
    return cuts


def _cut(
    name: str, recording: Recording, offset: int, settings: DataSettings, ledger: Ledger
) -> _Cut:
    if settings.fps is not None:
        recording = replace(recording, fps=settings.fps, times=None)
    if settings.segment_fps is not None and recording.segment_fps != 1:
        recording = replace(recording, segment_fps=settings.segment_fps)
    if settings.skip_unreadable:
        for track in recording.tracks:
            deque(track.read(range(track.length)), maxlen=0)
    label = None
    if recording.segments is None:
        start, end = cut_windows(recording, settings, ledger)
    else:
        start, end, label = cut_segments(name, recording, settings, ledger)
    frames = np.stack([start, end], axis=1)
    if recording.actions is not None:
        check_finite(recording.actions, "the action", f"recording {name}", Unreadable)
        covered = (start + offset >= 0) & (end + offset <= len(recording.actions))
        ledger.drop("transitions without actions", np.count_nonzero(~covered))
        frames, label = frames[covered], None if label is None else label[covered]
    features = pose = None
    if recording.features is not None:
        check_limit("numbers in one state", recording.features.shape[1], name, "Pool them first.")
        features = np.asarray(recording.features[frames])
        if not np.isfinite(features).all():
            check_finite(recording.features, "the observation", f"recording {name}", Unreadable)
    if recording.pose is not None and np.isfinite(recording.pose).all():
        pose = recording.pose[frames]
    ledger.count("variable_rate_videos", recording.times is not None)
    segments = None if recording.segments is None else ()
    light = replace(recording, times=None, features=None, pose=None, segments=segments)
    return _Cut(light, frames, label, features, pose)


def _check_alike(what: str, arrays: dict[str, Array | None]) -> None:
    widths = {None if array is None else array.shape[-1]: key for key, array in arrays.items()}
    if len(widths) > 1:
        found = ", ".join(f"{key} has {width or 'none'}" for width, key in widths.items())
        remedy = "Audit them apart" + (", or pass --action none." if what == "actions" else ".")
        raise InputError(f"the recordings' {what} differ in size: {found}", remedy)


def _joined(what: str, arrays: dict[str, Array | None]) -> Array | None:
    _check_alike(what, arrays)
    present = [array for array in arrays.values() if array is not None]
    return np.concatenate(present) if present else None


def _actions(cuts: dict[str, _Cut], offset: int, ledger: Ledger) -> Floats | None:
    """(N, steps, A): every step of a window, or the mean over a segment."""
    _check_alike("actions", {key: cut.recording.actions for key, cut in cuts.items()})
    first = next(iter(cuts.values())).recording
    if first.actions is None:
        return None
    spans = np.concatenate([np.diff(cut.frames).ravel() for cut in cuts.values()])
    steps = int(spans.min()) if first.segments is None else 1
    check_limit("action values", len(spans) * steps * first.actions.shape[1], None, _FEWER)
    if spans.max() > steps:
        ledger.warn(
            "pooled-actions",
            f"Transitions span {spans.min()} to {spans.max()} steps, so the actions of each were "
            f"averaged into {steps}.",
        )
    return np.concatenate(
        [
            actions_over(cut.recording.actions, *(cut.frames.T + offset), steps=steps)
            for cut in cuts.values()
            if cut.recording.actions is not None
        ]
    )


def _record_facts(
    collection: Collection, cuts: list[_Cut], pose: Floats | None, ledger: Ledger
) -> None:
    def one_or_range(values: list[float]) -> str | float:
        low, high = min(values), max(values)
        return low if low == high else f"{low:g} to {high:g}"

    facts: dict[str, str | int | float] = {"format": collection.format}
    if collection.cameras:
        facts["camera"] = ", ".join(collection.cameras)
    if rates := [round(cut.recording.fps, 3) for cut in cuts if cut.recording.fps]:
        facts["fps"] = one_or_range(rates)
    if cuts[0].recording.length is not None:
        facts["frames"] = sum(cut.recording.length or 0 for cut in cuts)
    facts["cut_by"] = "windows" if cuts[0].recording.segments is None else "segments"
    if facts["cut_by"] == "windows":
        spans = np.concatenate([np.diff(cut.frames).ravel() for cut in cuts])
        facts["gap"] = one_or_range(np.unique(spans).tolist())
    if pose is not None:
        facts["idle_share"] = idle_share(pose[:, 1] - pose[:, 0])
        facts["idle_measured_on"] = "the robot's state"
    ledger.facts = {**facts, **ledger.facts}
