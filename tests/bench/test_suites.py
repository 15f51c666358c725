"""The suites are frozen, and what is measured on them has a known truth."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from leaderboard import page
from leaderboard.plain import target_copy

import lamaudit
from lamaudit.bench import arm, dots
from lamaudit.bench.design import GRID_ACTIONS, TASKS, Shot
from lamaudit.bench.result import baselines, numbers
from lamaudit.bench.scoring import measure, variance_parts
from lamaudit.bench.suite import WORLDS, open_suite, played
from lamaudit.core.hashing import digest
from lamaudit.features.clips import Clips
from lamaudit.measures.codes import Codes
from lamaudit.pairing.context import Timeline

FROZEN = "A suite never changes: give the changed one a new name."


@pytest.fixture(scope="module")
def suite():
    return open_suite("dots-v1")


def scored(suite, values):
    return numbers(measure(suite, Codes(suite.pairs, values)), suite.design.action_names)


@pytest.mark.parametrize(
    ("name", "frames", "pinned"),
    [("dots-v1", 4316, "d30e6e206a940d73437b7a8c"), ("arm-v1", 2262, "331cbfed42f7711a81f0a680")],
)
def test_the_scenes_actions_and_splits_are_frozen(name, frames, pinned):
    design = WORLDS[name][0]
    replays = list(design.replays())
    starts = np.round([design.start(replay.scene) for replay in replays], 9)
    walk = design.episode_actions(design.scene("episode", 7)).round(9)
    assert sum(1 + len(replay.targets) for replay in replays) == frames
    assert digest(replays, starts, design.step, walk) == pinned, FROZEN
    splits = {(replay.scene.name, replay.split) for replay in replays}
    assert len(splits) == len(dict(splits))


def quarters(frames):
    """The mean grey of each quarter of each frame."""
    return np.array(frames).reshape(-1, 2, 112, 2, 112, 3).mean(axis=(2, 4, 5)).reshape(-1, 4)


def test_the_frames_of_dots_are_frozen(suite):
    targets = [suite.pairs[suite.use == task][0, 1] for task in TASKS]
    assert not suite.departures
    assert quarters(list(suite.pictures(targets))) == pytest.approx(
        np.array(
            [
                [93.39, 89.7, 89.83, 87.62],
                [70.21, 68.52, 71.98, 69.94],
                [96.16, 90.4, 89.86, 92.49],
                [93.43, 88.54, 90.04, 86.64],
                [53.64, 50.54, 51.54, 50.13],
                [123.93, 120.86, 119.67, 117.13],
            ]
        ),
        abs=0.02,
    ), FROZEN
    assert replace(suite, sources=suite.sources + 0.01).departures


@pytest.mark.system
def test_the_arm_is_frozen_and_does_as_it_is_told():
    replays = [one for one in arm.DESIGN.replays() if one.scene.name == "test-0001"]
    shots = {shot.use: shot for replay in replays for shot in replay.targets if shot.use in TASKS}
    with closing(arm.Arm(replays[0].scene.task)) as world:
        states, frames = zip(*played(world, replays[0], [Shot(), *shots.values()]), strict=True)
        world.reset(arm.DESIGN.scene("train", 1))
        ((again, frame),) = played(world, replays[0], [Shot()])
    assert np.array_equal(again, states[0]) and np.array_equal(frame, frames[0])
    assert states[0] == pytest.approx(
        [-0.123, 0.51, 0.2971, 0.6247, 0.0288, 0.8619, 0.3085], abs=1e-3
    ), FROZEN
    moved = (np.array(states[1:]) - states[0])[:, :4] / arm.DESIGN.step
    assert moved == pytest.approx(np.array([shot.action for shot in shots.values()]), abs=0.02)
    assert quarters(frames) == pytest.approx(
        np.array(
            [
                [102.8, 130.0, 97.2, 83.0],
                [106.4, 130.0, 97.2, 83.0],
                [109.4, 135.3, 96.4, 83.9],
                [92.7, 119.7, 76.7, 62.6],
                [96.5, 130.4, 96.0, 83.0],
                [112.0, 129.1, 74.1, 66.8],
            ]
        ),
        abs=0.5,
    ), FROZEN


def test_no_context_or_clip_shows_another_target(suite):
    data = suite.dataset
    context = Timeline(data).context(data.source, data.target, 3)
    assert (context == data.source[:, None]).all()
    state = int(data.target[5])
    clip = Clips.of(data, 16, 1000).numbers(np.array([state]))[0]
    frames = list(suite.frames.read(data.state_recording[state], clip.tolist()))
    assert all(np.array_equal(one, frames[-1]) for one in frames)


def test_the_parts_are_the_variances_that_were_put_in():
    rng = np.random.default_rng(0)
    action, scene = rng.normal(size=(1, 8, 400)), rng.normal(size=(18, 1, 400))
    grid = 0.2**0.5 * action + 0.3**0.5 * scene + 0.5**0.5 * rng.normal(size=(18, 8, 400))
    assert variance_parts(grid) == pytest.approx(
        {"action": 0.2, "scene": 0.3, "both": 0.5}, abs=0.01
    )
    assert pytest.approx(np.eye(4) * 168 / 64) == GRID_ACTIONS.T @ GRID_ACTIONS


def test_what_holds_no_action_scores_zero(suite):
    source = suite.sources[suite.dataset.recording]
    noise = np.random.default_rng(0).normal(size=(len(source), 8))
    constant, copy, random = (scored(suite, one) for one in (0 * noise + 3, source, noise))
    assert (constant["score"], constant["interval"]) == (0, [0, 0])
    assert set(constant["parts"].values()) == {0}
    assert copy["score"] == 0 and copy["parts"]["scene"] == 1
    assert random["score"] < 0.01 and random["interval"][0] == 0 and random["parts"]["both"] > 0.9


def test_a_code_that_turns_with_the_scene_gets_its_due(suite):
    x, y = suite.sources[suite.dataset.recording, :2].T
    turned = suite.actions @ [1, 1j] * np.exp(1j * (7 * x + 5 * y))
    found = scored(suite, np.stack([turned.real, turned.imag], axis=1))
    assert found["score"] > 0.85 and found["alone"] < 0.05 and found["parts"]["both"] > 0.9


def test_a_nuisance_costs_what_it_adds_to_the_code(suite):
    is_shaken = np.isin(suite.use, ["camera", "camera alone"])[:, None]
    error = is_shaken * np.random.default_rng(0).normal(0, 0.3, suite.actions.shape)
    found = scored(suite, suite.actions + error)
    shaken = suite.use == "camera"
    # The probe cuts its guesses off a little beyond the actions' range.
    missed = (suite.actions + error).clip(-1.2, 1.2)[shaken] - suite.actions[shaken]
    r2 = 1 - (missed**2).sum() / (suite.actions[shaken] ** 2).sum()
    scores = {name: task["score"] for name, task in found["tasks"].items()}
    assert scores == pytest.approx(dict.fromkeys(TASKS, 1) | {"camera": r2}, abs=0.002)
    assert found["score"] == pytest.approx((5 + r2) / 6, abs=0.001)
    assert found["parts"]["action"] == 1
    response = 0.3 / GRID_ACTIONS[:, 0].std(ddof=1)
    expected = {"distractor": 0, "camera": response, "light": 0}
    assert found["responses"] == pytest.approx(expected, abs=0.1)


@pytest.mark.system
def test_the_probe_gives_what_the_leaderboard_says(tmp_path):
    (shipped,) = (one for one in baselines("dots-v1") if one.model == "target copy")
    found = lamaudit.bench(suite="dots-v1", model=target_copy, out=tmp_path, workers=1).table()
    assert found.score.item() == pytest.approx(shipped.score, abs=0.005), FROZEN
    assert found.alone.item() == pytest.approx(shipped.alone, abs=0.01), FROZEN


def test_the_leaderboards_page_shows_the_shipped_results():
    assert page.PAGE.read_text(encoding="utf-8") == page.text()


def test_episodes_stay_in_view_and_do_what_their_actions_say():
    for number in range(50):
        (world := dots.Dots("one-goal")).reset(scene := dots.DESIGN.scene("episode", number))
        for action in dots.DESIGN.episode_actions(scene):
            before = world.state[:2]
            world.step(action)
            assert world.state[:2] - before == pytest.approx(0.3 * action)
            assert np.abs(world.state[:2]).max() <= 0.85
