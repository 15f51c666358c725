"""The actions over a transition, and whether they are absolute."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lamaudit.core.arrays import Floats, Indices, Mask
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.transitions.quaternions import (
    find_quaternions,
    quaternion_offsets,
    same_rotation,
)

_SAMPLE = 5000
_POSE_MISFIT, _SPEED_MISFIT = 0.25, 0.5
_PERSISTENCE = 0.9
_FULL_TURNS = (2 * np.pi, 360.0)
MOST_CHOICES = 64


def actions_over(actions: Floats, spans: Indices, steps: int) -> Floats:
    """(n, steps, A): the (T, A) actions over each of the (n, 2) spans, averaged in bins."""
    start, end = spans.T
    if np.all(end - start == steps):
        return np.asarray(actions[start[:, None] + np.arange(steps)])
    edges = start[:, None] + (end - start)[:, None] * np.arange(steps + 1) // steps
    # Rows outside the spans may hold fillers.
    sums = np.pad(np.where(np.isfinite(actions), actions, 0), ((1, 0), (0, 0))).cumsum(0, float)
    means: Floats = np.diff(sums[edges], axis=1) / np.diff(edges)[..., None]
    return means.astype(actions.dtype)


def discrete_choices(actions: Sequence[Floats]) -> Floats | None:
    """The values in these (T, A) arrays, if the action is one whole number out of a few."""
    if not actions or any(values.shape[1] != 1 for values in actions):
        return None
    choices = np.unique(np.concatenate([values[np.isfinite(values)] for values in actions]))
    return choices if 0 < len(choices) <= MOST_CHOICES and not (choices % 1).any() else None


def review_actions(
    dataset: Dataset, pose: Floats | None, relative: bool, log: ReadLog
) -> Floats | None:
    """The data set's actions, made relative if asked; warns of absolute ones otherwise.

    A dimension is absolute if it stays close to a dimension of the robot's pose (N, P). Without a
    pose that fits, the sign is that it hardly changes from one transition to the next, unless
    it is a speed. Only the training split is looked at.
    """
    if dataset.action is None:
        if relative:
            raise InputError("has no actions", "Leave out --relative-actions.", dataset.name)
        return None
    names = np.array(dataset.action_names)
    steps = dataset.action.reshape(len(dataset.action), -1, len(names))
    train = dataset.transitions_in("train")
    train = train[:: max(1, len(train) // _SAMPLE)]
    if len(train) < 3 or log.facts.get("actions") == "relative":
        return dataset.action
    first = steps[train, 0].astype(float)
    varying = np.ptp(first, axis=0) > 0
    log.facts["constant_action_dimensions"] = int(np.sum(np.ptp(steps[train], axis=(0, 1)) == 0))
    partner = np.full(len(names), -1) if pose is None else _pose_partners(first, pose[train])
    matched = varying & (partner >= 0)
    rotations = find_quaternions(steps[train].reshape(-1, len(names))) if relative else []
    for block in rotations:
        if pose is not None and (same := same_rotation(first[:, block], pose[train])) is not None:
            partner[block], matched[block] = same, True
    by_pose = matched.any() and 2 * matched.sum() >= varying.sum()
    absolute = matched if by_pose else varying & _persistent(steps, train, dataset.following)
    if pose is not None and not by_pose:
        absolute &= ~_are_speeds(steps, pose, train, dataset.following)
    if relative:
        if pose is not None and by_pose:
            origin = np.where(matched, pose[:, partner], 0)
        elif steps.shape[1] > 1:
            origin = steps[:, 0]
        else:
            raise InputError(
                "has neither a robot state that the actions follow, nor several steps a transition",
                "Leave out --relative-actions; for a features file, give --action-size.",
                dataset.name,
            )
        log.facts["actions"] = "relative"
        log.facts["actions_relative_to"] = "the pose" if by_pose else "the first action"
        log.warnings[:] = [w for w in log.warnings if w.code != "absolute-actions"]
        offsets = steps - origin[:, None]
        for block in rotations:
            offsets[..., block] = quaternion_offsets(steps[..., block], origin[:, block])
            log.count("quaternions_in_the_action")
        for dimension in np.flatnonzero(matched if by_pose else np.ones(len(names))):
            if turn := _full_turn(np.column_stack([origin[:, dimension], steps[..., dimension]])):
                offsets[..., dimension] = _wrapped(offsets[..., dimension], turn)
                log.count("wrapped_action_dimensions")
        return offsets.reshape(len(steps), -1).astype(dataset.action.dtype)
    if absolute.any() and 2 * absolute.sum() >= varying.sum():
        sign = "follow the robot's pose" if by_pose else "hardly change between transitions"
        log.warn(
            "absolute-actions",
            f"The actions look like absolute targets: {absolute.sum()} of {varying.sum()} varying "
            f"dimensions {sign} ({some(names[absolute], 3)}). A probe can read those from the "
            "source frame alone. --relative-actions subtracts the starting pose.",
        )
    return dataset.action


def _wrapped(angles: Floats, turn: float) -> Floats:
    """The equal angles that lie within half a turn of zero."""
    turns: Floats = np.rint(angles / turn)
    return angles - turn * turns


def _full_turn(paths: Floats) -> float | None:
    """2 pi or 360, if these (N, steps) values are angles that jump from one end to the other."""
    jumps = np.abs(np.diff(paths.astype(float)))
    for turn in _FULL_TURNS:
        long = jumps[jumps > turn / 2]
        if len(long) and np.ptp(paths[:, 1:]) < 1.02 * turn and 0.85 < np.median(long) / turn < 1.1:
            return turn
    return None


def _pose_partners(action: Floats, pose: Floats) -> Indices:
    """For each action dimension, the pose dimension that it stays close to, or -1."""
    misfits = []
    for column in action.T:
        distance = pose.astype(float) - column[:, None]
        for turn in (turn for turn in _FULL_TURNS if 0.9 < np.ptp(column) / turn < 1.02):
            # An angle and its target may lie on either side of the seam.
            across = (np.abs(np.abs(distance) / turn - 1) < 0.15) & (np.ptp(pose, 0) > 0.9 * turn)
            distance = np.where(across, _wrapped(distance, turn), distance)
        misfits.append(np.mean(distance**2, axis=0))
    misfit = np.stack(misfits)
    return np.where(misfit.min(1) < _POSE_MISFIT * action.var(0), misfit.argmin(1), -1)


def _are_speeds(steps: Floats, pose: Floats, rows: Indices, following: Indices) -> Mask:
    """Which dimensions the change of the pose mostly explains. At a short gap they persist too."""
    rows = rows[following[rows] >= 0]
    change = pose[following[rows]].astype(float) - pose[rows]
    if len(rows) < 10 * (1 + pose.shape[1]) or not np.isfinite(change).all():
        return np.zeros(steps.shape[2], bool)
    action = steps[rows].mean(axis=1, dtype=float)
    action, change = action - action.mean(0), change - change.mean(0)
    left = action - change @ np.linalg.lstsq(change, action, rcond=None)[0]
    speeds: Mask = left.var(0) < _SPEED_MISFIT * action.var(0)
    return speeds


def _persistent(steps: Floats, rows: Indices, following: Indices) -> Mask:
    rows = rows[following[rows] >= 0]
    if len(rows) < 20:
        return np.zeros(steps.shape[2], bool)
    now, later = steps[rows, 0].astype(float), steps[following[rows], 0].astype(float)
    # E (x - x')^2 = 2 var (1 - correlation)
    persistent: Mask = np.mean((now - later) ** 2, 0) < 2 * now.var(0) * (1 - _PERSISTENCE)
    return persistent
