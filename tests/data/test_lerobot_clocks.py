"""LeRobot's rows and frames, where their numbers, times and lengths differ."""

import numpy as np
import pytest
from support.recordings import (
    all_shown,
    codes,
    episode_columns,
    load,
    shown,
    write,
    write_lerobot_v2,
    write_lerobot_v3,
    write_table,
    write_video,
)

from lamaudit.core.errors import InputError


def one_episode(root, frames, numbers, stamps, video_fps=10, fps=10, times=None):
    write(root / "meta/info.json", {"fps": fps})
    columns = {"frame_index": numbers, "timestamp": np.float32(stamps)}
    write_table(root / "data/episode_0.parquet", {**columns, "action": np.arange(len(numbers)) / 2})
    write_video(root / "videos/top/episode_0.mp4", frames, fps=video_fps, times=times)
    return root


ROWS = np.arange(21)
WALL_CLOCK = ROWS * 0.137 + 0.011


@pytest.mark.parametrize(
    ("frames", "numbers", "stamps", "rates", "pairs"),
    [
        (63, ROWS, ROWS / 10, (30, 10), [(0, 30), (30, 60)]),
        (51, ROWS, ROWS / 10, (25, 10), [(0, 25), (25, 50)]),
        (63, 3 * ROWS, ROWS / 10, (30, 10), [(0, 30), (30, 60)]),
        (63, 3 * ROWS, ROWS / 10, (30, 30), [(0, 30), (30, 60)]),
        (63, ROWS, ROWS / 10, (30, 30), [(0, 30), (30, 60)]),
        (26, ROWS, ROWS / 10 + 0.5, (10, 10), [(5, 15), (15, 25)]),
        (21, ROWS, WALL_CLOCK, (10, 10), [(0, 10), (10, 20)]),
        (22, ROWS, WALL_CLOCK, (10, 10), [(0, 10), (10, 20)]),
        (63, ROWS, WALL_CLOCK + 1e3, (30, 10), [(0, 30), (30, 60)]),
        (21, ROWS, ROWS / 10, (30, 10), [(0, 10), (10, 20)]),
        (20, ROWS, ROWS / 10, (30, 10), [(0, 10)]),
    ],
)
def test_a_second_of_rows_is_a_second_of_video(tmp_path, frames, numbers, stamps, rates, pairs):
    dataset = load(one_episode(tmp_path, frames, numbers, stamps, *rates))
    assert all_shown(dataset) == pairs
    assert dataset.action[:, 0].tolist() == [0, 5][: len(pairs)]


@pytest.mark.parametrize(
    ("frames", "numbers", "stamps"), [(28, ROWS, WALL_CLOCK), (40, ROWS + 3, ROWS / 10)]
)
def test_clocks_that_disagree_are_named(tmp_path, frames, numbers, stamps):
    with pytest.raises(InputError, match="frame numbers and timestamps disagree"):
        load(one_episode(tmp_path, frames, numbers, stamps))


def test_a_frame_that_the_camera_dropped_takes_its_row_along(tmp_path):
    filmed = [frame for frame in range(21) if frame != 7]
    one_episode(tmp_path, filmed, ROWS, ROWS / 10, times=[100 * frame for frame in filmed])
    dataset = load(tmp_path, gap=5)
    assert all_shown(dataset) == [(0, 5), (10, 15), (15, 20)]
    assert dataset.dropped["rows without a video frame"] == 1


def test_segments_go_by_frame_index(tmp_path):
    one_episode(tmp_path, 26, ROWS + 5, (ROWS + 5) / 10)
    for table in ("start_frame,end_frame\n0,10,20", "start_s,end_s\n0,1,2"):
        segments = write(tmp_path / "s.csv", f"recording,{table}")
        assert all_shown(load(tmp_path, segments=segments)) == [(10, 20)]


def shared(root, filmed, stretches, lengths=(11, 11, 11, 11)):
    """``filmed`` lists, for each video, its episodes with their numbers of frames."""
    videos = [[100 * e + f for e, count in file for f in range(count)] for file in filmed]
    rows = [episode_columns(episode, length) for episode, length in enumerate(lengths)]
    return write_lerobot_v3(root, rows, videos, stretches)


def tiled(counts, file=0):
    edges = np.cumsum([0, *counts]) / 10
    return [(file, edges[place], edges[place + 1]) for place in range(len(counts))]


@pytest.mark.parametrize("counts", [(11, 6, 11, 11), (11, 6, 16, 11)])
def test_an_episode_that_is_short_of_frames_does_not_read_the_next(tmp_path, counts):
    shared(tmp_path, [enumerate(counts)], tiled(counts))
    with pytest.raises(InputError, match="episode 1: the lengths differ: 11 rows, 6 video frames"):
        load(tmp_path)
    assert all_shown(load(tmp_path, skip_unreadable=True)) == [(0, 10), (200, 210), (300, 310)]


def test_frames_that_are_missing_nobody_knows_where(tmp_path):
    shared(tmp_path / "one", [enumerate((11, 10, 11, 11))], tiled([11] * 4))
    dataset = load(tmp_path / "one", gap=1)
    episodes = np.array(all_shown(dataset)) // 100
    assert (episodes == dataset.recording[:, None]).all() and "short-video" in codes(dataset)
    shared(tmp_path / "many", [enumerate((11, 6, 11, 11))], tiled([11] * 4))
    with pytest.raises(InputError, match="runs 5 frames past"):
        load(tmp_path / "many", skip_unreadable=True)


TWO_VIDEOS = [[(0, 11), (1, 11)], [(2, 11), (3, 11)]]


@pytest.mark.parametrize("stretches", [tiled([11] * 4, 1), tiled([11] * 2, 1) * 2, tiled([11] * 4)])
def test_a_merge_that_names_one_video_for_all_is_refused(tmp_path, stretches):
    with pytest.raises(InputError, match=r"no episode names videos/top/chunk-000/file-00[01]"):
        load(shared(tmp_path, TWO_VIDEOS, stretches), skip_unreadable=True)


@pytest.mark.parametrize(
    "stretches",
    [
        [(0, 0, 1.1), (0, 1.1, 2.2), (1, 2.2, 3.3), (1, 3.3, 4.4)],
        [(0, 0, 1.0), (0, 1.0, 2.0), (1, 0, 1.0), (1, 1.0, 2.0)],
        [(0, 0, 1.37), (0, 1.37, 2.61), (1, 0, 1.22), (1, 1.22, 2.5)],
    ],
)
def test_lengths_that_fill_a_video_overrule_offsets_that_do_not(tmp_path, stretches):
    dataset = load(shared(tmp_path, TWO_VIDEOS, stretches))
    assert all_shown(dataset) == [(0, 10), (100, 110), (200, 210), (300, 310)]


def test_a_camera_marked_as_depth_is_not_the_default(tmp_path):
    features = {"a": {"dtype": "video", "info": {"video.is_depth_map": True}}}
    write_lerobot_v2(tmp_path, cameras=("a", "b"), features=features)
    assert shown(load(tmp_path, gap=8), "episode_000000") == [(1000, 1008)]
    assert load(tmp_path, gap=8, camera="all").frames.cameras == ("b",)
