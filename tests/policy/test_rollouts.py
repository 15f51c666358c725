import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import reaching
from support.jobs import is_alive, until

from lamaudit.core.errors import LamauditError
from lamaudit.policy.rollouts import open_evaluator


class Heading(torch.nn.Module):
    """Walks east, three steps a decision, with noise from each episode's own stream."""

    def __init__(self, noise=0.0):
        super().__init__()
        self.noise, self.east = noise, torch.nn.Parameter(torch.tensor([1.0, 0.0]))

    def act(self, images, proprio, episodes):
        drawn = np.stack([episode.noise.standard_normal((3, 2)) for episode in episodes])
        return self.east + self.noise * torch.tensor(drawn)


def by_hand(choose, episode, limit):
    table = reaching.Table()
    table.reset(episode)
    for step in range(1, limit + 1):
        if table.step(choose(table)):
            return True, step
    return False, limit


@pytest.fixture(scope="module")
def evaluator():
    with open_evaluator(reaching.Reaching(), "reach", 3, 20, 60) as opened:
        yield opened


@pytest.mark.parametrize(
    ("policy", "choose"),
    [(None, lambda table: table.expert_action()), (Heading(), lambda table: np.array([1.0, 0]))],
)
def test_outcomes_are_those_of_a_plain_loop(evaluator, policy, choose):
    episodes = range(5, 55)
    found = evaluator.run(policy, episodes)
    expected = [by_hand(choose, episode, 20) for episode in episodes]
    assert list(zip(found.success, found.steps, strict=True)) == expected
    assert 0 < found.success.sum() < 50
    assert found.film_steps[0] == 0
    assert found.film_steps[-1] == found.steps[0]
    assert np.array_equal(found.film[0], evaluator.look(5).images)


def test_the_number_of_simulators_changes_nothing(evaluator):
    alone = type(evaluator)(evaluator.simulators[:1], 20, True)
    together, single = (one.run(Heading(2.0), range(40), "seed") for one in (evaluator, alone))
    assert np.array_equal(together.steps, single.steps)
    assert not np.array_equal(together.steps, evaluator.run(Heading(2.0), range(40), "other").steps)


def test_an_action_that_is_no_number_is_an_error_and_not_a_failed_episode(evaluator):
    with pytest.raises(LamauditError, match="not finite"):
        evaluator.run(Heading(np.nan), range(1))


@pytest.mark.parametrize(
    ("table", "timeout", "message"),
    [
        (reaching.Hanging, 1, "no answer in 1 s"),
        (reaching.Crashing, 60, "status 7"),
        (reaching.Raising, 60, "the table tipped over"),
    ],
)
def test_a_broken_simulator_is_reported_and_stopped(table, timeout, message):
    with (
        pytest.raises(LamauditError, match=message),
        open_evaluator(reaching.Reaching(table), "reach", 1, 5, timeout) as broken,
    ):
        broken.run(None, range(1))
    assert broken.simulators[0].worker.process.poll() is not None


def test_a_simulator_that_cannot_be_built_gives_the_first_error():
    with (
        pytest.raises(LamauditError, match=r"raised ValueError: invalid literal.*reaching.py"),
        open_evaluator(reaching.Reaching(reaching.HalfBuilt), "reach", 1, 5, 60),
    ):
        pass


@pytest.mark.parametrize(("visible", "own"), [(None, "1"), ("4, 6", "6"), ("MIG-a,MIG-b", "MIG-b")])
def test_a_simulator_sees_the_gpu_of_its_policy(monkeypatch, visible, own):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    naming = reaching.Reaching(reaching.NamingItsGpu)
    with (
        open_evaluator(naming, "reach", 1, 5, 60, "cuda:1") as opened,
        pytest.raises(LamauditError, match=rf"sees \[{own}\]"),
    ):
        opened.look(0)


HANGS = """
from support import reaching
from lamaudit.policy.rollouts import open_evaluator

with open_evaluator(reaching.Reaching(reaching.Hanging), "reach", 1, 5, 600) as evaluator:
    (simulator,) = evaluator.simulators
    evaluator.look(0)
    simulator.ask("follow_expert", False)
    print(simulator.worker.process.pid, flush=True)
    simulator.answer()
"""


@pytest.mark.system
def test_a_hung_simulator_ends_when_its_job_is_killed():
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", HANGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as job:
        simulator = int(job.stdout.readline())
        assert is_alive(simulator)
        job.kill()
    until(lambda: not is_alive(simulator), 20)
