"""A parked joint's jitter is no action; an action in small units and a rare gripper are."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support.recordings import load

import lamaudit
from lamaudit.measures.targets import jitter


def walk(kinds, in_state=()):
    """Episodes whose action is four moves and these further dimensions."""
    rng = np.random.default_rng(0)
    moves, noise = rng.normal(size=(24, 31, 4)), rng.normal(size=(24, 31))
    closed = np.arange(31) >= np.where(np.arange(24) % 8, 31, 20)[:, None]
    further = {
        "parked": 1.569 + 1e-4 * rng.normal(size=(24, 31)),
        "parked at zero": 1e-4 * rng.normal(size=(24, 31)),
        "small units": 1e-4 * noise,
        "small units far from zero": 5 + 1e-4 * noise,
        "smooth and unseen": 1e-4 * np.sin(np.arange(31) / 4 + rng.uniform(0, 6, (24, 1))),
        "gripper": 1.0 * closed,
        "gripper in metres": 0.04 - 0.004 * closed + 1e-6 * rng.normal(size=(24, 31)),
    }
    steps = np.dstack([moves, noise]) if any("small" in kind for kind in kinds) else moves
    states = np.dstack([steps.cumsum(1) - steps, *(np.roll(further[k], 1, 1) for k in in_state)])
    actions = np.dstack([moves, *(further[kind] for kind in kinds)])
    return list(zip(range(24), states, actions, strict=True))


@pytest.mark.parametrize("gap", [1, 3])
@pytest.mark.parametrize(
    "real",
    [
        "small units",
        "small units far from zero",
        "smooth and unseen",
        "gripper",
        "gripper in metres",
    ],
)
def test_only_jitter_is_left_out(real, gap):
    dataset = load(walk(["parked", "parked at zero", real], in_state=["parked"]), gap=gap)
    assert np.flatnonzero(jitter(dataset)).tolist() == [4, 5]


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_actions_far_from_zero_are_no_jitter(memory):
    noise = np.random.default_rng(0).normal(size=(24, 32, 2))
    paths = 1000 + lfilter([0.3], [1, -memory], noise, axis=1)
    assert not jitter(load([(at, one[:-1], one[1:]) for at, one in enumerate(paths)], gap=1)).any()


def test_jitter_is_known_in_relative_actions_too():
    paths = [np.c_[states, actions[:, 4]] for _, states, actions in walk(["parked"])]
    episodes = [{"frames": path[:-1], "state": path[:-1], "actions": path[1:]} for path in paths]
    assert np.flatnonzero(jitter(load(episodes, gap=2, relative_actions=True))).tolist() == [4]


@pytest.mark.usefixtures("no_rendering")
def test_an_exact_model_explains_the_whole_action(tmp_path):
    episodes = walk(["parked", "parked at zero"])
    results = lamaudit.score(episodes, model=lambda a, b: b - a, gap=1, out=tmp_path)
    (message,) = (notice.message for notice in results.warnings if notice.code == "action-jitter")
    assert ": action_4, action_5 only jitter" in message
    name = "probe_linear"
    fits = [row.value for row in results.rows if (row.measure, row.objective) == (name, "given")]
    assert fits == [pytest.approx(1, abs=1e-3)]
    assert "action-jitter" in {w["code"] for w in lamaudit.inspect(episodes, gap=1)["warnings"]}
