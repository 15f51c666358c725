"""Episodes in HDF5 and numpy files, laid out as the makers of each set write them."""

import pickle

import h5py
import numpy as np
import pytest
from support.recordings import (
    all_shown,
    codes,
    encoded,
    load,
    numbered,
    numbered_frames,
    shown,
    write,
    write_arrays,
    write_frames,
    write_hdf5,
    write_video,
)

from lamaudit.core.errors import InputError

PAIRS = [(0, 4), (4, 8), (100, 104), (104, 108), (200, 204), (204, 208)]


def frames(episode):
    return numbered_frames(100 * episode, 9)


def steps(episode, count=9):
    return np.float32([[100 * episode + step, 0.5] for step in range(count)])


def first_actions(dataset):
    return dataset.action[:, 0].tolist()


@pytest.mark.parametrize(
    ("group", "camera", "others"),
    [
        ("traj_{}", "obs/sensor_data/base_camera/rgb", ("obs/agent/qpos", "env_states/actors/a")),
        ("{}", "obs", ("states",)),
        ("episode_{}", "observations", ("infos/extra/x",)),
    ],
    ids=["ManiSkill", "LAOM", "Minari"],
)
def test_episodes_at_the_top_of_a_file(tmp_path, group, camera, others):
    for e in range(3):
        arrays = {camera: frames(e), "actions": steps(e, 8), **dict.fromkeys(others, steps(e))}
        # ManiSkill raises this flag whenever the task is solved, and goes on.
        arrays["terminated"] = np.arange(8) == (5 if "traj" in group else 7)
        write_hdf5(tmp_path / "a.h5", {f"{group.format(e)}/{key}": arrays[key] for key in arrays})
    dataset = pickle.loads(pickle.dumps(load(tmp_path, gap=4)))
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a for a, _ in PAIRS]
    assert "other_cameras" not in dataset.facts


def test_minari_with_jpeg_frames_and_linked_episodes(tmp_path):
    with h5py.File(tmp_path / "part.bin", "w") as file:
        for e in range(3):
            column = file.create_dataset(f"episode_{e}/observations", (9,), h5py.vlen_dtype("u1"))
            for row, frame in enumerate(frames(e)):
                column[row] = np.frombuffer(encoded(frame, "jpeg"), "u1")
    links = {f"episode_{e}": h5py.ExternalLink("../part.bin", f"episode_{e}") for e in range(3)}
    write_hdf5(tmp_path / "data/main_data.hdf5", links)
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and len({*map(dataset.frames.fingerprint, range(3))}) == 3


def test_robotwin(tmp_path):
    for e in range(3):
        tinted = frames(e)
        tinted[:, 26:, :, 0] = 120
        # OpenCV takes the RGB array for BGR.
        files = np.array([encoded(frame[..., ::-1], "jpeg") for frame in tinted])
        arrays = {f"observation/{name}_camera/rgb": files for name in ("front", "head", "left")}
        arrays |= {"joint_action/vector": steps(e), "joint_action/left_arm": steps(e)}
        arrays |= {"endpose/left_gripper": np.ones(9), "pointcloud": np.zeros((9, 0))}
        write_hdf5(tmp_path / f"lift_pot/clean/data/episode{e}.hdf5", arrays)
        write_video(tmp_path / f"lift_pot/clean/video/episode{e}.mp4", 9)
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a + 1 for a, _ in PAIRS]
    assert dataset.facts["camera"] == "observation/head_camera/rgb"
    assert next(dataset.frames.read(0, [0]))[0][30, 50].argmax() == 0
    relative = load(tmp_path, gap=4, relative_actions=True, camera="left_camera")
    assert relative.action[0, ::2].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("new_layout", [False, True])
def test_robotwins_colours_go_by_each_files_mark(tmp_path, new_layout):
    for e in range(3):
        tinted = frames(e)
        tinted[:, 26:, :, 0] = 120
        marked = [encoded(frame, "jpeg", comment=b"XPL-RGB1") for frame in tinted]
        files = np.array(marked if e % 2 else [encoded(f[..., ::-1], "jpeg") for f in tinted])
        arrays = {"observation/head_camera/rgb": files, "joint_action/vector": steps(e)}
        if new_layout:
            arrays = {f"vision/cam_{name}/colors": files for name in ("head", "front")}
            arrays["vision/cam_head/shape"] = [32, 96, 3]
            for part in ("arm_joint_states", "ee_joint_states", "ee_poses"):
                for side in ("left", "right"):
                    arrays[f"state/{side}_{part}"] = steps(e)
                    arrays[f"action/{side}_{part}"] = steps(e, 10)[1:]
        write_hdf5(tmp_path / f"data/episode_{e:07d}.hdf5", arrays)
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a + 1 for a, _ in PAIRS]
    assert len(dataset.action_names) == (8 if new_layout else 2)
    assert "head" in dataset.facts["camera"]
    assert [next(dataset.frames.read(e, [0]))[0][30, 50].argmax() for e in range(3)] == [0] * 3


def test_red_and_blue_are_swapped_on_request(tmp_path):
    file = np.frombuffer(encoded(np.full((16, 16, 3), (0, 0, 255), np.uint8), "jpeg"), "u1")
    padded = np.tile(np.pad(file, (0, 9)), (3, 1))
    write_hdf5(
        tmp_path / "e.hdf5", {"observations/images/top": padded, "compress_len": [[9.0] * 3]}
    )
    stored, swapped = load(tmp_path, gap=2), load(tmp_path, gap=2, channel_order="bgr")
    assert "channel-order" in codes(stored) - codes(swapped)
    assert next(swapped.frames.read(0, [0]))[0][0, 0] == pytest.approx([255, 0, 0], abs=2)
    assert stored.frames.fingerprint(0) != swapped.frames.fingerprint(0)


def test_calvin(tmp_path):
    for split, episodes in (("training", (1, 0)), ("validation", (2,))):
        folder = tmp_path / "task_D_D" / split
        # Neighbouring episodes have neighbouring numbers, and the last step is included.
        write_arrays(folder / "ep_start_end_ids.npy", [[9 * e, 9 * e + 8] for e in episodes])
        write_arrays(folder / "lang_annotations/auto_lang_ann.npy", np.array({"pickled": 1}))
        for e in episodes:
            for step, (frame, action) in enumerate(zip(frames(e), steps(e), strict=True)):
                arrays = {"rgb_gripper": frame * 0, "rgb_static": frame, "robot_obs": action}
                arrays |= {"actions": -action, "rel_actions": action}
                write_arrays(folder / f"episode_{9 * e + step:07d}.npz", arrays)
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a for a, _ in PAIRS]
    assert dataset.recording_split[2] == "val" and dataset.facts["fps"] == 30
    (tmp_path / "task_D_D/training/ep_start_end_ids.npy").unlink()
    with pytest.raises(InputError, match="has no ep_start_end_ids"):
        load(tmp_path)


def levels(episode):
    """Painted frames with a background that changes at a reset, as a game's level does."""
    tinted = frames(episode)
    tinted[:, 8:24, :, 1:] = 255 * (episode % 2)
    return tinted


@pytest.mark.parametrize("flagged", [(8, 17, 26), (9, 18)], ids=["last frame", "first frame"])
def test_procgen_with_its_end_flag_on_either_side_of_the_reset(tmp_path, flagged):
    obs = np.concatenate([levels(e) for e in range(3)])
    arrays = {"obs": obs, "ta": np.arange(27) % 3, "done": np.isin(np.arange(27), flagged)}
    for split in ("test", "train"):
        write_arrays(tmp_path / f"bigfish/{split}/0.npz", arrays)
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS * 2 and "discrete-actions" in codes(dataset)
    assert (dataset.recording_split == "test").tolist() == [True] * 3 + [False] * 3
    one_hot = load(tmp_path, gap=4, one_hot_actions=True)
    assert np.array_equal(one_hot.action[0].reshape(4, 3), np.eye(3)[[0, 1, 2, 0]])


def test_a_flag_whose_side_is_unclear_costs_its_frame(tmp_path):
    numbers = [0, 1, 2, 3, 4, 11, 8, 9, 10, 12]
    obs = np.stack([numbered(number) for number in numbers])
    dataset = load(
        write_arrays(tmp_path / "a.npz", {"obs": obs, "done": np.arange(10) == 5}), gap=3
    )
    assert all_shown(dataset) == [(0, 3), (8, 12)] and "unclear-end-flags" in codes(dataset)


def test_a_flag_that_stays_on_marks_success_and_cuts_nothing(tmp_path):
    write_hdf5(tmp_path / "a.h5", {"rgb": frames(0), "dones": np.arange(9) > 5}, fps=4)
    assert shown(load(tmp_path), "a") == PAIRS[:2]


@pytest.mark.parametrize("name", ["episode_{}", "{}", "coinrun-{}a"])
def test_an_npy_file_an_episode(tmp_path, name):
    for e in range(3):
        write_arrays(tmp_path / f"{name.format(e)}.npy", frames(e))
    write_arrays(tmp_path / "mean.npy", np.zeros(3))
    assert all_shown(load(tmp_path, gap=4)) == PAIRS


@pytest.mark.parametrize(
    "key", ["env_{0}/{1}", "{1}/{0}", "{1}_{0}", "left/{0}/{1}", "run {0} of three/{1}"]
)
def test_episodes_are_known_by_having_their_own_actions(tmp_path, key):
    for e in range(3):
        arrays = {key.format(e, "obs"): frames(e), key.format(e, "actions"): steps(e)}
        write_hdf5(tmp_path / "a.h5", arrays)
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a for a, _ in PAIRS]


def test_numbered_groups_within_one_episode_are_not_episodes(tmp_path):
    arrays = {f"calibration/{n}/matrix": np.eye(3) for n in range(2)}
    write_hdf5(tmp_path / "a.h5", {"rgb": frames(0), "action": steps(0), **arrays})
    assert shown(load(tmp_path, gap=4), "a") == PAIRS[:2]


def test_an_episode_in_several_files(tmp_path):
    for e in range(3):
        write_hdf5(tmp_path / f"ep{e}/cam.h5", {"rgb": frames(e)})
        write_hdf5(tmp_path / f"ep{e}/robot.h5", {"action": steps(e)})
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a for a, _ in PAIRS]


@pytest.mark.parametrize("marks", [np.arange(27) % 9 == 8, np.arange(27) // 9, [9, 18, 27]])
def test_a_column_of_any_name_can_cut_a_buffer(tmp_path, marks):
    write_hdf5(tmp_path / "a.h5", {"rgb": np.concatenate([*map(frames, range(3))]), "over": marks})
    assert all_shown(load(tmp_path, gap=4, episode_column="over")) == PAIRS
    assert ("possible-resets" in codes(load(tmp_path, gap=4))) == (np.array(marks).dtype == bool)


def test_one_video_beside_a_buffer(tmp_path):
    write_hdf5(tmp_path / "a.h5", {"action": np.ones(27), "next.done": np.arange(27) % 9 == 8})
    write_video(tmp_path / "a.mp4", [100 * e + step for e in range(3) for step in range(9)])
    assert all_shown(load(tmp_path, gap=4)) == PAIRS


def test_a_file_takes_only_its_own_video(tmp_path):
    for e, name in enumerate(("pick", "pour")):
        write_hdf5(tmp_path / f"{name}.h5", {"action": steps(e, 8)})
        write_video(tmp_path / f"{name}_top.mp4", 9, 100 * e)
    assert all_shown(load(tmp_path / "pour.h5", gap=4)) == PAIRS[2:4]


def test_arrays_that_only_go_with_videos_do_not_replace_them(tmp_path):
    write_video(tmp_path / "a.mp4", 9)
    write_arrays(tmp_path / "a_mask.npy", frames(1)[..., 0])
    write_hdf5(tmp_path / "w/x/y/z/weights.h5", {"dense/kernel": np.eye(3)})
    assert shown(load(tmp_path, gap=4), "a") == PAIRS[:2]


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        (np.stack([frames(0)] * 2), "either axis may be time"),
        (np.array([b"a"], object), "unpickled"),
    ],
)
def test_frames_that_cannot_be_read_are_named(tmp_path, obs, message):
    with pytest.raises(InputError, match=message):
        load(write_arrays(tmp_path / "a.npz", {"obs": obs}))


@pytest.mark.parametrize("name", ["camera_{}/rgb", "images/{}", "robot{}/image"])
def test_numbered_cameras_are_no_episodes(tmp_path, name):
    write_hdf5(tmp_path / "a.h5", {name.format(e): frames(e) for e in range(2)})
    dataset = load(tmp_path, gap=8, camera="all")
    assert dataset.recordings == ("a",) and shown(dataset, "a", camera=1) == [(100, 108)]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"episode_ends": [5, 12]}, "run from 0 to 12, but there are 9 rows"),
        ({"episode_ends": [5, 9], "actions": steps(0, 7)}, "actions has 7 of 9 rows"),
    ],
)
def test_a_buffer_that_does_not_add_up_is_refused(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        load(write_hdf5(tmp_path / "a.h5", {"obs": frames(0), **arrays}), gap=2)


def test_states_in_a_flat_buffer(tmp_path):
    states = np.concatenate([steps(e) for e in range(3)])
    arrays = {"observations": states, "actions": states, "timeouts": np.arange(27) % 9 == 8}
    dataset = load(write_hdf5(tmp_path / "d4rl.hdf5", arrays), gap=4)
    assert dataset.features[dataset.target, 0].tolist() == [b for _, b in PAIRS]


def test_agibot(tmp_path):
    root = tmp_path / "sample_dataset"
    for e in range(3):
        arrays = {f"{kind}/joint/position": steps(e) for kind in ("action", "state")}
        arrays |= {"action/end/position": np.ones((9, 2, 3)), "action/joint/index": np.arange(7)}
        arrays |= {"action/joint/effort": np.zeros(0), "timestamp": np.arange(9) * 33_333_333}
        write_hdf5(root / f"proprio_stats/327/64800{e}/proprio_stats.h5", arrays)
        for place, camera in enumerate(("head_color", "back_left_fisheye_color")):
            path = root / f"observations/327/64800{e}/videos/{camera}.mp4"
            write_video(path, 9, 100 * e + 1000 * place, fps=30)
    marked = {"action_config": [{"start_frame": 2, "end_frame": 7, "skill": "Pick"}]}
    write(root / "task_info/task_327.json", [{"episode_id": 648001, "lable_info": marked}])
    dataset = load(tmp_path, gap=4)
    assert all_shown(dataset) == PAIRS and first_actions(dataset) == [a for a, _ in PAIRS]
    assert (dataset.facts["action"], dataset.facts["fps"]) == ("action/joint/position", 30)
    skills = load(tmp_path, annotation_level="skill", camera="fisheye")
    assert all_shown(skills) == [(1102, 1107)] and skills.label.tolist() == ["Pick"]


def test_frames_beside_a_file_go_by_their_numbers(tmp_path):
    for e in range(3):
        write_arrays(tmp_path / f"ep{e}/actions.npy", steps(e))
        write_frames(tmp_path / f"ep{e}/rgb", [f for f in range(9) if (e, f) != (1, 2)], 100 * e)
    assert all_shown(load(tmp_path, gap=4)) == PAIRS[:2] + PAIRS[3:]


def test_a_video_beside_a_file_must_last_as_long_as_its_rows(tmp_path):
    write_hdf5(tmp_path / "episode_0.h5", {"action": steps(0)})
    write_video(tmp_path / "episode_0.mp4", 27, fps=30)
    with pytest.raises(InputError, match=r"9 rows, 27 frames.*--fps"):
        load(tmp_path)
    assert all_shown(load(tmp_path, fps=10, gap=4)) == [(0, 12), (12, 24)]
    with pytest.raises(InputError, match="the lengths differ"):
        load(tmp_path, fps=30)
