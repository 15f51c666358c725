"""The motion of transitions: what is decoded and cached, and what counts of it."""

from dataclasses import replace

import numpy as np
import pytest

from lamaudit.core.storage.store import Store
from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings
from lamaudit.features.flow import summed_motion
from lamaudit.features.motion import Motion, transition_motion

pytest.importorskip("cv2")


class Watched:
    """Frames that note which of them are read."""

    def __init__(self, frames):
        self.frames, self.seen = frames, []

    def __getattr__(self, name):
        return getattr(self.frames, name)

    def read(self, recording, numbers):
        self.seen += [(recording, number) for number in numbers]
        return self.frames.read(recording, numbers)


def watched(gap):
    data = load_dataset("pixel-world", DataSettings(gap=gap, max_recordings=6))
    return replace(data, frames=Watched(data.frames))


def test_only_the_chosen_transitions_are_decoded_and_only_once(tmp_path):
    data, store, chosen = watched(gap=3), Store(tmp_path), np.array([1, 6])
    first = transition_motion(data, chosen, store).total
    assert sorted(data.frames.seen) == [(0, n) for n in range(3, 7)] + [
        (1, n) for n in range(6, 10)
    ]
    between = [views[0] for views in data.frames.read(0, range(3, 7))]
    assert first[0, 0] == pytest.approx(summed_motion(between))

    single = watched(gap=1)
    steps = transition_motion(single, np.array([3, 4]), store).total
    assert not single.frames.seen
    assert steps.sum(axis=0)[0] == pytest.approx(summed_motion(between[:3]))

    for path in tmp_path.rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-2] + b"\x11\x22")
    assert np.array_equal(transition_motion(data, chosen, store).total, first)


RNG = np.random.default_rng(0)
AGENT, JOLTS = 0.03 * RNG.normal(size=(400, 2)), 0.1 * RNG.normal(size=(3, 400, 4))
NOISE = 1e-3 * RNG.normal(size=(400, 2))


def camera(early, late, things):
    halves = np.stack([np.hstack([half, things / 2]) for half in (early, late)], axis=1)
    return Motion(halves.sum(axis=1)[:, None], halves[:, None], np.ones(400, bool))


CAMERAS = {
    "still": camera(JOLTS[0] / 1000, JOLTS[0] / 1000, AGENT),
    "shaken": camera(JOLTS[1] - JOLTS[0], JOLTS[2] - JOLTS[1], AGENT),
    "drifting": camera(JOLTS[0] / 5, JOLTS[1] / 5, AGENT - (JOLTS[0] + JOLTS[1])[:, :2] / 5),
}


@pytest.mark.parametrize("kind", CAMERAS)
def test_a_camera_that_does_not_ride_leaves_the_agents_motion_alone(kind):
    counted, parts = CAMERAS[kind].counted()
    assert (CAMERAS[kind].kinds, parts) == ([kind], ("things", "things"))
    assert ((counted - AGENT) ** 2).sum() < 0.02 * (AGENT**2).sum()


@pytest.mark.parametrize(("late", "things"), [(JOLTS[0], 5 * AGENT), (JOLTS[1], NOISE)])
def test_a_riding_cameras_motion_counts_as_far_as_it_goes(late, things):
    counted, parts = camera(JOLTS[0], late, things).counted()
    assert parts == ("frame",) * 4 + ("things",) * 2
    assert counted[:, :4] == pytest.approx(JOLTS[0] + late)
    assert counted[:, 4:].std() == pytest.approx(things.std(), rel=0.05)


def test_a_blank_camera_is_left_out_and_a_cut_in_another_loses_its_transition():
    one = CAMERAS["still"]
    total, halves = (np.concatenate([x, x, x + np.nan], axis=1) for x in (one.total, one.halves))
    total[7, 1] = np.nan
    several = Motion(total, halves, one.typical)
    counted, _ = several.counted()
    assert several.kinds == ["still", "still", "blank"] and counted.shape == (400, 4)
    assert np.flatnonzero(np.isnan(counted[:, 0])).tolist() == [7]
