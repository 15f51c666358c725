"""The one description of how a data set is laid out."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

from lamaudit.core.settings import flag
from lamaudit.data.settings import DataSettings


@dataclass(frozen=True)
class Layout:
    """What a format's makers do, what a reader found, or what is finally used.

    A field that is named like a setting means the same, and that setting overrides it.

    Attributes:
        name: The makers, if the layout is a known one.
        pose: The columns of the robot's own state.
        action_offset: None until it is known; the recordings are then asked.
        frame_stack: One number a camera; empty until the frames have been looked at.
        action_guessed: Whether the action was joined from parts by their names alone.
        replay_buffer: Whether the columns are those of Dreamer's and DrQ-v2's replay buffers.
        steps_share_frames: Whether the videos keep only every few rows' frame.
    """

    name: str = ""
    camera: tuple[str, ...] = ()
    observation: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    pose: tuple[str, ...] = ()
    action_offset: int | None = None
    episode_column: str | None = None
    frame_stack: tuple[int, ...] = ()
    orientation: str = "stored"
    channel_order: str = "rgb"
    fps: float | None = None
    action_guessed: bool = False
    replay_buffer: bool = False
    steps_share_frames: bool = False

    @property
    def numeric(self) -> tuple[str, ...]:
        """Every column of numbers that is used."""
        return tuple(dict.fromkeys(self.observation + self.action + self.pose))

    def action_names(self, widths: Mapping[str, int]) -> tuple[str, ...]:
        """A name for each dimension of the action, from each column's number of dimensions."""
        return tuple(
            f"{column}_{index}" if widths[column] > 1 else column
            for column in self.action
            for index in range(widths[column])
        )

    def overridden(self, settings: DataSettings) -> Layout:
        """The layout with the user's word on it. Readers have matched the names of columns."""
        names = ("action_offset", "frame_stack", "orientation", "channel_order")
        given = {name: getattr(settings, name) for name in names}
        return replace(self, **{k: v for k, v in given.items() if v not in (None, (), "auto")})

    def as_flags(self) -> str:
        """The flags that say the same, for the user to copy and correct."""
        values: dict[str, tuple[object, ...]] = {
            "camera": () if self.camera == ("video",) else self.camera,
            "observation": self.observation,
            "action": self.action or ("none",),
            "action_offset": (self.action_offset,) if self.action else (),
            "episode_column": (self.episode_column,) if self.episode_column else (),
        }
        if self.camera:
            values["frame_stack"] = self.frame_stack
            values["orientation"] = (self.orientation,)
            values["channel_order"] = (self.channel_order,)
        words = [word for name in values if values[name] for word in (flag(name), *values[name])]
        return shlex.join(map(str, words))
