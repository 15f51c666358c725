"""The settings that say how recordings become transitions and splits."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field

from lamaudit.core.settings import Settings

PIXEL_WORLD = "pixel-world"
_USUAL_NUISANCE = 0.05


class WorldSettings(Settings):
    """The pixel world."""

    nuisance: float | None = Field(
        default=None,
        ge=0,
        le=0.5,
        description=f"For {PIXEL_WORLD}, the strength of the background that moves by itself. "
        f"Default: {_USUAL_NUISANCE}.",
    )

    @property
    def nuisance_strength(self) -> float:
        return _USUAL_NUISANCE if self.nuisance is None else self.nuisance


class SignalSettings(Settings):
    """Data: what is read."""

    camera: tuple[str, ...] = Field(
        default=(),
        description="One or more cameras or views, or 'all'. Default: a view of the scene.",
    )
    observation: tuple[str, ...] = Field(
        default=(),
        description="Low-dimensional columns to use as the observation, in place of a camera.",
    )
    action: tuple[str, ...] = Field(
        default=(),
        description="The columns that hold the action, or 'none'. Default: found by name.",
    )
    action_offset: int | None = Field(
        default=None,
        ge=-1000,
        le=1000,
        description="The action that follows frame t is in row t + OFFSET. "
        "Default: that of a known layout, else 0 unless the motion says otherwise.",
    )
    relative_actions: bool = Field(
        default=False,
        description="Subtract the pose at the start of a transition from absolute actions.",
    )
    one_hot_actions: bool = Field(
        default=False,
        description="The action is a choice, such as a button: give each choice its own dimension.",
    )
    action_size: int | None = Field(
        default=None,
        ge=1,
        description="In a features file, the number of dimensions of one step's action.",
    )
    episode_column: str | None = Field(
        default=None,
        description="In a buffer of HDF5 or numpy arrays, the column with end flags, episode "
        "numbers or episode ends, or 'none'. Default: found by name.",
    )
    fps: float | None = Field(
        default=None,
        gt=0,
        description="Frames a second, where the data does not say or says it wrongly.",
    )
    frame_stack: tuple[int, ...] = Field(
        default=(),
        description="How many frames a camera's row stacks, of which the newest is used; "
        "negative if that comes first. One number, or one a camera. Default: seen in the frames.",
    )
    orientation: Literal["auto", "stored", "flip", "rotate"] = Field(
        default="auto",
        description="Frames as stored, flipped top to bottom, or turned by 180 degrees; "
        "auto flips LIBERO's HDF5 files.",
    )
    channel_order: Literal["auto", "rgb", "bgr"] = Field(
        default="auto",
        description="bgr swaps red and blue, for frames that OpenCV wrote; auto swaps RoboTwin's "
        "unless they are marked as RGB.",
    )
    videos: Path | None = Field(
        default=None,
        description="The folder of videos or frame folders, if apart from the other files.",
    )
    revision: str | None = Field(default=None, description="The revision of a data set on the Hub.")
    max_recordings: int | None = Field(
        default=None, ge=1, description="Use only this many recordings, drawn by --split-seed."
    )
    skip_unreadable: bool = Field(
        default=False,
        description="Decode every recording first; leave out and name those that fail.",
    )


class TransitionSettings(Settings):
    """Data: windows and segments."""

    gap: int | None = Field(
        default=None, ge=1, le=10**9, description="Frames from a transition's source to its target."
    )
    gap_seconds: float = Field(
        default=1.0, gt=0, description="The gap in seconds, unless --gap is given."
    )
    stride: int | None = Field(
        default=None,
        ge=1,
        le=10**9,
        description="Frames between the starts of windows. Default: the gap (back to back).",
    )
    skip_frames: int = Field(
        default=0,
        ge=0,
        le=10**9,
        description="Leave out this many frames, such as stale ones, at each recording's start.",
    )
    segments: Path | None = Field(
        default=None,
        description="A table of segments: recording, start, end, and label, split, group.",
    )
    segment_unit: Literal["seconds", "milliseconds", "frames"] | None = Field(
        default=None,
        description="The unit of plain numbers in --segments, where the header has none.",
    )
    segment_fps: float | None = Field(
        default=None,
        gt=0,
        description="The rate at which annotations count frames, if not the video's.",
    )
    segment_margin: float = Field(
        default=0.0,
        description="Take states this many seconds outside a segment (negative: inside).",
    )
    annotation_level: str | None = Field(
        default=None,
        description="Which annotations to use where a data set has several, such as fine.",
    )
    background: tuple[str, ...] = Field(
        default=("background", "null", "SIL", "action_start", "action_end"),
        description="Segments with these labels, in any case, are left out; '' keeps all.",
    )
    overlaps: Literal["keep", "drop"] = Field(
        default="keep",
        description="What to do with a segment that starts before an earlier one ends.",
    )


class SplitSettings(Settings):
    """Data: splits."""

    split_seed: int = Field(
        default=0, ge=0, description="The seed of the splits and of --max-recordings."
    )
    test_recordings: Path | None = Field(
        default=None,
        description="A file that names the recordings to hold out, one a line. They are the test "
        "split; for trained models, a third of them are the validation split.",
    )
    official_split: str | None = Field(
        default=None, description="Which official split to use where a data set has several."
    )
    resplit: bool = Field(default=False, description="Ignore the splits that come with the data.")
    block_transitions: int | None = Field(
        default=None,
        ge=3,
        description="Cut long recordings into time blocks of about this many transitions, "
        "which then count as recordings.",
    )


class DataSettings(SignalSettings, TransitionSettings, SplitSettings, WorldSettings):
    """Data."""
