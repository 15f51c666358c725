"""``arm-v1``: Meta-World's arm, seen from the side. Any change here makes another suite."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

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
from lamaudit.core.errors import InputError, install_command, require
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Image
from lamaudit.policy.benchmarks.gl import use_headless_gl

DESIGN = Design(
    "arm-v1",
    action_names=("x", "y", "z", "gripper"),
    seen=(
        "pick-place",
        "button-press-topdown",
        "drawer-open",
        "faucet-open",
        "hammer",
        "dial-turn",
    ),
    unseen=("coffee-button", "shelf-place", "bin-picking"),
    scenes=(198, 36, 30),
    replayed=18,
    mean_source=(-0.00747, 0.52914, 0.27684, 0.49605, -0.00595, 0.66483, 0.09535),
    # A pose is the hand's x, y and z in metres, and how far the gripper is closed, from 0 to 1.
    step=(0.07, 0.07, 0.07, 0.35),
    starts=((-0.15, 0.44, 0.2, 0.35), (0.15, 0.62, 0.36, 0.65)),
)

_FINGERS = {"r_close": 0.04, "l_close": -0.03}
_MOVING_STEPS, _RESTING_STEPS, _SUBSTEPS = 7, 40, 5
_LOOK_AT, _DISTANCE, _AZIMUTH, _ELEVATION = np.array([0.0, 0.56, 0.28]), 0.95, 170.0, -25.0

_SHAKE_METRES, _SHAKE_DEGREES = 0.035, 3.0
_LIGHT_CHANGE, _TINT_CHANGE = 0.4, 0.15
_LOOK_CHANGE, _ARM_COLOUR = 0.7, (0.5, 0.1, 0.1, 1.0)
_DISTRACTOR_CENTRE, _DISTRACTOR_SPREAD = np.array([-0.5, 0.62, 0.24]), np.array([0.03, 0.3, 0.12])
_DISTRACTOR_STEP = 0.14
_DISTRACTORS = {
    "SPHERE": (0.11, 0.11, 0.11),
    "BOX": (0.09, 0.09, 0.09),
    "CAPSULE": (0.07, 0.07, 0.16),
}


def package_versions() -> dict[str, str]:
    """Those of the simulator. It is not imported, which would bind it to a renderer."""
    try:
        return {name: metadata.version(name) for name in ("metaworld", "mujoco")}
    except metadata.PackageNotFoundError as error:
        remedy = (
            f"Run: {install_command('metaworld')}. Or use --suite dots-v1, which needs nothing."
        )
        raise InputError(
            f"{DESIGN.name} needs Meta-World, which is not installed", remedy
        ) from error


class Arm:
    """One of Meta-World's tasks, with a renderer.

    Args:
        samples: Those of anti-aliasing. The suite has none.
    """

    def __init__(self, task: str, samples: int = 0) -> None:
        package_versions()
        use_headless_gl("metaworld")
        self._mujoco = mujoco = require("mujoco", "metaworld")
        self._env = require("metaworld", "metaworld").ALL_V3_ENVIRONMENTS[f"{task}-v3"]()
        self._env._freeze_rand_vec, self._env.seeded_rand_vec = False, True
        self._model, self._data = self._env.model, self._env.data
        # Shadows, reflections and anti-aliasing are what differs most between renderers.
        self._model.light_castshadow[:] = 0
        self._model.mat_reflectance[:] = 0
        self._model.vis.quality.offsamples = samples
        self._renderer = mujoco.Renderer(self._model, SIDE, SIDE)
        self._whole_state = mujoco.mjtState.mjSTATE_INTEGRATION

    @staticmethod
    def versions() -> dict[str, str]:
        gl = require("OpenGL.GL", "metaworld")
        return package_versions() | {"renderer": gl.glGetString(gl.GL_RENDERER).decode()}

    def _close_gripper(self, share: float) -> None:
        for number, (joint, closed) in enumerate(_FINGERS.items()):
            self._data.joint(joint).qpos[:], self._data.joint(joint).qvel[:] = share * closed, 0
            self._data.ctrl[number] = share * closed

    def _closure(self) -> float:
        return float(self._data.joint("r_close").qpos[0] / _FINGERS["r_close"])

    def reset(self, scene: Scene) -> None:
        pose = DESIGN.start(scene)
        self._env.seed(int(random_stream(DESIGN.name, "objects", scene.name).integers(2**31)))
        self._env.hand_init_pos = pose[:3]
        self._env.reset()
        self._close_gripper(pose[3])
        for _ in range(2):
            self.step(np.zeros(4))

    def step(self, action: Floats) -> None:
        change, start = np.array(DESIGN.step) * action, self._closure()
        for number in range(1, _MOVING_STEPS + 1):
            self._data.mocap_pos[0] += change[:3] / _MOVING_STEPS
            self._close_gripper(start + change[3] * number / _MOVING_STEPS)
            self._mujoco.mj_step(self._model, self._data, _SUBSTEPS)
        self._mujoco.mj_step(self._model, self._data, _SUBSTEPS * _RESTING_STEPS)
        self._mujoco.mj_forward(self._model, self._data)

    def save(self) -> Floats:
        saved = np.empty(self._mujoco.mj_stateSize(self._model, self._whole_state))
        self._mujoco.mj_getState(self._model, self._data, saved, self._whole_state)
        return saved

    def restore(self, saved: Floats) -> None:
        self._mujoco.mj_setState(self._model, self._data, saved, self._whole_state)
        self._mujoco.mj_forward(self._model, self._data)

    @property
    def state(self) -> Floats:
        """(7,) the pose, and the place of the task's object."""
        hand, thing = self._data.body("hand").xpos, self._env._get_pos_objects()[:3]
        return np.array([*hand, self._closure(), *thing])

    def _camera(self, scene: Scene, shot: Shot) -> Any:
        shake = nuisance_draw(scene, CAMERA, shot.draw, 5) * (shot.nuisance == CAMERA)
        camera = self._mujoco.MjvCamera()
        camera.lookat[:], camera.distance = _LOOK_AT + _SHAKE_METRES * shake[:3], _DISTANCE
        camera.azimuth, camera.elevation = (_AZIMUTH, _ELEVATION) + _SHAKE_DEGREES * shake[3:]
        return camera

    @contextmanager
    def _dressed(self, scene: Scene, shot: Shot) -> Iterator[None]:
        """A block in which the model has the shot's light and look."""
        model, headlight = self._model, self._model.vis.headlight
        lights = (model.light_diffuse, headlight.diffuse, headlight.ambient)
        changed = (*lights, model.geom_rgba, model.mat_rgba)
        before = [part.copy() for part in changed]
        if shot.nuisance == LIGHT:
            level, *tint = nuisance_draw(scene, LIGHT, shot.draw, 4)
            for light in lights:
                light *= 1 + _LIGHT_CHANGE * level + _TINT_CHANGE * np.array(tint)
        if shot.nuisance == LOOK:
            of_table, of_arm = (1 + nuisance_draw(scene, LOOK, 0, 2, 3)) / 2
            table = model.material("table_wood").rgba[:3]
            table += _LOOK_CHANGE * (of_table - table)
            is_red = np.isclose(model.geom_rgba, _ARM_COLOUR).all(axis=1)
            model.geom_rgba[is_red, :3] += _LOOK_CHANGE * (of_arm - model.geom_rgba[is_red, :3])
        yield
        for part, kept in zip(changed, before, strict=True):
            part[:] = kept

    def _add_distractors(self, scene: Scene, draw: int) -> None:
        """A ball, a box and a rod of the arm's colour, which float behind the hand."""
        places, colours = nuisance_draw(scene, DISTRACTOR, 0, 2, len(_DISTRACTORS), 3)
        places = _DISTRACTOR_CENTRE + _DISTRACTOR_SPREAD * places
        if draw:
            places += _DISTRACTOR_STEP * nuisance_draw(scene, DISTRACTOR, draw, *places.shape)
        colours = np.array(
            [*([*colour, 1] for colour in (1 + colours[:-1]) / 2), _ARM_COLOUR], "f4"
        )
        drawn, upright = self._renderer.scene, np.eye(3).ravel()
        for (shape, size), place, rgba in zip(_DISTRACTORS.items(), places, colours, strict=True):
            kind, geom = getattr(self._mujoco.mjtGeom, f"mjGEOM_{shape}"), drawn.geoms[drawn.ngeom]
            self._mujoco.mjv_initGeom(geom, kind, np.array(size), place, upright, rgba)
            geom.size[:] = size
            drawn.ngeom += 1

    def frame(self, scene: Scene, shot: Shot) -> Image:
        with self._dressed(scene, shot):
            self._renderer.update_scene(self._data, self._camera(scene, shot))
        if shot.nuisance == DISTRACTOR:
            self._add_distractors(scene, shot.draw)
        return np.asarray(self._renderer.render(), np.uint8)

    def close(self) -> None:
        self._renderer.close()
