"""The measures of what a code carries, on codes whose numbers are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import Ridge as Oracle
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from lamaudit.data.worlds import simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.action_content import action_group
from lamaudit.measures.content.recording import RECORDING
from lamaudit.measures.content.steps import Steps
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings
from lamaudit.pairing.pairings import Pairings

# Frames are independent, with 4 controlled and 4 nuisance dimensions of variance one.
WORLD = simulate("exchangeable", recordings=40, frames=20)
SAMPLES = Samples(Pairings(WORLD.dataset))
Q, N = WORLD.controllable, WORLD.nuisance


def scored(spec, code, samples=SAMPLES, **extras):
    measure = spec.build(samples, ScoringSettings())
    pairs = measure.pairs()
    return measure.score(Codes(pairs, code(*pairs.T), **extras))


def rows(name, code, samples=SAMPLES, **extras):
    found = scored(HEADLINES[name].measure, code, samples, **extras)
    return {row.measure: row.value for row in found.rows}


def action(a, b):
    return Q[b] - Q[a]


def noise(a, b):
    return np.random.default_rng(1).standard_normal((len(a), 4))


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        # Given the source, the step has variance one, and so has the noise.
        ("change_share", lambda a, b: action(a, b) + noise(a, b), 1 / 2),
        ("state_share", lambda a, b: np.hstack([action(a, b), N[a]]), 1 / 3),
        ("state_share", lambda a, b: np.hstack([action(a, b), N[b]]), 1 / 3),
        ("state_share", noise, 0),
        ("still_frame_share", noise, 1),
        ("still_frame_share", lambda a, b: np.tanh(action(a, b)) + 3, 0),
        ("scene_cut_copying", action, 1 / 2),
        ("scene_cut_copying", lambda a, b: Q[b], 1),
        ("scene_cut_copying", lambda a, b: Q[a], 1),
        ("action_gain", action, 1 / 2),
        ("transfer_share", lambda a, b: np.hstack([action(a, b), 2 * (N[b] - N[a])]), 1 / 5),
        ("transfer_share", lambda a, b: np.abs(action(a, b)), 0.95),
        # The action explains half of a copy, and the other half is the state.
        ("transfer_share", lambda a, b: Q[b], 1 / 2),
        ("state_share", lambda a, b: Q[b], 1 / 2),
        ("probe_few_labels", action, 1),
        ("probe_few_labels", noise, 0),
    ],
)
def test_known_values(name, code, expected):
    assert rows(name, code)[name] == pytest.approx(expected, abs=0.1)


def test_a_code_that_shows_the_pose_better_than_the_features_do_gains_nothing():
    steer = np.cos(2 * Q)
    dataset = replace(WORLD.dataset, action=steer[WORLD.dataset.source])
    found = rows("action_gain", lambda a, b: steer[a], Samples(Pairings(dataset)))
    assert found["action_gain"] == 0
    assert found["action_without_target"] == pytest.approx(1, abs=0.01)


def unit_length(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_a_normalised_code_has_the_state_share_that_it_holds():
    for size, expected in ((0.01, 0), (1, 1 / 3)):

        def code(a, b, size=size):
            return unit_length(np.hstack([action(a, b), size * N[a]]))

        assert rows("state_share", code)["state_share"] == pytest.approx(expected, abs=0.05)


def test_a_level_in_the_action_is_not_state():
    def with_gripper(a, b):
        return np.hstack([action(a, b), 4 * np.sign(N[b, :1])])

    dataset = replace(WORLD.dataset, action_names=())
    dataset = replace(dataset, action=with_gripper(dataset.source, dataset.target))
    found = rows("state_share", with_gripper, Samples(Pairings(dataset)))
    assert found["transfer_share"] > 0.99 and abs(found["state_share"]) < 0.01


def test_a_partial_copy_that_is_off_on_still_frames_is_seen_and_a_predictable_change_is_not():
    def gated(a, b):
        return np.hstack([action(a, b), (N[a] + N[b]) * (a != b)[:, None]])

    # The copy is half of the code, and the source shows half of the copy.
    assert rows("state_share", gated)["moving_state_share"] == pytest.approx(1 / 4, abs=0.06)
    assert abs(rows("state_share", lambda a, b: N[b] - N[a])["moving_state_share"]) < 1e-9


def test_ids_are_grounded_from_few_labels_by_the_distances_that_the_video_gives_them():
    def ids(a, b):
        return np.eye(81)[np.digitize(action(a, b), [-0.7, 0.7]) @ 3 ** np.arange(4)]

    apart, near = (
        rows("probe_few_labels", ids, is_tokens=given)["probe_few_labels"]
        for given in (False, True)
    )
    # Three levels hold 81% of a Gaussian's variance, which no probe can exceed.
    assert apart < 0.3 and 0.5 < near < 0.81


def test_a_rotation_or_quiet_axes_change_no_headline():
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]

    def plain(a, b):
        return np.tanh(action(a, b) * [3, 1, 0.5, 0.2])

    def padded(a, b):
        return np.hstack([plain(a, b), 1e-4 * np.tile(noise(a, b), 6)])

    expected = rows("action_gain", plain)
    assert rows("action_gain", lambda a, b: plain(a, b) @ turn) == pytest.approx(expected, abs=2e-3)
    assert rows("action_gain", padded) == pytest.approx(expected, abs=5e-3)


def test_the_number_of_a_button_is_read_as_a_choice():
    button = (WORLD.dataset.action[:, :1] > 0) * 7 + (WORLD.dataset.action[:, 1:2] > 0) * 2
    samples = Samples(Pairings(replace(WORLD.dataset, action=1.0 * button, action_names=())))
    # As a number, the button is nearly all the first sign. As one of four choices, a third is.
    found = rows("probe_linear", lambda a, b: np.sign(action(a, b)[:, :1]), samples)
    assert found["probe_linear"] == pytest.approx(1 / 3, abs=0.05)


def test_a_change_whose_look_depends_on_the_scene_is_found():
    phase = np.cumsum(0.2 * Q[:, :1], axis=0) + 9 * WORLD.dataset.state_recording[:, None]
    texture = np.hstack([np.sin(phase), np.cos(phase)]).astype(np.float32)
    samples = Samples(Pairings(replace(WORLD.dataset, features=texture)))
    assert rows("change_share", lambda a, b: phase[b] - phase[a], samples)["change_share"] > 0.9


def test_the_step_in_the_context_of_a_still_target_is_not_state():
    def since_the_context(a, b):
        return np.where((a == b)[:, None], Q[a] - Q[a - 1], action(a, b))

    assert rows("state_share", since_the_context, context=1)["state_share"] < 0.1


def test_the_step_within_the_target_s_stack_is_no_copy_of_the_target():
    found = rows("state_share", lambda a, b: Q[b] - Q[b - 1], frame_stack=2)
    assert found["state_share"] < 0.1 and found["scene_cut_copying"] < 0.5


def test_the_nonlinear_probe_reads_what_the_linear_one_cannot_and_groups_are_apart():
    named = replace(WORLD.dataset, action_names=("x", "y", "yaw", "gripper"))

    def angle(a, b):
        turn = np.pi * np.tanh(action(a, b)[:, 3:] / 2)
        return np.hstack([np.sin(turn), np.cos(turn)])

    found = rows("probe_linear", angle, Samples(Pairings(named)))
    assert found["probe_nonlinear[gripper]"] > max(0.9, found["probe_linear[gripper]"] + 0.2)
    assert max(found["probe_nonlinear[position]"], found["probe_linear[orientation]"]) < 0.02
    assert "probe_linear[position]" not in rows("probe_linear", angle)


def test_action_groups_follow_the_names():
    groups = {
        "position": ["x", "dz", "ee_pos_x", "world_vector_0", "deltaY"],
        "orientation": ["roll", "rx", "rot_x", "axis_angle1", "ee.quat.w"],
        "gripper": ["gripper", "left_gripper.pos", "open_gripper"],
        "joints": ["joint_1", "wrist_roll.pos", "j3"],
        "": ["action_0", "motor_1", "3"],
    }
    for group, names in groups.items():
        assert [action_group(name) for name in names] == [group] * len(names)


def test_a_code_that_names_its_recording_is_caught():
    names = np.random.default_rng(0).standard_normal((40, 3))[WORLD.dataset.state_recording]
    assert [row.value for row in scored(RECORDING, lambda a, b: names[a]).rows] == [1, 0.1]
    assert scored(RECORDING, action).rows[0].value < 0.25


def with_motion(dataset):
    """Two controlled dimensions move things, one twice as far. Every seventh pair has a cut."""
    motion = action(dataset.source, dataset.target)[:, :2] * [2, 1]
    motion[::7] = np.nan
    return replace(dataset, motion=motion, motion_parts=("things", "frame"))


def test_the_motion_is_probed_as_it_is_weighed():
    samples = Samples(Pairings(with_motion(WORLD.dataset)))
    found = rows("motion_probe", lambda a, b: action(a, b)[:, [0, 3]], samples)
    # The source gives half of every step.
    known = {"probe": 4 / 5, "probe[things]": 1, "probe[frame]": 0, "gain": 2 / 5, "share": 1 / 2}
    assert {name: found[f"motion_{name}"] for name in known} == pytest.approx(known, abs=0.08)


@pytest.mark.parametrize("labelled", [False, True])
def test_every_headline_is_a_ratio_of_items_with_their_recordings(labelled):
    label = np.where(WORLD.dataset.start % 3 == 0, "", (WORLD.dataset.action[:, 0] > 0).astype(str))
    dataset = replace(WORLD.dataset, action=None, label=label) if labelled else WORLD.dataset
    samples = Samples(Pairings(with_motion(dataset)), limit=120)
    of_spec = cache(lambda spec: scored(spec, lambda a, b: np.tanh(Q[b] - 0.8 * Q[a]), samples))
    for headline in (one for one in HEADLINES.values() if one.needs != "decoder"):
        scores = of_spec(headline.measure)
        for split in ("val", "test"):
            recordings = headline.recordings(samples, split)
            assert headline.items(scores, split).shape == (2, len(recordings))
            assert set(dataset.recording_split[recordings]) == {split}
        (row,) = (row for row in scores.rows if row.measure == headline.name)
        assert row.value == pytest.approx(np.divide(*headline.items(scores).sum(axis=1)))


def test_the_other_pair_is_from_another_recording_of_the_split():
    steps = Steps.every(SAMPLES)
    for split, partners in steps.partners.items():
        assert (steps.groups[split][partners] != steps.groups[split]).all()


def test_left_out_predictions_equal_refitting():
    x, y = np.random.default_rng(0).standard_normal((2, 12, 3))
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean(axis=0)
    expected = cross_val_predict(
        Oracle(alpha=12 * 0.5, fit_intercept=False), x, y, cv=LeaveOneOut()
    )
    np.testing.assert_allclose(Ridge({"train": x}, by_column=True).left_out(y, 0.5), expected)
