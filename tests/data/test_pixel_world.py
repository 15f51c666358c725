"""The pixel world's truth, read back from its frames."""

import numpy as np
import pytest
from support.recordings import load

from lamaudit.core.errors import InputError
from lamaudit.data.pixel_world import SIDE, STEP, Scene
from lamaudit.policy.benchmarks.load import load_benchmark
from lamaudit.policy.benchmarks.pixel_world import PixelWorld
from lamaudit.policy.settings import BENCHMARK_PRESETS, PolicySettings

MAX_STEPS = BENCHMARK_PRESETS["pixel-world"]["default"]["max_steps"]


def frames_of(dataset):
    numbers = range(dataset.frames.length(0))
    read = (dataset.frames.read(n, numbers) for n in range(len(dataset.recordings)))
    return np.array([view for recording in read for (view,) in recording], float)


def test_the_action_is_the_red_dots_step_in_the_frames():
    data = load("pixel-world", nuisance=0.1, max_recordings=12)
    frames = frames_of(data)
    # Where the dot is, red exceeds blue by its opacity, whatever lies beneath.
    brightest = (frames[..., 0] - frames[..., 2]).reshape(len(frames), -1).argmax(axis=1)
    place = np.stack([brightest % SIDE, brightest // SIDE], axis=1) * 2 / (SIDE - 1)
    moved = place[data.target] - place[data.source]
    assert data.facts["gap"] == 1 and data.facts["nuisance"] == 0.1
    assert np.abs(moved - STEP * data.action).max() < 2.2 / (SIDE - 1)
    assert STEP * data.action.std() > 0.1


def test_the_nuisance_scales_the_background_and_leaves_the_actions():
    sets = [load("pixel-world", nuisance=size, max_recordings=12) for size in (0, 0.04, 0.08)]
    still, weak, strong = (frames_of(one) for one in sets)
    assert all(np.array_equal(one.action, sets[0].action) for one in sets)
    assert np.abs(strong - still - 2 * (weak - still)).max() <= 2
    assert (weak - still).std() == pytest.approx(255 * 0.04, rel=0.1)
    assert len({one.frames.fingerprint(0) for one in sets}) == 3


def success(speed):
    def solved(scene):
        for _ in range(MAX_STEPS):
            scene.step(speed * scene.expert_action())
            if scene.solved:
                return True
        return False

    return np.mean([solved(Scene("evaluation", episode)) for episode in range(200)])


def test_success_falls_with_the_speed_as_the_starts_distances_say():
    assert success(1) == 1 and success(0) == 0
    # Ten steps of 0.075 reach the starts within 0.87, of those from 0.4 to 1.6.
    assert success(0.5) == pytest.approx(0.47 / 1.2, abs=0.08)


def test_the_benchmarks_demonstrations_are_the_recordings():
    data = load("pixel-world", nuisance=0.1, max_recordings=12)
    number = int(data.recordings[0].removeprefix("episode_"))
    *_, (images, _, actions) = PixelWorld(0.1).demonstrations("reach", number + 1)
    assert np.array_equal(images[:, 0], frames_of(data)[: len(images)])
    assert np.allclose(actions[:-1], data.action[: len(images) - 1], atol=1e-6)


def test_another_benchmark_refuses_the_nuisance(tmp_path):
    with pytest.raises(InputError, match="--nuisance is for pixel-world"):
        load_benchmark("metaworld", PolicySettings(nuisance=0.1), tmp_path)
