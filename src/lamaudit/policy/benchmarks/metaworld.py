"""Meta-World, with demonstrations from the experts that it ships."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, require
from lamaudit.policy.benchmarks.gl import use_headless_gl
from lamaudit.policy.benchmarks.protocol import Demonstration, Observation, record_expert

CAMERAS = ("corner4", "behindGripper")
DEFAULT_TASK = "pick-place-v3"
HORIZON = 500
_STARTS_A_SEED = 50
_HAND_AND_GRIP = slice(0, 4)
_HIDDEN_BODIES = ("right_l", "right_arm_base_link", "pedestal", "head")
_UNDRAWN_GROUP = 5


def _simplify_look(model: Any) -> None:
    """No shadows, reflections, anti-aliasing or arm above the hand: software rendering's cost."""
    model.light_castshadow[:] = 0
    model.mat_reflectance[:] = 0
    quality = model.vis.quality
    quality.offsamples, quality.numslices, quality.numstacks, quality.numquads = 0, 8, 4, 1
    for geom in range(model.ngeom):
        if model.body(model.geom_bodyid[geom]).name.startswith(_HIDDEN_BODIES):
            model.geom_group[geom] = _UNDRAWN_GROUP


class MetaWorldSimulator:
    """One task. Odd seeds of ``MT1`` give the evaluation starts, even ones the demonstrations'."""

    def __init__(self, task: str, image_size: int) -> None:
        use_headless_gl("metaworld")
        self._metaworld = require("metaworld", "metaworld")
        self._task = task
        self._starts: dict[int, list[Any]] = {}
        self._env = self._metaworld.ALL_V3_ENVIRONMENTS[task]()
        self._expert = require("metaworld.policies", "metaworld").ENV_POLICY_MAP[task]()
        model = self._env.model
        if lacking := set(CAMERAS) - {model.camera(number).name for number in range(model.ncam)}:
            cause = f"this Meta-World has no camera {', '.join(sorted(lacking))}"
            raise InputError(cause, "Run: pip install 'metaworld>=3.1.1'")
        _simplify_look(model)
        mujoco = require("mujoco", "metaworld")
        self._renderer = mujoco.Renderer(model, image_size, image_size)

    def _start(self, number: int, parity: int) -> None:
        block, place = divmod(number, _STARTS_A_SEED)
        seed = 2 * block + parity
        if seed not in self._starts:
            self._starts[seed] = self._metaworld.MT1(self._task, seed=seed).train_tasks
        self._env.set_task(self._starts[seed][place])
        self._state, _ = self._env.reset()
        # A reset moves the goal's marker without drawing it there; a step does.
        self.step(np.zeros(4))

    def reset(self, episode: int) -> None:
        self._start(episode, parity=1)

    def reset_for_demonstration(self, attempt: int) -> None:
        self._start(attempt, parity=0)

    def observe(self) -> Observation:
        views = []
        for camera in CAMERAS:
            self._renderer.update_scene(self._env.data, camera)
            views.append(self._renderer.render())
        views[0] = views[0][::-1, ::-1]  # The corner cameras hang upside down.
        return Observation(np.stack(views), self._state[_HAND_AND_GRIP].astype(np.float32))

    def step(self, action: Floats) -> bool:
        self._state, _, _, _, info = self._env.step(np.clip(action, -1, 1))
        return bool(info["success"])

    def expert_action(self) -> Floats:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Constant.s. may be too high")
            action = self._expert.get_action(self._state.copy())
        return np.asarray(np.clip(action, -1, 1), np.float32)

    def close(self) -> None:
        self._renderer.close()


@dataclass(frozen=True)
class MetaWorld:
    """Some of Meta-World's 50 tasks, seen by a corner camera and a wrist camera."""

    tasks: tuple[str, ...]
    image_size: int
    name: str = "metaworld"

    fps = 80

    def fingerprint(self, task: str) -> str:
        versions = [metadata.version(package) for package in ("metaworld", "mujoco")]
        return f"{task} {CAMERAS} {self.image_size} {versions}"

    def demonstrations(self, task: str, count: int) -> Iterator[Demonstration]:
        with closing(self.simulator(task)) as simulator:
            yield from record_expert(simulator, count, HORIZON - 1, task)

    def simulator(self, task: str) -> MetaWorldSimulator:
        return MetaWorldSimulator(task, self.image_size)
