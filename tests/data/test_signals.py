"""Clocks, actions that are logged twice, angles, and cameras that did not work."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.recordings import all_shown, codes, load, numbered_frames, write_hdf5, write_video


@pytest.mark.parametrize(
    "clock", ["observation/timestamp/robot_state/read_start", "state/time_ns", "inside"]
)
def test_a_clock_is_not_state(tmp_path, clock):
    for e in range(3):
        joints = np.random.default_rng(e).normal(size=(91, 7)).cumsum(0) / 50
        joints[45:] = joints[45]
        ticks = 1_700_000_000_000 * (clock != "state/time_ns") + 67 * np.arange(91)
        arrays = {"observation/robot_state/joint_positions": joints, clock: ticks}
        if clock == "inside":
            arrays = {"robot_state/joint_positions": np.column_stack([ticks, joints])}
        write_hdf5(tmp_path / f"trajectory_{e}.h5", arrays)
    dataset = load(tmp_path)
    assert dataset.features.shape[1] == 7 and dataset.facts["idle_share"] == pytest.approx(4 / 9)


@pytest.mark.parametrize(
    ("names", "width"),
    [
        (("actions", "rel_actions_gripper", "rel_actions_world"), None),
        (("target", "command", "other"), 21),
    ],
)
def test_one_motion_logged_three_times_is_noticed(tmp_path, names, width):
    moves = np.random.default_rng(0).normal(size=(31, 7))
    forms = zip(names, (moves.cumsum(0), moves[:, ::-1], moves), strict=True)
    write_hdf5(tmp_path / "a.h5", {"state": moves, **{f"action/{n}": form for n, form in forms}})
    dataset = load(tmp_path, gap=1)
    assert "ambiguous-action" in codes(dataset) and len(dataset.action_names) == (width or 0)
    assert "ambiguous-action" not in codes(load(tmp_path, gap=1, action=names[2]))


def test_the_parts_of_one_action_are_joined(tmp_path):
    rng = np.random.default_rng(0)
    parts = ("world_vector", "rotation_delta", "gripper_closedness_action", "left_index")
    arrays = {f"action/{part}": rng.normal(size=(31, 3)).cumsum(0) for part in parts}
    write_hdf5(tmp_path / "a.h5", {"state": np.ones(31), "action/timestamp": np.ones(31), **arrays})
    dataset = load(tmp_path, gap=1)
    assert len(dataset.action_names) == 12 and "ambiguous-action" not in codes(dataset)


@pytest.mark.parametrize("turn", [2 * np.pi, 360])
@pytest.mark.parametrize("with_state", [True, False])
def test_relative_angles_wrap_and_lengths_do_not(turn, with_state):
    rng = np.random.default_rng(0)
    paths = rng.normal(size=(8, 42, 2)).cumsum(1) * [turn / 100, turn / 10] + [turn / 2, 0]
    logged = paths.copy()
    logged[..., 0] = (paths[..., 0] + turn / 2) % turn - turn / 2
    episodes = [
        {"frames": path[:-1], "actions": path[1:], "state": path[:-1] if with_state else None}
        for path in logged
    ]
    dataset = load(episodes, gap=4, relative_actions=True)
    origins = paths[:, int(not with_state) : 40 : 4, None]
    expected = paths[:, 1:41].reshape(8, 10, 4, 2) - origins
    assert np.allclose(dataset.action, expected.reshape(80, 8))


@pytest.mark.parametrize("stale", ["previous", "black", "none"])
def test_a_stale_first_frame_is_noticed_and_can_be_skipped(stale):
    rng = np.random.default_rng(0)
    scenes = rng.integers(60, 200, (6, 1, 16, 16, 3)) + rng.integers(-3, 4, (6, 9, 16, 16, 3))
    scenes = scenes.astype(np.uint8)
    if stale != "none":
        scenes[:, 0] = np.roll(scenes[:, -1], 1, axis=0) if stale == "previous" else 0
    episodes = [{"frames": frames} for frames in scenes]
    assert ("stale-first-frame" in codes(load(episodes, gap=3))) == (stale != "none")
    skipped = load(episodes, gap=3, skip_frames=1)
    assert skipped.start[:3].tolist() == [1, 4, 1] and "stale-first-frame" not in codes(skipped)
    assert np.array_equal(next(skipped.frames.read(2, [0]))[0], scenes[2, 1])


def test_blank_recordings_are_left_out_and_frozen_ones_named(tmp_path):
    films = {"a": numbered_frames(0, 5), "b": np.zeros((5, 32, 96, 3), np.uint8)}
    films["fades in"] = np.concatenate([films["b"][:2], films["a"][2:]])
    dataset = load(list(films.items()), gap=2)
    assert dataset.recordings == ("a", "fades in") and "blank-recordings" in codes(dataset)
    write_video(tmp_path / "a.mp4", [7] * 5, qp="0")
    frozen = load(tmp_path, gap=4)
    assert all_shown(frozen) == [(7, 7)] and "frozen-recordings" in codes(frozen)


@pytest.mark.parametrize("state", ["the same order", "w first", None])
def test_the_sign_of_a_quaternion_changes_no_relative_action(state):
    rng = np.random.default_rng(0)
    turns = Rotation.from_rotvec(rng.normal(0, 0.01, (8 * 42, 3)).cumsum(0))
    turned = (turns * Rotation.from_rotvec([np.pi, 0, 0])).as_quat().reshape(8, 42, 4)
    places = rng.normal(0, 0.01, (8, 42, 3)).cumsum(1)

    def logged(order=(0, 1, 2, 3)):
        return np.dstack([places, turned[..., order] * rng.choice([-1, 1], (8, 42, 1))])

    actions, states = logged(), logged((3, 0, 1, 2) if state == "w first" else (0, 1, 2, 3))
    episodes = [
        {"frames": places[e, :-1], "actions": actions[e, 1:], "state": state and states[e, :-1]}
        for e in range(8)
    ]
    poses = np.dstack([places, turned])
    expected = poses[:, 1:41].reshape(8, 10, 4, 7) - poses[:, int(not state) : 40 : 4, None]
    assert np.allclose(
        load(episodes, gap=4, relative_actions=True).action, expected.reshape(80, -1)
    )


def test_the_sign_of_a_quaternion_changes_no_averaged_action():
    rng = np.random.default_rng(0)
    turns = Rotation.from_rotvec(rng.normal(0, 0.05, (8 * 41, 3)).cumsum(0)).as_quat()

    def relative(quaternions):
        paths = enumerate(quaternions.reshape(8, 41, 4))
        episodes = [(e, turns[:41], path, 2 + 2 * (e % 2)) for e, path in paths]
        return load(episodes, relative_actions=True).action

    assert np.allclose(relative(turns * rng.choice([-1, 1], (8 * 41, 1))), relative(turns))


def test_a_gripper_beside_small_turns_is_no_quaternion():
    rng = np.random.default_rng(0)
    actions = np.dstack([rng.normal(0, 0.01, (8, 41, 3)), rng.choice([-1, 1], (8, 41))])
    episodes = [(e, rng.normal(size=(41, 2)), actions[e]) for e in range(8)]
    windows = actions[:, :40].reshape(80, 4, 4)
    relative = load(episodes, gap=4, relative_actions=True).action
    assert np.allclose(relative, (windows - windows[:, :1]).reshape(80, -1))
