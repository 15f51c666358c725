"""The pixel world as a benchmark. Its demonstrations are the data set's recordings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.data import pixel_world
from lamaudit.data.settings import PIXEL_WORLD
from lamaudit.policy.benchmarks.protocol import Demonstration, Observation


class PixelWorldSimulator:
    """The policy sees the frame, and knows the red dot's place."""

    def __init__(self, nuisance: float) -> None:
        self._nuisance = nuisance

    def reset(self, episode: int) -> None:
        self._scene = pixel_world.Scene("evaluation", episode)

    def observe(self) -> Observation:
        frame = pixel_world.render(self._scene.state, self._nuisance)
        return Observation(frame[None], self._scene.agent.astype(np.float32))

    def step(self, action: Floats) -> bool:
        self._scene.step(action)
        return self._scene.solved

    def expert_action(self) -> Floats:
        return self._scene.expert_action()


@dataclass(frozen=True)
class PixelWorld:
    """Reach the goal in time. The starts vary in distance, so a slower policy solves fewer."""

    nuisance: float
    name: str = PIXEL_WORLD
    tasks: tuple[str, ...] = ("reach",)

    fps = 1

    def fingerprint(self, task: str) -> str:
        return f"{pixel_world.VERSION} {self.nuisance}"

    def demonstrations(self, task: str, count: int) -> Iterator[Demonstration]:
        for states, actions in map(pixel_world.demonstration, range(count)):
            frames = np.stack([pixel_world.render(state, self.nuisance) for state in states])
            yield Demonstration(frames[:, None], states[:, :2], actions)

    def simulator(self, task: str) -> PixelWorldSimulator:
        return PixelWorldSimulator(self.nuisance)
