"""The pixel world: a red dot that moves to a green one, over a background that pans by itself.

Places lie in -1..1 on both axes. An action is the red dot's step over ``STEP``, and is known
exactly. The background is the nuisance: it changes in every frame, whatever the action.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import digest, random_stream
from lamaudit.data.dataset import Image
from lamaudit.data.layout.description import Layout
from lamaudit.data.recording import Collection, Recording

VERSION = 1
"""Raise it when the same episode comes to give other frames or actions."""

SIDE, FRAMES, RECORDINGS = 32, 13, 500
STEP, NEAR = 0.3, 0.12
_WALL, _NEAREST_START, _FARTHEST_START = 0.85, 0.4, 1.6
_EXPERT_SPEED, _EXPERT_NOISE = 0.5, 0.3
_DOT_SD, _PAN_SD, _WAVE_NUMBER = 0.14, 0.1, 5
_AXIS = np.linspace(-1, 1, SIDE)
RED, GREEN = np.eye(3)[:2]


class Scene:
    """One episode. Its start and its background's course depend on ``name`` alone."""

    def __init__(self, *name: object) -> None:
        self._rng = rng = random_stream("pixel world", *name)
        distance = rng.uniform(_NEAREST_START, _FARTHEST_START)
        angle = rng.uniform(0, 2 * np.pi)
        half_way = distance / 2 * np.array([np.cos(angle), np.sin(angle)])
        middle = rng.uniform(-1, 1, 2) * (_WALL - np.abs(half_way))
        self.agent, self.goal = middle - half_way, middle + half_way
        self.pan, self.brightness = rng.uniform(0, 2 * np.pi, 2), rng.uniform(0.2, 0.4)

    @property
    def solved(self) -> bool:
        return bool(np.linalg.norm(self.goal - self.agent) < NEAR)

    def expert_action(self) -> Floats:
        """(2,) straight for the goal."""
        way = self.goal - self.agent
        return np.asarray(_EXPERT_SPEED * way / (np.linalg.norm(way) or 1))

    def step(self, action: Floats) -> Floats:
        """Move by (x, y), and give the action that took place: the walls may shorten it."""
        before = self.agent
        self.agent = np.clip(before + STEP * np.clip(action, -1, 1), -_WALL, _WALL)
        self.pan = self.pan + self._rng.normal(0, _PAN_SD, 2)
        return np.asarray((self.agent - before) / STEP)

    @property
    def state(self) -> Floats:
        """(7,) all that a frame shows: the agent, the goal, the pan and the brightness."""
        return np.array([*self.agent, *self.goal, *self.pan, self.brightness])


def waves(axes: Floats, pan: Floats) -> Floats:
    """(height, width) the background, in -2..2, at the (2, side) places of columns and rows."""
    across, down = np.sin(_WAVE_NUMBER * (axes + pan[:, None]))
    return np.asarray(across + down[:, None])


def with_dot(frame: Floats, axes: Floats, place: Floats, colour: Floats) -> Floats:
    """(3, height, width) the frame with one more dot."""
    across, down = np.exp(-((axes - place[:, None]) ** 2) / (2 * _DOT_SD**2))
    return np.asarray(frame + np.outer(down, across) * (colour[:, None, None] - frame))


def in_bytes(frame: Floats) -> Image:
    """(height, width, 3) of a (3, height, width) frame in 0..1."""
    return np.stack(list(np.rint(255 * frame.clip(0, 1)).astype(np.uint8)), axis=-1)


def render(state: Floats, nuisance: float) -> Image:
    """(SIDE, SIDE, 3) the frame of a ``Scene.state``. x runs to the right, and y down."""
    agent, goal, pan = state[:6].reshape(3, 2)
    frame = state[6] + nuisance * waves(_AXIS, pan)
    return in_bytes(with_dot(with_dot(frame, _AXIS, goal, GREEN), _AXIS, agent, RED))


@lru_cache(maxsize=RECORDINGS)
def demonstration(number: int) -> tuple[Floats, Floats]:
    """The (FRAMES, 7) states of a noisy expert's episode, and the (FRAMES, 2) action after each.

    Without the noise, the action could be read from the source frame alone.
    """
    scene = Scene("demonstration", number)
    noise = random_stream("pixel world expert", number).normal(0, _EXPERT_NOISE, (FRAMES, 2))
    steps = [(scene.state, scene.step(scene.expert_action() + each)) for each in noise]
    states, actions = map(np.stack, zip(*steps, strict=True))
    states.flags.writeable = actions.flags.writeable = False
    return states, actions


@dataclass(frozen=True)
class DemonstrationTrack:
    """The frames of a demonstration, drawn as they are read."""

    number: int
    nuisance: float
    length: int = FRAMES

    def fingerprint(self) -> str:
        return digest("pixel world", VERSION, self.number, self.nuisance)

    def read(self, numbers: Sequence[int]) -> Iterator[Image]:
        states, _ = demonstration(self.number)
        return (render(states[number], self.nuisance) for number in numbers)


def _recording(number: int, nuisance: float) -> Recording:
    _, actions = demonstration(number)
    tracks = (DemonstrationTrack(number, nuisance),)
    # At one frame a second, the default gap is one step.
    return Recording(FRAMES, fps=1, tracks=tracks, actions=actions.astype(np.float32))


def collection(nuisance: float) -> Collection:
    """The first ``RECORDINGS`` demonstrations, over a background of this strength."""
    recordings = {f"episode_{n:03d}": partial(_recording, n, nuisance) for n in range(RECORDINGS)}
    layout = Layout(camera=("top",), action=("action",), action_offset=0)
    return Collection("pixel world", recordings, layout, ("x", "y"), official=False)
