"""Choosing the camera, the action and the robot's state among a data set's named columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np

from lamaudit.core.arrays import Array, Mask
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.known import known_layout
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import CLOCK_READING, Recording, Track, Unreadable, unreadable
from lamaudit.data.settings import DataSettings

_NOT_COLOUR = re.compile(r"depth|mask|segm|tactile|goal", re.IGNORECASE)
_ON_THE_ARM = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
_POSE = re.compile(r"state|proprio|joint|qpos|eef|ee_|agent_pos|gripper|cartesian|tcp|robot_obs")
_NOT_POSE = re.compile(r"action|vel|effort|torque|force|environment|object|next|initial|^states")
_CLOCK = re.compile(
    r"(?<![a-z])(time(step)?s?|stamps?|clock|latency|n?secs?|nanosec|ns|ms|seq)(?![a-z])|timestamp"
    r"|([./]|frame_|step_)(index|idx)$",
    re.IGNORECASE,
)
_ROWS_IN_A_CLUE = 4
_FILLERS = (-(2.0**31), -(2.0**63))
"""What NaN becomes in a column of whole numbers."""
# Pairs of ways to write one motion.
_TWO_FORMS = (
    ("joint", "cartesian|eef|ee_|tcp"),
    ("vel|delta|rel", "position|abs"),
    ("euler|rpy", "quat|axis_angle|6d"),
    ("quat", "axis_angle|6d"),
)


def _leaf(name: str) -> str:
    return re.split(r"[./]", name)[-1]


def pick(kind: str, wanted: Sequence[str], known: Sequence[str], where: object) -> tuple[str, ...]:
    """The full names that the user means: typed whole, by their last part, or by any one part."""
    chosen = []
    for name in wanted:
        matches = (
            [full for full in known if full == name]
            or [full for full in known if full == name.replace(".", "/")]
            or [full for full in known if _leaf(full) == name]
            or [full for full in known if name and name in full]
        )
        if len(matches) > 1:
            raise InputError(
                f"{kind} {name!r} is ambiguous", f"Choose: {some(matches, 20)}.", where
            )
        if not matches:
            raise unknown_name(kind, name, known, where)
        chosen.append(matches[0])
    return tuple(dict.fromkeys(chosen))


def is_colour(camera: str) -> bool:
    """Whether a camera's name leaves it to be a plain view, and not depth or a mask."""
    return not _NOT_COLOUR.search(camera)


def choose_cameras(
    known: Sequence[str],
    settings: DataSettings,
    log: ReadLog,
    where: object,
    depth: Sequence[str] = (),
) -> tuple[str, ...]:
    """The cameras asked for, else the first colour camera that does not ride on the arm.

    ``depth`` are the cameras that the data marks as depth maps, whatever their names.
    """
    colour = [name for name in known if name not in depth and is_colour(name)]
    if settings.camera == ("all",):
        chosen = tuple(colour)
    elif settings.camera:
        chosen = pick("camera", settings.camera, known, where)
    else:
        ranked = sorted(known, key=lambda n: (n not in colour, bool(_ON_THE_ARM.search(n))))
        chosen = tuple(ranked[:1])
    if others := [name for name in known if name not in chosen]:
        log.facts["other_cameras"] = ", ".join(others)
    return chosen


def as_numbers(values: Array) -> Array:
    """(T, D) floats, with the stored values exactly."""
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    return flat if flat.dtype.kind == "f" else flat.astype(np.result_type(flat.dtype, np.float32))


def _clocks(values: Array) -> Mask:
    """Which dimensions of a (T, D) state count the time since 1970."""
    rising = (np.diff(values, axis=0) >= 0).all(0) & (len(values) > 0)
    return np.asarray(rising & (values > CLOCK_READING).all(0))


def _one_motion(one: Array, other: Array) -> bool:
    """Whether three dimensions of one (T, A) column repeat the other's, or its steps."""
    rows = min(len(one), len(other))
    if rows < 20 or min(one.shape[1], other.shape[1]) < 3:
        return False
    # Changes are compared, since any two slow drifts correlate.
    change, repeat = (np.diff(values[:rows].astype(float), axis=0) for values in (one, other))
    steps = np.diff(change, axis=0)
    for left, right in ((change, repeat), (steps, repeat[1:]), (steps, repeat[:-1])):
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(left.T, right.T)[: left.shape[1], left.shape[1] :]
        if min((np.abs(correlation) > 0.98).any(axis).sum() for axis in (0, 1)) >= 3:
            return True
    return False


def _numbers(values: Array) -> Array:
    """(T, D) floats, in which every filler is NaN."""
    flat = as_numbers(values)
    filled = np.isin(flat, _FILLERS)
    return np.where(filled, np.nan, flat) if filled.any() else flat


def signal_clue(layout: Layout, length: int, column: Callable[[str, slice], Array]) -> str | None:
    """A clue to copies: an episode's length, and a few middle rows of its action or its state."""
    if not (names := layout.action or layout.numeric):
        return None
    rows = column(names[0], slice(length // 2, length // 2 + _ROWS_IN_A_CLUE))
    return digest(length, rows)


def read_episode(
    layout: Layout,
    column: Callable[[str], Array],
    tracks: Sequence[Track],
    where: object,
    log: ReadLog,
) -> Recording:
    """One episode, from a way to read its columns and a track for each camera."""
    values = {name: _numbers(column(name)) for name in layout.observation + layout.action}
    for name in set(layout.pose) - set(values):
        # The pose only feeds warnings, so a fault in it need not stop the audit.
        with suppress(Unreadable):
            values[name] = _numbers(column(name))
    lengths = {name: track.length for name, track in zip(layout.camera, tracks, strict=True)}
    lengths.update({name: len(values[name]) for name in layout.observation})
    length = min(lengths.values())
    # The last frame needs no action, and an action may be logged after it.
    steps = {name: len(values[name]) for name in layout.action}
    if max(lengths.values()) > length or any(abs(n - length) > 1 for n in steps.values()):
        found = ", ".join(f"{name} has {count}" for name, count in {**lengths, **steps}.items())
        raise unreadable(f"the numbers of frames differ: {found}", where)

    for one, other in permutations(layout.action if layout.action_guessed else (), 2):
        if _one_motion(values[one][:200], values[other][:200]):
            log.warn(
                "ambiguous-action",
                f"{one} and {other} seem to log one motion twice, yet both are in the action. "
                "Name its columns with --action.",
            )

    def joined(names: Sequence[str]) -> Array | None:
        rows = min((len(values[name]) for name in names), default=0)
        return np.concatenate([values[name][:rows] for name in names], 1) if names else None

    pose = joined([name for name in layout.pose if len(values.get(name, ())) == length])
    if pose is not None and (clocks := _clocks(pose)).any():
        log.facts["clocks_left_out_of_state"] = int(clocks.sum())
        pose = pose[:, ~clocks]
    return Recording(
        length=length,
        tracks=tuple(tracks),
        features=pose if layout.observation == layout.pose else joined(layout.observation),
        actions=joined(layout.action),
        pose=pose if pose is not None and pose.shape[1] else None,
    )


def choose_columns(
    cameras: Sequence[str],
    numeric: Sequence[str],
    settings: DataSettings,
    log: ReadLog,
    where: object,
    known: Layout | None = None,
    depth: Sequence[str] = (),
) -> Layout:
    """What the settings ask for, else what the ``known`` layout or the names make plain."""
    if settings.camera and settings.observation:
        raise InputError("--camera and --observation exclude each other", "Give one of them.")
    known = known or known_layout([*cameras, *numeric])
    usual = tuple(name for name in known.action if name in numeric)
    action = () if settings.action == ("none",) else pick("column", settings.action, numeric, where)
    if not settings.action:
        action = usual or _choose_action(numeric, log)
    pose = tuple(name for name in known.pose if name in numeric) or _choose_pose(numeric)
    cameras = sorted(cameras, key=lambda name: not any(part in name for part in known.camera))
    observation = pick("column", settings.observation, numeric, where)
    chosen = () if observation else choose_cameras(cameras, settings, log, where, depth)
    if not chosen and not observation:
        plain = (
            name
            for name in numeric
            if re.search(r"(^|data/|observations/)(obs|observations?|states)$", name)
        )
        observation = pose or tuple(plain)[:1]
        if not observation:
            remedy = f"Name the observation with --observation, out of: {some(numeric, 30)}."
            raise InputError("has no camera and no robot state", remedy, where)
        log.warn("no-camera", f"No camera was found; the observation is {some(observation)}.")
    if leaked := [name for name in observation if name in action or "action" in name]:
        log.warn(
            "action-in-observation",
            f"The observation includes {some(leaked)}, so an action probe reads its own target.",
        )
    for fact, names in (("observation", observation), ("action", action)):
        if names:
            log.facts[fact] = ", ".join(names)
    found = replace(known, camera=chosen, observation=observation, action=action, pose=pose)
    return replace(found, action_guessed=not (settings.action or usual))


def _choose_pose(numeric: Sequence[str]) -> tuple[str, ...]:
    """The robot's own state: not its clocks and, if that can be helped, not the whole scene's."""
    pose = [name for name in numeric if _POSE.search(name) and not _NOT_POSE.search(name)]
    pose = [name for name in pose if not _CLOCK.search(name)]
    own = [name for name in pose if not name.startswith("env_states")] or pose
    return tuple([name for name in own if _leaf(name) == "state"] or own)


def _choose_action(numeric: Sequence[str], log: ReadLog) -> tuple[str, ...]:
    for word in ("action", "actions"):
        if named := [name for name in numeric if name.lower() == word]:
            return (named[0],)
    parts = [name for name in numeric if re.match(r"actions?(_dict)?[./_]", name)]
    nested = [name for name in numeric if _leaf(name) in ("action", "actions")]
    parts = parts or [name for name in nested if not re.search(r"obs|prev|last|next|info", name)]
    parts = [name for name in parts if not re.search(r"terminate|is_pad|mask", name)]
    parts = [name for name in parts if not _CLOCK.search(name)]
    # One motion is often logged twice: in joint and in hand space, or as position and velocity.
    motion = " ".join(name for name in parts if "gripper" not in name)
    whole_actions = [name for name in parts if "actions" in _leaf(name) or name in nested]
    if len(whole_actions) > 1 or any(
        re.search(one, motion) and re.search(other, motion) for one, other in _TWO_FORMS
    ):
        log.warn(
            "ambiguous-action",
            f"No action was read, since several columns could be it: {some(parts, 20)}. "
            "Name them with --action.",
        )
        return ()
    return tuple(parts)
