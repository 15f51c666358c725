"""What the policy study asks of a benchmark."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from lamaudit.core.arrays import Array, Floats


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
    (the task's name otherwise), and ``initial_states``, how many episodes it can tell apart.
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
