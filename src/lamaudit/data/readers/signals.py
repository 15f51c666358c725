"""Choosing the camera, the action and the robot's state among a data set's named columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Recording, Track, Unreadable, unreadable
from lamaudit.data.settings import DataSettings

_NOT_COLOUR = re.compile(r"depth|mask|segm|tactile|goal", re.IGNORECASE)
_ON_THE_ARM = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
_POSE = re.compile(r"state|proprio|joint|qpos|eef|ee_|agent_pos|gripper|cartesian|tcp")
_NOT_POSE = re.compile(r"action|vel|effort|torque|force|environment|object|next|initial|^states")


def _leaf(name: str) -> str:
    return re.split(r"[./]", name)[-1]


def pick(kind: str, wanted: Sequence[str], known: Sequence[str], where: object) -> tuple[str, ...]:
    """The full names that the user means: typed whole, by their last part, or by any one part."""
    chosen = []
    for name in wanted:
        matches = (
            [full for full in known if full == name]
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


def choose_cameras(
    known: Sequence[str], settings: DataSettings, log: ReadLog, where: object
) -> tuple[str, ...]:
    """The cameras asked for, else the first colour camera that does not ride on the arm."""
    if settings.camera == ("all",):
        chosen = tuple(name for name in known if not _NOT_COLOUR.search(name))
    elif settings.camera:
        chosen = pick("camera", settings.camera, known, where)
    else:
        ranked = sorted(
            known, key=lambda n: (bool(_NOT_COLOUR.search(n)), bool(_ON_THE_ARM.search(n)))
        )
        chosen = tuple(ranked[:1])
    if others := [name for name in known if name not in chosen]:
        log.facts["other_cameras"] = ", ".join(others)
    return chosen


def as_numbers(values: Array) -> Array:
    """(T, D) floats, with the stored values exactly."""
    flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
    return flat if flat.dtype.kind == "f" else flat.astype(np.result_type(flat.dtype, np.float32))


@dataclass(frozen=True)
class Signals:
    """The columns in use."""

    cameras: tuple[str, ...]
    observation: tuple[str, ...]
    action: tuple[str, ...]
    pose: tuple[str, ...]

    @property
    def numeric(self) -> tuple[str, ...]:
        """Every column of numbers among them."""
        return tuple(dict.fromkeys(self.observation + self.action + self.pose))

    def action_names(self, widths: Mapping[str, int]) -> tuple[str, ...]:
        """A name for each dimension of the action."""
        return tuple(
            f"{column}_{index}" if widths[column] > 1 else column
            for column in self.action
            for index in range(widths[column])
        )

    def recording(
        self,
        where: object,
        column: Callable[[str], Array],
        tracks: Sequence[Track],
        fps: float | None = None,
        split: str = "",
        group: str = "",
    ) -> Recording:
        """One episode, from its tracks and a way to read its columns."""
        values = {name: as_numbers(column(name)) for name in self.observation + self.action}
        for name in set(self.pose) - set(values):
            # The pose only feeds warnings, so a fault in it need not stop the audit.
            with suppress(Unreadable):
                values[name] = as_numbers(column(name))
        lengths = {name: track.length for name, track in zip(self.cameras, tracks, strict=True)}
        lengths.update({name: len(values[name]) for name in self.observation})
        length = min(lengths.values())
        # The last frame needs no action, and an action may be logged after it.
        steps = {name: len(values[name]) for name in self.action}
        if max(lengths.values()) > length or any(abs(n - length) > 1 for n in steps.values()):
            found = ", ".join(f"{name} has {count}" for name, count in {**lengths, **steps}.items())
            raise unreadable(f"the numbers of frames differ: {found}", where)

        def joined(names: Sequence[str]) -> Array | None:
            rows = min((len(values[name]) for name in names), default=0)
            return np.concatenate([values[name][:rows] for name in names], 1) if names else None

        return Recording(
            length=length,
            fps=fps,
            tracks=tuple(tracks),
            features=joined(self.observation),
            actions=joined(self.action),
            pose=joined([name for name in self.pose if len(values.get(name, ())) == length]),
            split=split,
            group=group,
        )


def choose_signals(
    cameras: Sequence[str],
    numeric: Sequence[str],
    settings: DataSettings,
    log: ReadLog,
    where: object,
    usual_action: Sequence[str] = (),
) -> Signals:
    """What the settings ask for, else what the names make plain."""
    if settings.camera and settings.observation:
        raise InputError("--camera and --observation exclude each other", "Give one of them.")
    action = _choose_action(numeric, usual_action, settings, log, where)
    pose = tuple(name for name in numeric if _POSE.search(name) and not _NOT_POSE.search(name))
    pose = tuple(name for name in pose if _leaf(name) == "state") or pose
    observation = pick("column", settings.observation, numeric, where)
    chosen = () if observation else choose_cameras(cameras, settings, log, where)
    if not chosen and not observation:
        if not pose:
            remedy = f"Name the observation with --observation, out of: {some(numeric, 30)}."
            raise InputError("has no camera and no robot state", remedy, where)
        observation = pose
        log.warn("no-camera", f"No camera was found; the observation is {some(pose)}.")
    if leaked := [name for name in observation if name in action or "action" in name]:
        log.warn(
            "action-in-observation",
            f"The observation includes {some(leaked)}, so an action probe reads its own target.",
        )
    for fact, names in (("observation", observation), ("action", action)):
        if names:
            log.facts[fact] = ", ".join(names)
    return Signals(chosen, observation, action, pose)


def _choose_action(
    numeric: Sequence[str],
    usual: Sequence[str],
    settings: DataSettings,
    log: ReadLog,
    where: object,
) -> tuple[str, ...]:
    if settings.action:
        return (
            () if settings.action == ("none",) else pick("column", settings.action, numeric, where)
        )
    for name in ("action", "actions"):
        if name in numeric:
            return (name,)
    if usual:
        return tuple(usual)
    parts = [name for name in numeric if re.match(r"actions?(_dict)?[./_]", name)]
    parts = [name for name in parts if not re.search(r"terminate|is_pad|mask", name)]
    # One motion is often logged twice: in joint and in hand space, or as position and velocity.
    motion = " ".join(name for name in parts if "gripper" not in name)
    twice = (("joint", "cartesian|eef|ee_|tcp"), ("vel|delta|rel", "position|abs"))
    if any(re.search(one, motion) and re.search(other, motion) for one, other in twice):
        log.warn(
            "ambiguous-action",
            f"No action was read, since several columns could be it: {some(parts, 20)}. "
            "Name them with --action.",
        )
        return ()
    return tuple(parts)
