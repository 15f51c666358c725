import json
import shutil
import struct

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from support.recordings import codes, load, numbered_frames, shown, write, write_video

from lamaudit.core.errors import InputError
from lamaudit.data.containers.tfrecord import feature_values
from lamaudit.data.dataset import SPLITS
from lamaudit.data.load import load_dataset
from lamaudit.data.read_log import ReadLog, Sampling
from lamaudit.data.settings import DataSettings
from lamaudit.pairing.stretches import sample_of

BRIDGE = "rlds_bridge/bridge_dataset/1.0.0"


def write_demos(path, libero, count=11):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
        if libero:
            data.attrs.update(problem_info="{}", macros_image_convention="opengl")
        for number in range(count):
            demo, frames = data.create_group(f"demo_{number}"), numbered_frames(100 * number, 9)
            demo["actions"] = demo["obs/actions"] = 100.0 * number + np.arange(9)[:, None]
            demo["obs/ee_pos"] = np.random.default_rng(number).normal(size=(9, 3))
            demo["obs/a_eye_in_hand"] = demo["next_obs/a_image"] = frames * 0
            demo["obs/agentview_rgb" if libero else "obs/agentview_image"] = (
                frames[:, ::-1] if libero else frames
            )
        if not libero:
            file["mask/train"] = [f"demo_{number}".encode() for number in range(2, count)]
            file["mask/valid"] = [b"demo_0", b"demo_1"]
    return path


def test_libero_is_flipped_and_its_actions_shifted(tmp_path):
    write_demos(tmp_path / "task_demo.hdf5", libero=True)
    dataset = load(tmp_path, gap_seconds=0.2)
    assert dataset.recordings == tuple(f"task_demo/demo_{number}" for number in range(11))
    assert shown(dataset, "task_demo/demo_10") == [(1000, 1004), (1004, 1008)]
    assert dataset.action[:2].tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert load(tmp_path, gap=4, action_offset=0).action[0].tolist() == [0, 1, 2, 3]
    assert load(tmp_path, gap=4, action_offset=2).dropped == {"transitions without actions": 11}
    assert len({dataset.frames.fingerprint(recording) for recording in range(11)}) == 11


def test_robomimic_is_upright_and_has_masks(tmp_path):
    path = write_demos(tmp_path / "image.hdf5", libero=False)
    dataset = load(path, gap=4)
    assert shown(dataset, "image/demo_2") == [(200, 204), (204, 208)]
    assert dataset.action[0].tolist() == [0, 1, 2, 3]
    assert np.flatnonzero(dataset.recording_split == "val").tolist() == [0, 1]
    assert load(path, gap=4, observation="ee_pos").features.shape == (33, 3)
    assert "action-in-observation" in codes(load(path, gap=4, observation="obs/actions"))


def test_a_damaged_hdf5_file_can_be_skipped(tmp_path):
    good = write_demos(tmp_path / "good.hdf5", libero=True, count=2)
    (tmp_path / "bad.hdf5").write_bytes(good.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"bad\.hdf5: cannot be read as HDF5"):
        load(tmp_path)
    assert load(tmp_path, gap=4, skip_unreadable=True).dropped == {"unreadable files": 1}


def test_one_episode_a_file(tmp_path):
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["action"], file["observations/images/top"] = np.ones((5, 2)), numbered_frames(0, 5)
    assert shown(load(tmp_path, gap=2), "episode_0") == [(0, 2), (2, 4)]


def test_push_t(shared_data):
    dataset = load(shared_data / "pusht_zarr", gap=10)
    store = zarr.open_group(shared_data / "pusht_zarr/pusht_cchi_v7_replay.zarr", mode="r")
    ends = store["meta/episode_ends"][:]
    assert len(dataset.source) == np.sum((np.diff(ends, prepend=0) - 1) // 10)
    row, at = np.flatnonzero(dataset.recording == 7)[2], ends[6] + 20
    assert np.array_equal(dataset.action[row], store["data/action"][at : at + 10].ravel())
    assert np.array_equal(next(dataset.frames.read(7, [20]))[0], store["data/img"][at])
    assert "absolute-actions" in codes(dataset)
    relative = load(shared_data / "pusht_zarr", gap=10, relative_actions=True)
    offsets = store["data/action"][at : at + 10] - store["data/state"][at, :2]
    assert np.array_equal(relative.action[row], offsets.ravel()) and not codes(relative)


ZARR_2 = zarr.__version__.startswith("2.")


def write_buffer(path, version=2, **arrays):
    group = zarr.open_group(str(path), mode="w", **({} if ZARR_2 else {"zarr_format": version}))
    named = {"meta/episode_ends": np.array([5, 12]), **{f"data/{n}": arrays[n] for n in arrays}}
    for name, values in named.items():
        create = group.array if ZARR_2 else group.create_array
        create(name, data=values, chunks=(4, *values.shape[1:]))
    return path


@pytest.mark.parametrize("version", [2] if ZARR_2 else [2, 3])
def test_a_zipped_umi_buffer(tmp_path, version):
    parts = {"eef_pos": 3, "eef_rot_axis_angle": 3, "gripper_width": 1}
    arrays = {f"robot0_{part}": np.full((12, size), size) for part, size in parts.items()}
    folder = write_buffer(
        tmp_path / "b", version, camera0_rgb=numbered_frames(0, 12) / 255, **arrays
    )
    dataset = load(shutil.make_archive(tmp_path / "umi.zarr", "zip", folder), gap=3)
    assert shown(dataset, "episode_000001") == [(5, 8), (8, 11)] and dataset.name == "umi"
    assert dataset.action[0, :7].tolist() == [3, 3, 3, 3, 3, 3, 1]


def test_a_real_robot_buffer_samples_its_faster_videos(tmp_path):
    write_buffer(
        tmp_path / "replay_buffer.zarr",
        timestamp=1.7e9 + np.arange(12) / 10,
        action=np.ones((12, 2)),
    )
    for episode, frames in enumerate((15, 21)):
        write_video(tmp_path / f"videos/{episode}/0.mp4", frames, 100 * episode, fps=30)
    assert shown(load(tmp_path, gap_seconds=0.3), "episode_000001") == [(100, 109), (109, 118)]


def test_a_pickled_or_incomplete_buffer(tmp_path):
    path = write_buffer(tmp_path / "b.zarr", img=numbered_frames(0, 12), action=np.ones((12, 2)))
    (path / "data/img/1.0.0.0").unlink()
    assert "missing-chunks" in codes(load(path, gap=3))
    description = json.loads((path / "data/action/.zarray").read_text())
    write(path / "data/action/.zarray", {**description, "compressor": {"id": "pickle"}})
    with pytest.raises(InputError, match="never unpickled"):
        load(path, gap=3)


def test_bridge_keeps_its_copied_episodes_together(shared_data):
    dataset = load(shared_data / "rlds_bridge")
    assert (len(dataset.recordings), len(set(dataset.recording_group))) == (50, 25)
    assert {"unusable-splits", "short-recordings"} <= codes(dataset)
    assert dataset.facts["camera"] == "observation/image_0" and dataset.action.shape == (200, 14)
    content = next((shared_data / BRIDGE).glob("*train.tfrecord*")).read_bytes()
    assert dataset.action[0].astype("<f4").tobytes() in content
    (first,), (last,) = dataset.frames.read(0, [0, 9])
    assert first.shape == (64, 64, 3) and not np.array_equal(first, last)
    with pytest.raises(InputError, match="no transition"):
        load(shared_data / "rlds_bridge", camera="image_3")


def test_a_sample_of_bridge_trains_on_no_copy_of_a_held_out_episode(shared_data):
    whole, sampling = load(shared_data / "rlds_bridge"), Sampling(dict.fromkeys(SPLITS, 12), 24)
    read = load_dataset(shared_data / "rlds_bridge", log=ReadLog(sampling=sampling))
    sample = sample_of(read, sampling, DataSettings())
    assert len(sample.source) < len(whole.source)
    assert sample.sample.splits == dict(zip(whole.recordings, whole.recording_split, strict=True))


def test_a_damaged_record_fails_its_checksum(shared_data, tmp_path):
    for path in (shared_data / BRIDGE).iterdir():
        content = path.read_bytes()
        (tmp_path / path.name).write_bytes(
            content[:500] + b"damage" + content[506:] if "val" in path.name else content
        )
    with pytest.raises(InputError, match="fails its checksum"):
        load(tmp_path, gap=2)
    assert len(load(tmp_path, gap=2, skip_unreadable=True).recordings) == 49


def test_example_features_packed_or_not():
    minus_one = b"\xff" * 9 + b"\x01"
    assert feature_values(memoryview(b"\x1a\x0e\x0a\x0c\xac\x02" + minus_one)).tolist() == [300, -1]
    loose = b"".join(b"\x0d" + struct.pack("<f", value) for value in (1.5, -2))
    assert feature_values(memoryview(b"\x12\x0a" + loose)).tolist() == [1.5, -2]


def test_a_table_of_steps(shared_data):
    path = min((shared_data / "libero_spatial_signals").glob("*.parquet"))
    dataset = load(path, gap=10)
    rows = pq.read_table(path, filters=[("episode_id", "=", dataset.recordings[10])])
    assert len(dataset.recordings) == 50 and dataset.recordings[10].endswith("/10")
    row = np.flatnonzero(dataset.recording == 10)[1]
    assert dataset.features[dataset.target[row]].tolist() == rows["state"][20].as_py()
    assert "absolute-actions" not in codes(dataset)
    assert "absolute-actions" not in codes(load(path, gap=1))  # Its speeds then hardly change.


@pytest.mark.skipif(ZARR_2, reason="zarr 2 has no shards")
def test_a_shard_is_one_file_of_many_chunks(tmp_path):
    path = write_buffer(tmp_path / "b.zarr", 3, action=np.ones((12, 2)))
    shape = {"chunks": (1, 32, 96, 3), "shards": (8, 32, 96, 3)}
    zarr.open_group(path).create_array("data/img", data=numbered_frames(0, 12), **shape)
    assert "missing-chunks" not in codes(load(path, gap=3))
    (path / "data/img/c/1/0/0/0").unlink()
    assert any("lacks 1 chunks" in notice.message for notice in load(path, gap=3).warnings)


def test_steps_after_the_end_of_a_buffers_video_are_left_out(tmp_path):
    write_buffer(tmp_path / "replay_buffer.zarr", timestamp=np.arange(12) / 10)
    for episode, frames in enumerate((15, 11)):
        write_video(tmp_path / f"videos/{episode}/0.mp4", frames, 100 * episode, fps=30)
    assert shown(load(tmp_path, gap=3), "episode_000001") == [(100, 109)]
