"""The simulators: demonstrations with frames, and rollouts of many policies without any.

``policies`` maps (policies, state) to (policies, action). All of them get the same start.
"""

import pickle
import warnings
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from lamaudit.core.hashing import random_stream
from lamaudit.data import pixel_world
from lamaudit.policy.benchmarks.gl import use_headless_gl
from lamaudit.policy.benchmarks.metaworld import _simplify_look


class Episode(NamedTuple):
    """(T, cameras, side, side, 3) frames, and the state at each and the action after it."""

    frames: np.ndarray
    states: np.ndarray
    actions: np.ndarray


class PixelWorld:
    """The pixel world at its usual nuisance."""

    name, nuisance = "pixel-world", 0.05

    def demonstration(self, number):
        states, actions = pixel_world.demonstration(number)
        frames = np.stack([pixel_world.render(state, self.nuisance) for state in states])
        return Episode(frames[:, None], states, actions)

    def solved(self, episode, policies, count):
        """(count,) whether each policy reaches the goal in a demonstration's time."""
        scene, solved = pixel_world.Scene("evaluation", episode), np.zeros(count, bool)
        states = np.tile(scene.state, (count, 1))
        for _ in range(pixel_world.FRAMES - 1):
            scene.step(policies(states))  # The agent's place broadcasts to one a policy.
            states[:, :2], states[:, 4:6] = scene.agent, scene.pan
            solved |= np.linalg.norm(scene.goal - scene.agent, axis=1) < pixel_world.NEAR
        return solved


TASKS = ("reach-v3", "button-press-topdown-v3", "window-open-v3", "door-open-v3")
SIDE, HOLD, DECISIONS = 64, 8, 24
_SUBSTEPS, _EXPERT_GAIN, _EXPERT_NOISE = 2, 0.4, 0.25
_HAND_COLOUR = (0.2, 0.5, 1)
_VIEWS = ((90, -89, 1.0), (180, -10, 1.0))  # Azimuth, elevation, distance: from above, and aside.


class Task:
    """One Meta-World task. An action moves the closed hand, and is held for ``HOLD`` steps."""

    def __init__(self, name):
        use_headless_gl("metaworld")
        import metaworld.policies
        import mujoco

        self.name, self._mujoco = name, mujoco
        self._expert = metaworld.policies.ENV_POLICY_MAP[name]()
        self._env = env = metaworld.ALL_V3_ENVIRONMENTS[name]()
        given = {"env_cls": type(env), "rand_vec": None, "partially_observable": False}
        env.set_task(metaworld.Task(name, pickle.dumps(given)))
        env._freeze_rand_vec, env.seeded_rand_vec = False, True
        # A step lasts as long as ever, in fewer parts.
        env.model.opt.timestep *= env.frame_skip / _SUBSTEPS
        env.frame_skip = _SUBSTEPS
        _simplify_look(env.model)
        # A dark hand on a dark table is all but lost in small frames.
        hand = [env.model.body(name).id for name in ("right_hand", "hand")]
        painted = np.isin(env.model.geom_bodyid, hand)
        env.model.geom_matid[painted], env.model.geom_rgba[painted, :3] = -1, _HAND_COLOUR

    def reset(self, *name):
        """Place the objects, and move the hand off its usual start, by ``name`` alone."""
        rng = random_stream("start", self.name, *name)
        self._env.seed(int(rng.integers(2**31)))
        self._env.reset()
        for action in (rng.uniform((-1, -1, 0), 1),) * 2 + (np.zeros(3),):
            self.step(action)

    def step(self, action):
        """Whether the task is solved after the action."""
        env, action = self._env, action.clip(-1, 1)
        model, data, aim = env.model, env.data, env.data.mocap_pos
        # Only the last step needs an observation and a reward, which cost as much as the physics.
        path = aim + np.arange(1, HOLD)[:, None] * env.action_scale * action
        data.ctrl[:] = 1, -1
        for place in path.clip(env.mocap_low, env.mocap_high):
            aim[0] = place
            self._mujoco.mj_step(model, data, _SUBSTEPS)
        env.curr_path_length = 0
        self._observation, _, _, _, info = env.step(np.append(action, 1))
        return bool(info["success"])

    @property
    def state(self):
        """The places of the hand, the object and the goal, and which task it is."""
        places = self._observation[[0, 1, 2, 4, 5, 6, 36, 37, 38]]
        return np.append(places, np.array(TASKS) == self.name)

    def expert_action(self):
        """Meta-World's expert, slowed where it would overshoot with a held action."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Constant.s. may be too high")
            wanted = self._expert.get_action(self._observation.copy())[:3]
        wanted = wanted * (1.5 if self.name == "reach-v3" else _EXPERT_GAIN)
        return 0.8 * wanted / max(np.abs(wanted).max(), 1)

    @cached_property
    def _renderer(self):
        return self._mujoco.Renderer(self._env.model, SIDE, SIDE)

    def frames(self):
        """(cameras, SIDE, SIDE, 3)."""
        camera, views = self._mujoco.MjvCamera(), []
        camera.lookat = 0, 0.66, 0.2
        for camera.azimuth, camera.elevation, camera.distance in _VIEWS:
            self._renderer.update_scene(self._env.data, camera)
            views.append(self._renderer.render())
        return np.stack(views)

    def saved(self):
        """All that ``restore`` needs to come back here, until the next reset."""
        mujoco, env = self._mujoco, self._env
        physics = np.empty(mujoco.mj_stateSize(env.model, mujoco.mjtState.mjSTATE_INTEGRATION))
        mujoco.mj_getState(env.model, env.data, physics, mujoco.mjtState.mjSTATE_INTEGRATION)
        return physics

    def restore(self, physics):
        mujoco, env = self._mujoco, self._env
        mujoco.mj_setState(env.model, env.data, physics, mujoco.mjtState.mjSTATE_INTEGRATION)


task_named = cache(Task)


class MetaWorld:
    """Four tasks, which take turns."""

    name = "meta-world"

    def demonstration(self, number):
        """A noisy expert's episode, up to its success or the time limit."""
        task = task_named(TASKS[number % len(TASKS)])
        task.reset("demonstration", number)
        steps, is_solved = [], False
        for noise in random_stream("expert", number).normal(0, _EXPERT_NOISE, (DECISIONS + 1, 3)):
            action = (task.expert_action() + noise).clip(-1, 1)
            steps.append((task.frames(), task.state, action))
            if is_solved:
                break
            is_solved = task.step(action)
        return Episode(*map(np.stack, zip(*steps, strict=True)))

    def solved(self, episode, policies, count):
        """(count,) whether each policy solves the task within ``DECISIONS`` actions."""
        task = task_named(TASKS[episode % len(TASKS)])
        task.reset("evaluation", episode)
        physics, states = [task.saved()] * count, np.tile(task.state, (count, 1))
        solved = np.zeros(count, bool)
        for _ in range(DECISIONS):
            actions = policies(states)
            for at in np.flatnonzero(~solved):
                task.restore(physics[at])
                solved[at] = task.step(actions[at])
                physics[at], states[at] = task.saved(), task.state
        return solved
