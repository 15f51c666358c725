import pickle

import numpy as np
import pytest
from support.recordings import (
    codes,
    encoded,
    episode_columns,
    load,
    numbered,
    shown,
    write,
    write_lerobot_v2,
    write_table,
    write_video,
)

from lamaudit.core.errors import InputError

TOP, WRIST = "observation.images.top", "observation.images.wrist"
SECOND = "episode_000001"


def test_windows_carry_their_frames_and_actions(tmp_path):
    dataset = load(write_lerobot_v2(tmp_path), gap=4)
    assert shown(pickle.loads(pickle.dumps(dataset)), SECOND) == [(100, 104), (104, 108)]
    steps = dataset.action[dataset.recording == 1].reshape(2, 4, 2)
    assert steps[..., 0].tolist() == [[100, 101, 102, 103], [104, 105, 106, 107]]
    dense = load(tmp_path, gap=4, stride=2)
    assert shown(dense, SECOND) == [(100, 104), (102, 106), (104, 108), (106, 110)]
    assert dense.following[:3].tolist() == [2, -1, -1]


def test_cameras(tmp_path):
    write_lerobot_v2(tmp_path, cameras=(WRIST, TOP))
    assert load(tmp_path, gap=8).facts["camera"] == TOP
    both = load(tmp_path, gap=8, camera=("top", "wrist"))
    assert (shown(both, SECOND, 0), shown(both, SECOND, 1)) == ([(1100, 1108)], [(100, 108)])
    with pytest.raises(InputError, match=f"unknown camera 'side'.*{TOP}"):
        load(tmp_path, camera="side")


def test_declared_splits_are_kept(tmp_path):
    write_lerobot_v2(tmp_path, splits={"test": "0:1", "validation": "1:2", "train": "2:3"})
    assert load(tmp_path, gap=4).recording_split.tolist() == ["test", "val", "train"]


def test_rows_are_put_in_order_and_a_trimmed_episode_keeps_its_frames(tmp_path):
    write_lerobot_v2(tmp_path)
    trimmed = {key: values[:2:-1] for key, values in episode_columns(1, 12).items()}
    write_table(tmp_path / f"data/chunk-000/{SECOND}.parquet", trimmed)
    dataset = load(tmp_path, gap=4)
    assert shown(dataset, SECOND) == [(103, 107), (107, 111)]
    assert dataset.action[dataset.recording == 1][:, 0].tolist() == [103, 107]
    assert {"longer-video", "wrong-declared-length"} <= codes(dataset)


def test_a_short_video_is_cut_by_two_frames_at_most(tmp_path):
    video = write_lerobot_v2(tmp_path) / f"videos/chunk-000/{TOP}/{SECOND}.mp4"
    write_video(video, 11, 100)
    assert load(tmp_path, gap=4).dropped == {"rows past the end of their video": 1}
    write_video(video, 6, 100)
    with pytest.raises(InputError, match="12 rows, 6 video frames"):
        load(tmp_path, gap=4)


@pytest.mark.parametrize(
    ("value", "message"),
    [([np.nan, 0.0], "NaN.*row 3"), ([1.0], "changes its size in row 3"), (None, "empty.*row 3")],
)
def test_a_bad_action_is_located(tmp_path, value, message):
    columns = episode_columns(1, 12)
    columns["action"][3] = value
    write_table(write_lerobot_v2(tmp_path) / f"data/chunk-000/{SECOND}.parquet", columns)
    with pytest.raises(InputError, match=f"{SECOND}.*{message}"):
        load(tmp_path, gap=4)
    assert load(tmp_path, gap=4, action="none").action is None


def write_v3(root, offsets, extra_frames=0):
    """Episodes of 100 frames: two in the first files and one in the second, in two shards."""
    write(root / "meta/info.json", {"codebase_version": "v3.0", "fps": 10})
    for file, episodes in enumerate(([0, 1], [2])):
        name = f"chunk-000/file-{file:03d}"
        parts = [episode_columns(episode, 100) for episode in reversed(episodes)]
        write_table(
            root / f"data/{name}.parquet", {k: [v for p in parts for v in p[k]] for k in parts[0]}
        )
        write_video(
            root / f"videos/{TOP}/{name}.mp4", 100 * len(episodes) + extra_frames, 200 * file
        )
        table = {"episode_index": episodes, "length": [100] * len(episodes)}
        table["dataset_from_index"] = [7] * len(episodes)
        table[f"videos/{TOP}/file_index"] = [file] * len(episodes)
        if offsets:
            table[f"videos/{TOP}/from_timestamp"] = [offsets[episode] for episode in episodes]
        write_table(root / f"meta/episodes/{name}.parquet", table)
    return root


@pytest.mark.parametrize(
    ("offsets", "extra_frames"),
    [([0, 10.0, 0], 0), ([0, 10.2, 0], 0), ([0, 9.98, 0], 5), (None, 0)],
)
def test_v3_episodes_share_files(tmp_path, offsets, extra_frames):
    dataset = load(write_v3(tmp_path, offsets, extra_frames), gap=99)
    assert [shown(dataset, name) for name in dataset.recordings] == [
        [(0, 99)],
        [(100, 199)],
        [(200, 299)],
    ]
    assert dataset.action[:, 0].tolist() == [0, 100, 200]


def test_v3_offsets_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="nothing says where episode 0 starts"):
        load(write_v3(tmp_path, None, extra_frames=5))


def png(number):
    return encoded(numbered(number))


@pytest.mark.parametrize("kind", ["struct", "binary", "lists", "paths"])
def test_images_inside_parquet(tmp_path, kind):
    write(tmp_path / "meta/info.json", {"fps": 10, "data_path": "rows/ep{episode_id:d}.parquet"})
    cell = {
        "struct": lambda n: {"bytes": png(n), "path": "unused.png"},
        "binary": png,
        "lists": lambda n: numbered(n).tolist(),
        "paths": lambda n: {"bytes": None, "path": f"{n}.png"},
    }[kind]
    for number in range(25):
        (tmp_path / f"{number}.png").write_bytes(png(number))
    columns = {"image": [cell(number) for number in range(25)], "actions": np.arange(25.0)}
    write_table(tmp_path / "rows/ep1.parquet", columns, row_group_size=20)
    dataset = load(tmp_path, gap=6)
    assert shown(dataset, SECOND) == [(0, 6), (6, 12), (12, 18), (18, 24)]
    assert dataset.action.shape == (4, 6) and len(dataset.frames.fingerprint(0)) == 24


def test_an_action_logged_twice_is_not_guessed(tmp_path):
    write(tmp_path / "meta/info.json", {"fps": 10})
    names = ("observation.state", "action.joint_position", "action.cartesian_position")
    write_table(tmp_path / "data/episode_0.parquet", dict.fromkeys(names, np.arange(30.0)))
    dataset = load(tmp_path)
    assert dataset.action is None and {"ambiguous-action", "no-camera"} <= codes(dataset)
    assert load(tmp_path, action="joint_position").action.shape == (2, 10)


@pytest.mark.parametrize(
    ("folder", "gap", "recordings", "transitions", "step_size"),
    [
        ("lerobot_v20_gr1", 20, 5, 102, 44),
        ("lerobot_v21_g1", 30, 3, 35, 26),
        ("lerobot_v30_droid", 15, 1, 48, 2),
        ("lerobot_synthetic_fixtures/lerobotv2", 1, 2, 4, 1),
        ("lerobot_synthetic_fixtures/lerobotv2-image", 1, 2, 4, 1),
        ("lerobot_synthetic_fixtures/lerobotv3", 1, 2, 4, 1),
    ],
)
def test_real_sets_of_other_writers(shared_data, folder, gap, recordings, transitions, step_size):
    dataset = load(shared_data / folder)
    assert (len(dataset.recordings), len(dataset.action_names)) == (recordings, step_size)
    assert dataset.action.shape == (transitions, gap * step_size)
    ((image,),) = dataset.frames.read(recordings - 1, dataset.state_frame[-1:])
    assert image.dtype == np.uint8 and image.shape[2] == 3


def test_lfs_pointers_are_not_skipped(shared_data):
    with pytest.raises(InputError, match=r"Git LFS pointer.*git lfs pull"):
        load(shared_data / "lerobot_v21_libero_lfs_pointers", skip_unreadable=True)
