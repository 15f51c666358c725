"""The layouts of known sets, as their makers' code writes them."""

from __future__ import annotations

import re
from collections.abc import Collection

from lamaudit.data.layout.description import Layout

_VECTOR = ("joint_action/vector",)
_ARMS = [f"{side}_{part}_joint_states" for side in ("left", "right") for part in ("arm", "ee")]
_AGIBOT = [f"{part}/position" for part in ("joint", "effector", "head", "waist")]
_HAND = ("cartesian_position", "gripper_position")

# Each layout, under the columns by which it is known.
_BY_COLUMNS = {
    # A row holds the joints at its own frame.
    _VECTOR: Layout(
        "RoboTwin",
        camera=("head_camera",),
        action=_VECTOR,
        pose=_VECTOR,
        action_offset=1,
        channel_order="auto",
    ),
    ("vision/cam_head/colors",): Layout(
        "RoboTwin",
        camera=("cam_head",),
        action=tuple(f"action/{part}" for part in _ARMS),
        pose=tuple(f"state/{part}" for part in _ARMS),
        action_offset=0,
        channel_order="auto",
    ),
    ("rgb_static", "rel_actions"): Layout(
        "CALVIN", camera=("rgb_static",), action=("rel_actions",), fps=30.0
    ),
    ("obs", "ta"): Layout("Procgen", action=("ta",)),
    ("action/joint/position", "state/joint/position"): Layout(
        "AgiBot World",
        camera=("head_color",),
        action=(*(f"action/{part}" for part in _AGIBOT), "action/robot/velocity"),
        pose=tuple(f"state/{part}" for part in _AGIBOT),
    ),
    ("states", "action.cartesian_position", "observation.state.cartesian_position"): Layout(
        "Ctrl-World",
        action=tuple(f"action.{part}" for part in _HAND),
        pose=tuple(f"observation.state.{part}" for part in _HAND),
        action_offset=0,
        steps_share_frames=True,
    ),
}

LIBERO = Layout("LIBERO", action_offset=1)
"""Its builder stores the observation that follows the action of the same row."""

CTRL_WORLD_POSES = Layout("Ctrl-World", action=("states",), pose=("states",), action_offset=1)
"""Logs without commands. The model is given the hand's pose at each frame that it is to draw."""


def known_layout(columns: Collection[str]) -> Layout:
    """The layout of the set that has these columns, as far as it is known."""
    for sign, layout in _BY_COLUMNS.items():
        if all(name in columns for name in sign):
            return layout
    marked = any(name in columns for name in ("discount", "is_first", "step_type"))
    # Copies of RLDS have those columns too, but nest their observations.
    nested = any(re.match("observation[/._]", name) for name in columns)
    return Layout(replay_buffer=marked and "reward" in columns and not nested)
