"""Which pairs a suite holds. Any change here makes another suite, which needs another name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Image

SIDE = 224
"""The height and width of every frame."""

CLEAN, UNSEEN = "clean", "unseen"
DISTRACTOR, CAMERA, LIGHT, LOOK = "distractor", "camera", "light", "look"
TASKS = (CLEAN, UNSEEN, DISTRACTOR, CAMERA, LIGHT, LOOK)
CHANGING = (DISTRACTOR, CAMERA, LIGHT)
"""The nuisances that change between a source and its target."""

GRID = "grid"
"""The pairs that replay the same actions in every scene."""

ACTIONS_A_SCENE, DRAWS_ALONE = 4, 2
EPISODES, EPISODE_STEPS = 200, 12

# An orthogonal Latin hypercube: each dimension takes eight even levels, and no two correlate.
_HALF_GRID = np.array([[1, 7, -3, 5], [3, 5, 1, -7], [5, -3, -7, -1], [7, -1, 5, 3]]) / 8
GRID_ACTIONS = np.vstack([_HALF_GRID, -_HALF_GRID])


def alone(nuisance: str) -> str:
    """The name of the pairs in which only this nuisance changes."""
    return f"{nuisance} alone"


class Scene(NamedTuple):
    """A world at rest. All that is random in it depends on these two alone."""

    task: str
    name: str


class Shot(NamedTuple):
    """One frame of a scene.

    Attributes:
        use: What its pair is for: a split, one of ``TASKS``, ``GRID`` or ``alone``.
        action: What was done, each dimension in -1..1. It is empty for nothing.
        nuisance: One of ``TASKS``, or empty.
        draw: Which random change of the nuisance it shows; 0 is none, as in a source.
    """

    use: str = ""
    action: tuple[float, ...] = ()
    nuisance: str = ""
    draw: int = 0


class Replay(NamedTuple):
    """A source frame, and the targets that each start from it."""

    scene: Scene
    split: str
    source: Shot
    targets: Sequence[Shot]


class World(Protocol):
    """A simulator of one task, which is built from the task's name."""

    @property
    def state(self) -> Floats:
        """The agent's pose, one number for each dimension of the action; then its surroundings."""

    def versions(self) -> dict[str, str]:
        """The packages and the renderer behind its frames."""

    def reset(self, scene: Scene) -> None:
        """Place everything, and let it come to rest."""

    def step(self, action: Floats) -> None:
        """Move by the design's ``step`` times the action, and come to rest."""

    def save(self) -> Floats:
        """All that ``restore`` needs, within one scene."""

    def restore(self, saved: Floats) -> None:
        """Go back to a saved state."""

    def frame(self, scene: Scene, shot: Shot) -> Image:
        """(SIDE, SIDE, 3) the present state, under the shot's nuisance."""

    def close(self) -> None:
        """Free the renderer."""


@dataclass(frozen=True)
class Design:
    """A suite's tasks and sizes.

    Attributes:
        seen: The simulator's tasks on which the probe is fitted. Scenes take them in turn.
        unseen: Those of the task ``unseen``.
        scenes: How many there are in ``train``, ``val`` and ``test``.
        replayed: The test scenes that also get ``GRID_ACTIONS``, and each nuisance alone.
        mean_source: The mean ``World.state`` of the sources, by which a simulator is checked.
        step: How far an action of 1 moves each dimension of the agent's pose.
        starts: The lowest and the highest pose of a source.
    """

    name: str
    action_names: tuple[str, ...]
    seen: tuple[str, ...]
    unseen: tuple[str, ...]
    scenes: tuple[int, int, int]
    replayed: int
    mean_source: tuple[float, ...]
    step: tuple[float, ...]
    starts: tuple[tuple[float, ...], tuple[float, ...]]

    def scene(self, kind: str, number: int) -> Scene:
        """The scene with this number in a split, among the ``UNSEEN``, or among the episodes."""
        tasks = self.unseen if kind == UNSEEN else self.seen
        return Scene(tasks[number % len(tasks)], f"{kind}-{number:04d}")

    def start(self, scene: Scene) -> Floats:
        """The pose to which the agent is sent before the source frame."""
        return np.asarray(random_stream(self.name, "start", scene.name).uniform(*self.starts))

    def actions(self, scene: Scene) -> Floats:
        """(4, dimensions) a scene's own actions, each uniform in -1..1.

        They sum to zero, so no function of the source correlates with them, even by chance.
        """
        rng = random_stream(self.name, "actions", scene.name)
        sizes = (np.arange(2)[:, None] + rng.random((2, len(self.action_names)))) / 2
        levels = np.vstack([sizes, -sizes])
        return np.take_along_axis(levels, rng.random(levels.shape).argsort(axis=0), axis=0)

    def episode_actions(self, scene: Scene) -> Floats:
        """(EPISODE_STEPS, dimensions) a random walk, turned back one step beyond the starts."""
        shape = (EPISODE_STEPS, len(self.action_names))
        actions = random_stream(self.name, "episode", scene.name).uniform(-1, 1, shape)
        (low, high), pose = np.divide(self.starts, self.step), self.start(scene) / self.step
        for action in actions:
            action[(pose + action < low - 1) | (pose + action > high + 1)] *= -1
            pose += action
        return actions

    def _targets(self, scene: Scene, use: str, nuisance: str = "") -> list[Shot]:
        actions = enumerate(self.actions(scene).tolist(), 1)
        return [Shot(use, tuple(one), nuisance, n * (nuisance in CHANGING)) for n, one in actions]

    def _tested(self, number: int) -> Iterator[Replay]:
        scene = self.scene("test", number)
        targets = {CLEAN: self._targets(scene, CLEAN)}
        targets |= {name: self._targets(scene, name, name) for name in (*CHANGING, LOOK)}
        if number < self.replayed:
            grid = GRID_ACTIONS[:, : len(self.action_names)].tolist()
            targets[CLEAN] += [Shot(GRID, tuple(action)) for action in grid]
            draws = range(ACTIONS_A_SCENE + 1, ACTIONS_A_SCENE + 1 + DRAWS_ALONE)
            for name in CHANGING:
                targets[name] += [Shot(alone(name), (), name, draw) for draw in draws]
        yield Replay(scene, "test", Shot(), targets[CLEAN] + targets[CAMERA] + targets[LIGHT])
        for name in (DISTRACTOR, LOOK):
            yield Replay(scene, "test", Shot(nuisance=name), targets[name])

    def replays(self) -> Iterator[Replay]:
        """Every frame of the suite, in order."""
        train, val, test = self.scenes
        for split, count in (("train", train), ("val", val)):
            for scene in (self.scene(split, number) for number in range(count)):
                yield Replay(scene, split, Shot(), self._targets(scene, split))
        for number in range(test):
            yield from self._tested(number)
        for scene in (self.scene(UNSEEN, number) for number in range(test)):
            yield Replay(scene, "test", Shot(), self._targets(scene, UNSEEN))


def nuisance_draw(scene: Scene, nuisance: str, draw: int, *shape: int) -> Floats:
    """Numbers in -1..1 for one draw of a nuisance. They are independent of the action."""
    return random_stream("nuisance", scene.name, nuisance, draw).uniform(-1, 1, shape)
