"""What the policy study asks of a benchmark, and demonstrations from a scripted expert."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.errors import InputError

_ATTEMPTS_EACH = 5


class Observation(NamedTuple):
    """What a policy sees: uint8 ``images`` (cameras, height, width, 3) and ``proprio`` (P,)."""

    images: Array
    proprio: Floats


class Demonstration(NamedTuple):
    """T observations, and the action taken at each.

    Attributes:
        images: (T, cameras, height, width, 3) upright uint8 frames.
        proprio: (T, P) what the robot knows of itself.
        actions: (T, A) in -1..1.
    """

    images: Array
    proprio: Floats
    actions: Floats


class Simulator(Protocol):
    """One task's environment. It runs in a process of its own.

    It may also have ``expert_action() -> (A,)``. The expert is then rolled out through the same
    evaluator as the policies, as a check of that evaluator.
    """

    def reset(self, episode: int) -> None:
        """Go to the initial state with this number: the same one, whatever ran before."""

    def observe(self) -> Observation:
        """Render the present state, as the demonstrations show it."""

    def step(self, action: Floats) -> bool:
        """Take one action, and say whether the task is now solved."""


class Benchmark(Protocol):
    """Tasks with demonstrations and a simulator. It holds no open resource, so workers can take it.

    It may also have ``instruction(task) -> str``, the sentence that conditions the transformer
    (the task's name otherwise); ``initial_states``, how many episodes it can tell apart; ``fps``,
    its steps a second; and ``observes_after_action``, true if each demonstrated action stands
    beside the observation that follows it.

    ``proprio_parts`` may give the widths of the parts of ``proprio``, one token each for the
    transformer. Pretraining holds its demonstrations of all tasks in memory.

    A demonstration is ``(images, proprio, actions)``: upright uint8 (T, cameras, H, W, 3), (T, P),
    and (T, A) in -1..1. A simulator runs in a process of its own. Its ``reset(episode)`` goes to
    that initial state, whatever ran before; ``observe()`` gives one step's ``(images, proprio)``;
    and ``step(action)`` says whether the task is now solved. If it has ``expert_action()``, the
    expert is rolled out too, as a check of the evaluator.
    """

    @property
    def name(self) -> str:
        """The ``dataset`` column of the results."""

    @property
    def tasks(self) -> Sequence[str]:
        """The tasks' names. One policy is fine-tuned for each."""

    def fingerprint(self, task: str) -> str:
        """A text that changes whenever the task's demonstrations or simulator do."""

    def demonstrations(self, task: str, count: int) -> Iterable[Demonstration]:
        """The first ``count`` demonstrations, none of which starts from an evaluation state."""

    def simulator(self, task: str) -> Simulator:
        """A new environment."""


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
