"""LIBERO's simulator under its evaluation protocol, and a scripted expert for its bowl tasks."""

from __future__ import annotations

import os
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, LamauditError, require
from lamaudit.policy.benchmarks.gl import use_headless_gl
from lamaudit.policy.benchmarks.protocol import Observation

CAMERAS = ("agentview", "robot0_eye_in_hand")
_SETTLING_STEPS = 5
_PLACEMENT_TRIES = 20
_FIRST_DEMONSTRATION_SEED = 10**6


def import_libero(module: str = "") -> Any:
    """``libero.libero`` or a module of it, imported without a question and without output."""
    with (
        # On its first import, LIBERO asks whether to keep data sets in a folder of one's own.
        mock.patch("sys.stdin", StringIO("N\n")),
        redirect_stdout(StringIO()),
        # robosuite insists on finding EGL's device number in this, even beside a MIG id.
        mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": ""} if "envs" in module else {}),
    ):
        return require(f"libero.libero.{module}".rstrip("."), "libero")


def fetch_assets() -> None:
    """Have hf-libero download its scenes and objects now, since a job may have no network."""
    if (assets_path := getattr(import_libero(), "get_assets_path", None)) is None:
        return
    with redirect_stdout(sys.stderr):
        folder = Path(assets_path())
    if not folder.is_dir():
        raise InputError(
            "LIBERO's assets are not on this machine, and could not be downloaded",
            "Repeat the command where Hugging Face can be reached, with HF_HUB_OFFLINE unset.",
        )


def open_suite(suite: str) -> Any:
    """LIBERO's own list of a suite's tasks."""
    return import_libero("benchmark").get_benchmark_dict()[suite]()


class LiberoSimulator:
    """One task: LIBERO's fixed initial states, each followed by five idle steps."""

    def __init__(self, suite: str, task: str, size: tuple[int, int]) -> None:
        use_headless_gl("libero")
        listed = open_suite(suite)
        number = listed.get_task_names().index(task)
        # LIBERO ships these arrays as pickles, which its loader cannot read under torch >= 2.6.
        with mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
            self._initial_states = listed.get_task_init_states(number)
        self._size = size
        # Frames are rendered on request, and the scene is not rebuilt for every episode.
        self._wrapper = import_libero("envs.env_wrapper").ControlEnv(
            bddl_file_name=listed.get_task_bddl_file_path(number),
            use_camera_obs=False,
            hard_reset=False,
            ignore_done=True,
        )
        self._env = self._wrapper.env

    def _start(self, seed: int, state: Floats | None) -> None:
        # The furniture's place is drawn at every reset and is no part of an initial state.
        self._wrapper.seed(seed)
        crowded = require("robosuite.utils.errors", "libero").RandomizationError
        # The wrapper's own reset would try for ever, whatever the error.
        for _ in range(_PLACEMENT_TRIES):
            try:
                self._env.reset()
                break
            except crowded:
                continue
        else:
            raise LamauditError("LIBERO could not place the task's objects")
        gripper = self._env.robots[0].gripper
        gripper.current_action = np.zeros(gripper.dof)  # Only rebuilding the scene clears it.
        if state is not None:
            self._wrapper.set_init_state(state)
        for _ in range(_SETTLING_STEPS):
            self.step(np.zeros(self._env.action_dim))

    def reset(self, episode: int) -> None:
        self._start(episode, self._initial_states[episode])

    def observe(self) -> Observation:
        height, width = self._size
        views = [self._env.sim.render(width, height, camera_name=name)[::-1] for name in CAMERAS]
        proprio = np.concatenate(
            [self._seen["robot0_joint_pos"], self._seen["robot0_gripper_qpos"]]
        )
        return Observation(np.stack(views), proprio.astype(np.float32))

    def step(self, action: Floats) -> bool:
        self._seen, _, solved, _ = self._env.step(action)
        return bool(solved)

    def close(self) -> None:
        # robosuite leaves these until Python exits, when freeing them fails noisily.
        context = self._env.sim._render_context_offscreen
        context.con.free()
        context.gl_ctx.free()
        self._wrapper.close()


_OPEN, _SHUT = -1.0, 1.0
_RIM = np.array([0.0, 0.045, 0.0])
_UP = np.array([0.0, 0.0, 1.0])
_METRES_A_UNIT = 0.05
_ARRIVED = 0.01


class ScriptedLiberoSimulator(LiberoSimulator):
    """With an expert that grips a bowl by the rim and sets it down, from the true poses.

    Reflections and anti-aliasing are off, for its demonstrations and for rollouts alike.
    """

    def __init__(self, suite: str, task: str, size: tuple[int, int]) -> None:
        super().__init__(suite, task, size)
        goal, *further = self._env.parsed_problem["goal_state"]
        known = self._env.objects_dict
        if further or goal[0] != "on" or "bowl" not in goal[1] or goal[2] not in known:
            raise InputError(
                "the scripted expert can only put a bowl on another object",
                "Choose such a --task, or give the official demonstrations with --demo-folder.",
                task,
            )
        self._bowl, self._support = goal[1:]
        model, context = self._env.sim.model, self._env.sim._render_context_offscreen
        model.mat_reflectance[:] = 0
        model.vis.quality.offsamples = 0
        context.con.free()
        context._set_mujoco_context_and_buffers()

    def _start(self, seed: int, state: Floats | None) -> None:
        super()._start(seed, state)
        rim, place = (self._seen[f"{name}_pos"] + _RIM for name in (self._bowl, self._support))
        # Where the hand goes, its grip, and the fewest and most steps spent on it.
        self._plan = [
            (rim + 0.12 * _UP, _OPEN, 0, 40),
            (rim + 0.025 * _UP, _OPEN, 0, 25),
            (rim + 0.025 * _UP, _SHUT, 8, 8),
            (rim + 0.14 * _UP, _SHUT, 0, 20),
            (place + 0.14 * _UP, _SHUT, 0, 40),
            (place + 0.04 * _UP, _SHUT, 0, 20),
            (place + 0.04 * _UP, _OPEN, 8, 8),
            (place + 0.14 * _UP, _OPEN, 0, 0),
        ]
        self._spent = 0

    def reset_for_demonstration(self, attempt: int) -> None:
        self._start(_FIRST_DEMONSTRATION_SEED + attempt, None)

    def expert_action(self) -> Floats:
        hand = self._seen["robot0_eef_pos"]
        target, _, fewest, most = self._plan[0]
        arrived = np.linalg.norm(target - hand) < _ARRIVED and self._spent >= fewest
        if len(self._plan) > 1 and (arrived or self._spent >= most):
            self._plan, self._spent = self._plan[1:], 0
        self._spent += 1
        target, grip, _, _ = self._plan[0]
        move = np.clip((target - hand) / _METRES_A_UNIT, -1, 1)
        return np.array([*move, 0, 0, 0, grip], np.float32)
