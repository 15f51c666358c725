"""Demonstrations recorded from a simulator's scripted expert."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError
from lamaudit.policy.benchmarks.protocol import Demonstration, Simulator

_ATTEMPTS_EACH = 5


class ScriptedSimulator(Simulator, Protocol):
    """A simulator with an expert, and with starts of its own for demonstrations."""

    def reset_for_demonstration(self, attempt: int) -> None:
        """Go to an initial state that evaluation never uses."""

    def expert_action(self) -> Floats:
        """What the expert does now."""


def record_expert(
    simulator: ScriptedSimulator, count: int, max_steps: int, task: str
) -> Iterator[Demonstration]:
    """The expert's first ``count`` successful episodes."""
    solved = 0
    for attempt in range(_ATTEMPTS_EACH * count):
        simulator.reset_for_demonstration(attempt)
        steps = []
        for _ in range(max_steps):
            seen, action = simulator.observe(), simulator.expert_action()
            steps.append((*seen, action))
            if simulator.step(action):
                yield Demonstration(*map(np.stack, zip(*steps, strict=True)))
                solved += 1
                break
        if solved == count:
            return
    raise InputError(
        f"the scripted expert solved only {solved} of {_ATTEMPTS_EACH * count} starts",
        "Choose another task.",
        task,
    )
