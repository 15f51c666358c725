"""``dots-v1``: the pixel world's red dot. Any change here makes another suite."""

from __future__ import annotations

import numpy as np

from lamaudit.bench.design import (
    CAMERA,
    DISTRACTOR,
    LIGHT,
    LOOK,
    SIDE,
    Design,
    Scene,
    Shot,
    nuisance_draw,
)
from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Image
from lamaudit.data.pixel_world import GREEN, RED, in_bytes, waves, with_dot

DESIGN = Design(
    "dots-v1",
    action_names=("x", "y"),
    seen=("one-goal",),
    unseen=("three-goals", "finer-waves"),
    scenes=(400, 60, 60),
    replayed=24,
    mean_source=(0.01474, -0.00406, 0.00923, 0.00795, 0.30009),
    step=(0.3, 0.3),
    starts=((-0.55, -0.55), (0.55, 0.55)),
)

_WALL, _WAVES = 0.85, 0.05
_SHAKE = 0.25
_LIGHT_CHANGE, _TINT_CHANGE = 0.45, 0.15
_LOOK_CHANGE = 0.55
_DISTRACTORS, _DISTRACTOR_STEP = 2, 0.3


class Dots:
    """The red dot, green ones that stay put, and a background of faint waves."""

    def __init__(self, task: str) -> None:
        self._goals = 3 if task == "three-goals" else 1
        self._fineness = 2 if task == "finer-waves" else 1

    @staticmethod
    def versions() -> dict[str, str]:
        return {}

    def reset(self, scene: Scene) -> None:
        rng = random_stream(DESIGN.name, "objects", scene.name)
        self._agent = DESIGN.start(scene)
        self._places = rng.uniform(-_WALL, _WALL, (self._goals, 2))
        self._pan, self._brightness = rng.uniform(0, 2 * np.pi, 2), rng.uniform(0.2, 0.4)

    def step(self, action: Floats) -> None:
        self._agent = self._agent + np.array(DESIGN.step) * action

    def save(self) -> Floats:
        return self._agent

    def restore(self, saved: Floats) -> None:
        self._agent = saved

    @property
    def state(self) -> Floats:
        """(5,) the red dot, the first green one, and the brightness."""
        return np.array([*self._agent, *self._places[0], self._brightness])

    def frame(self, scene: Scene, shot: Shot) -> Image:
        axes = np.tile(np.linspace(-1, 1, SIDE), (2, 1))
        ground, own, gain = np.full(3, self._brightness), RED, np.ones(3)
        dots = [(place, GREEN) for place in self._places]
        if shot.nuisance == CAMERA:
            axes += _SHAKE * nuisance_draw(scene, CAMERA, shot.draw, 2, 1)
        if shot.nuisance == LIGHT:
            level, *tint = nuisance_draw(scene, LIGHT, shot.draw, 4)
            gain += _LIGHT_CHANGE * level + _TINT_CHANGE * np.array(tint)
        if shot.nuisance == LOOK:
            others = (1 + nuisance_draw(scene, LOOK, 0, 2, 3)) / 2
            ground, own = (1 - _LOOK_CHANGE) * np.array([ground, own]) + _LOOK_CHANGE * others
        if shot.nuisance == DISTRACTOR:
            drawn = nuisance_draw(scene, DISTRACTOR, 0, _DISTRACTORS, 3)
            moved = nuisance_draw(scene, DISTRACTOR, shot.draw, _DISTRACTORS, 2) * bool(shot.draw)
            places = (_WALL - _DISTRACTOR_STEP) * drawn[:, :2] + _DISTRACTOR_STEP * moved
            blues = [np.array([0.25 - hue / 4, 0.25 + hue / 4, 1]) for hue in drawn[:, 2]]
            dots += zip(places, blues, strict=True)
        # Single precision draws several times as fast.
        axes, pan, ground, gain = (one.astype("f4") for one in (axes, self._pan, ground, gain))
        frame = ground[:, None, None] + _WAVES * waves(self._fineness * axes, pan)
        for place, colour in (*dots, (self._agent, own)):
            frame = with_dot(frame, axes, place.astype("f4"), colour.astype("f4"))
        return in_bytes(frame * gain[:, None, None])

    def close(self) -> None:
        """It holds nothing."""
