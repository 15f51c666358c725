"""From a reader's recordings to a ``Dataset``."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.settle import settle_layout
from lamaudit.data.layout.unused_settings import review_settings
from lamaudit.data.limits import check_limit
from lamaudit.data.media.frames import TrackFrames
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Collection
from lamaudit.data.settings import DataSettings
from lamaudit.data.summary import idle_share
from lamaudit.data.transitions.actions import MOST_CHOICES, actions_over, discrete_choices
from lamaudit.data.transitions.assemble import Payload, TransitionRows, assemble
from lamaudit.data.transitions.cutting import FEWER, Cut, cut_all
from lamaudit.data.transitions.quaternions import without_sign_changes


def build(name: str, collection: Collection, settings: DataSettings, log: ReadLog) -> Dataset:
    """The data set of a collection's transitions."""
    collection = settle_layout(name, collection, settings, log.notes)
    layout, (cuts, chosen) = collection.layout, cut_all(name, collection, settings, log)
    parts = list(cuts.values())
    frames = np.concatenate([cut.frames for cut in parts])
    rows = TransitionRows(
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
    cuts, names = _with_choices(cuts, collection.action_names, settings, log)
    action = _actions(cuts, layout.action_offset or 0, settings.relative_actions, log)
    if settings.action == ("none",):  # A simulated world has no columns to leave out.
        action, names = None, ()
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
    footage = tuple(replace(cut.recording, actions=None) for cut in parts)
    shown = (
        TrackFrames(layout, footage, log.notes) if all(each.tracks for each in footage) else None
    )
    _record_facts(collection, parts, pose, shown, log)
    # A published model brings its own gap, and --gap overrides a file's gap_seconds.
    used = _used_settings(layout, settings, log)
    review_settings(settings, used, collection.format, log, harmless=("gap", "gap_seconds"))
    start = None if pose is None else pose[:, 0]
    official = collection.official
    return assemble(
        name,
        rows,
        payload,
        settings,
        log,
        official=official,
        frames=shown,
        pose=start,
        chosen=chosen,
    )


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


def _with_choices(
    cuts: dict[str, Cut], names: tuple[str, ...], settings: DataSettings, log: ReadLog
) -> tuple[dict[str, Cut], tuple[str, ...]]:
    """The cuts and the action's names, with one dimension for each choice if that is asked for."""
    actions = {k: c.recording.actions for k, c in cuts.items() if c.recording.actions is not None}
    choices = discrete_choices(list(actions.values())) if len(actions) == len(cuts) else None
    if not settings.one_hot_actions:
        if choices is not None and len(choices) > 2:
            log.warn(
                "discrete-actions",
                f"The action is one of {len(choices)} whole numbers. If these name choices, such "
                "as buttons, their sizes mean nothing to a probe: pass --one-hot-actions.",
            )
        return cuts, names
    if choices is None:
        cause = f"the action is not a single whole number with at most {MOST_CHOICES} values"
        raise InputError(cause, "Leave out --one-hot-actions, or name the column with --action.")
    one_hot = {key: (values == choices).astype(np.float32) for key, values in actions.items()}
    cuts = {
        key: replace(cut, recording=replace(cut.recording, actions=one_hot[key]))
        for key, cut in cuts.items()
    }
    return cuts, tuple(f"choice_{choice:g}" for choice in choices)


def _actions(cuts: dict[str, Cut], offset: int, relative: bool, log: ReadLog) -> Floats | None:
    """(N, steps, A): every step of a window, or the mean over a segment."""
    _check_alike("actions", {key: cut.recording.actions for key, cut in cuts.items()})
    first = next(iter(cuts.values())).recording
    if first.actions is None:
        return None
    rows = {key: cut.frames * cut.recording.steps_per_frame + offset for key, cut in cuts.items()}
    spans = np.diff(np.concatenate(list(rows.values())))
    steps = int(spans.min()) if first.segments is None else 1
    check_limit("action values", len(spans) * steps * first.actions.shape[1], None, FEWER)
    if spans.max() > steps:
        log.warn(
            "pooled-actions",
            f"Transitions span {spans.min()} to {spans.max()} steps, so the actions of each were "
            f"averaged into {steps}.",
        )
    actions = {k: c.recording.actions for k, c in cuts.items() if c.recording.actions is not None}
    if relative and spans.max() > steps:
        actions = {key: without_sign_changes(values) for key, values in actions.items()}
    return np.concatenate([actions_over(actions[key], rows[key], steps) for key in actions])


def _record_facts(
    collection: Collection,
    cuts: list[Cut],
    pose: Floats | None,
    shown: TrackFrames | None,
    log: ReadLog,
) -> None:
    def one_or_range(values: list[float]) -> str | float:
        low, high = min(values), max(values)
        return low if low == high else f"{low:g} to {high:g}"

    layout = collection.layout
    facts: dict[str, str | int | float] = {"format": collection.format}
    if layout.camera or layout.observation:
        facts["layout"] = layout.as_flags()
    if layout.camera:
        facts["camera"] = ", ".join(layout.camera)
    if layout.action and layout.action_offset:
        facts["action_offset"] = layout.action_offset
    if shown and layout.orientation != "stored":
        facts["orientation"] = layout.orientation
    if shown and any(map(shown.is_swapped, range(len(cuts)))):
        facts["channel_order"] = "bgr"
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
    log.facts = {**facts, **log.facts}


def _used_settings(layout: Layout, settings: DataSettings, log: ReadLog) -> set[str]:
    """The settings that had a say in cutting these recordings."""
    facts, by_windows = log.facts, log.facts["cut_by"] == "windows"
    named = ("action", "observation", "annotation_level", "official_split", "nuisance", "revision")
    groups = {
        ("gap", "stride"): by_windows,
        ("gap_seconds",): by_windows and not settings.gap,
        ("segments", "segment_unit"): settings.segments is not None,
        ("segment_fps", "segment_margin", "background", "overlaps"): not by_windows,
        ("fps", "skip_unreadable"): True,
        ("skip_frames",): "frames" in facts,
        ("camera",): facts.get("camera", "video") != "video"
        or (settings.camera == ("all",) and bool(layout.camera)),
        ("frame_stack", "orientation", "channel_order"): bool(layout.camera),
        ("action_offset", "one_hot_actions"): bool(layout.action),
    }
    return {name for names, used in groups.items() if used for name in names} | facts.keys() & named
