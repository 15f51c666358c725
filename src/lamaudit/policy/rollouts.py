"""The evaluator: closed-loop episodes from numbered initial states."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lamaudit.core.arrays import Array, Floats, Indices, Mask
from lamaudit.core.errors import LamauditError
from lamaudit.core.hashing import random_stream
from lamaudit.policy.benchmarks.protocol import Benchmark, Observation
from lamaudit.policy.networks.policy import Episode, Policy
from lamaudit.policy.simulation import SimulatorProcess

_FILM_FRAMES = 8


@dataclass(frozen=True)
class Rollouts:
    """Each episode's ``success`` and ``steps``; the first one's ``film``, at ``film_steps``."""

    success: Mask
    steps: Indices
    film: Array
    film_steps: Indices


@dataclass
class _Run:
    simulator: SimulatorProcess
    episode: Episode
    film: dict[int, Array] | None
    steps: int = 0
    solved: bool = False
    seen: Any = None

    def take_answer(self) -> None:
        steps, self.solved, self.seen = self.simulator.answer()
        self.steps += steps
        if self.film is not None:
            self.film[self.steps] = self.seen.images


def _decide(policy: Policy, runs: Sequence[_Run]) -> Floats:
    device = next(policy.parameters()).device
    seen = Observation(*map(np.stack, zip(*(run.seen for run in runs), strict=True)))
    images, proprio = (torch.from_numpy(part).to(device) for part in seen)
    with torch.no_grad():
        actions = policy.act(images, proprio.float(), [run.episode for run in runs]).cpu().numpy()
    if not np.isfinite(actions).all():
        raise LamauditError("the policy gave an action that is not finite")
    return actions


@dataclass(frozen=True)
class Evaluator:
    """Rolls out one episode a simulator at a time, with one batched call of the policy a step."""

    simulators: Sequence[SimulatorProcess]
    max_steps: int
    has_expert: bool

    def run(self, policy: Policy | None, episodes: Sequence[int], *noise: object) -> Rollouts:
        """Roll out a policy, or for None the simulator's expert, until success or ``max_steps``.

        An episode's action noise depends on ``noise`` and its number alone.
        """
        if policy is not None:
            policy.eval()
        film: dict[int, Array] = {}
        finished: list[_Run] = []
        while waiting := episodes[len(finished) :]:
            wave = []
            for simulator, number in zip(self.simulators, waiting, strict=False):
                episode = Episode(random_stream("action noise", *noise, number))
                wave.append(_Run(simulator, episode, film if number == episodes[0] else None))
                simulator.ask("reset", number, policy is not None or number == episodes[0])
            self._finish(policy, wave)
            finished += wave
        times = np.array(list(film))
        shown = times[np.unique(np.linspace(0, len(times) - 1, _FILM_FRAMES).round().astype(int))]
        return Rollouts(
            np.array([run.solved for run in finished]),
            np.array([run.steps for run in finished]),
            np.stack([film[time] for time in shown]),
            shown,
        )

    def look(self, episode: int) -> Observation:
        """What is seen at the start of an episode."""
        self.simulators[0].ask("reset", episode, True)
        return Observation(*self.simulators[0].answer()[2])

    def _finish(self, policy: Policy | None, runs: list[_Run]) -> None:
        while True:
            for run in runs:
                run.take_answer()
            runs = [run for run in runs if not run.solved and run.steps < self.max_steps]
            if not runs:
                return
            if policy is None:
                for run in runs:
                    run.simulator.ask("follow_expert", run.film is not None)
            else:
                for run, actions in zip(runs, _decide(policy, runs), strict=True):
                    run.simulator.ask("advance", actions[: self.max_steps - run.steps], True)


@contextmanager
def open_evaluator(
    benchmark: Benchmark,
    task: str,
    simulators: int,
    max_steps: int,
    timeout: float,
    device: str = "cpu",
) -> Iterator[Evaluator]:
    """An evaluator whose simulators are stopped on the way out, whatever happens."""
    with ExitStack() as stack:
        started = [
            stack.enter_context(closing(SimulatorProcess(benchmark, task, timeout, device)))
            for _ in range(simulators)
        ]
        experts = [simulator.wait_until_ready() for simulator in started]
        yield Evaluator(started, max_steps, all(experts))
