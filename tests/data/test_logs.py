"""Videos with logs of actions beside them."""

import json

import numpy as np
import pytest
from support.recordings import all_shown, codes, load, write, write_arrays, write_video

from lamaudit.core.errors import InputError


def ctrl_world(root, episode, **columns):
    write(root / f"annotation/train/{episode}.json", {"texts": ["a"], "video_length": 5, **columns})
    for camera in range(3):
        write_video(root / f"videos/train/{episode}/{camera}.mp4", 5, 100 * episode + 1000 * camera)


def test_ctrl_worlds_frames_carry_all_three_of_their_rows(tmp_path):
    for e, count in enumerate((13, 14, 15)):
        rows = 100.0 * e + np.arange(count)
        hand = {"cartesian_position": np.tile(rows, (6, 1)).T.tolist()}
        hand["gripper_position"] = (-rows).tolist()
        columns = {f"{kind}.{k}": hand[k] for kind in ("action", "observation.state") for k in hand}
        columns |= {"action.joint_velocity": np.ones((count, 7)).tolist()}
        ctrl_world(tmp_path, e, states=np.ones((5, 7)).tolist(), **columns)
    write_video(tmp_path / "videos/train/7/1.mp4", 5, 700)
    dataset = load(tmp_path, gap=2, camera="1")
    assert all_shown(dataset)[:4] == [(1000, 1002), (1002, 1004), (1100, 1102), (1102, 1104)]
    assert dataset.action[3].reshape(6, 7)[:, 0].tolist() == [*range(106, 112)]
    assert dataset.action[3, 6] == -106 and "missing-labels" in codes(dataset)


def test_ctrl_worlds_poses_are_the_action_where_it_has_no_commands(tmp_path):
    for e in range(2):
        ctrl_world(tmp_path, e, states=[[100 * e + frame] * 7 for frame in range(5)])
    assert load(tmp_path, gap=4).action[:, ::7].tolist() == [[1, 2, 3, 4], [101, 102, 103, 104]]


def test_vpt(tmp_path):
    def row(dx=0.0, keys=(), buttons=(), new=(), hotbar=0):
        mouse = {"dx": dx, "dy": -dx, "buttons": buttons, "newButtons": new}
        keyboard = {"keys": [f"key.keyboard.{key}" for key in keys]}
        return json.dumps({"mouse": mouse, "keyboard": keyboard, "hotbar": hotbar, "tick": 3})

    rows = [row(buttons=[0], new=[0]), row(20, ["w", "f3"], [0, 1]), row(buttons=[0], new=[0])]
    for name in ("cheeky-setter-02e4-20220421-092639", "lovely-angora-f153-20220421-101500"):
        write(tmp_path / f"{name}.jsonl", "\n".join([*rows, row(hotbar=2)]))
        write_video(tmp_path / f"{name}.mp4", 5, fps=20)
    dataset = load(tmp_path, gap=1)
    pressed = [
        {name: value for name, value in zip(dataset.action_names, action, strict=True) if value}
        for action in dataset.action[:4].tolist()
    ]
    turning = {"camera_0": -3, "camera_1": 3, "key_w": 1, "use": 1}
    assert pressed == [{}, turning, {"attack": 1}, {"key_3": 1}]
    assert all_shown(dataset) == [(0, 1), (1, 2), (2, 3), (3, 4)] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("clock", "tick"), [("frame", 1), ("frame", 1.0), ("timestamp", 0.1), ("time_ms", 100)]
)
def test_a_row_that_a_log_lacks_does_not_shift_the_later_ones(tmp_path, clock, tick, order):
    rows = [{clock: n * tick, "action": n + 0.5} for n in range(9) if n != 3][::order]
    write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)))
    write_video(tmp_path / "a.mp4", 9)
    dataset = load(tmp_path, gap=2)
    assert all_shown(dataset) == [(0, 2), (4, 6), (6, 8)]
    assert dataset.action[:, 0].tolist() == [0.5, 4.5, 6.5]


def test_a_log_may_lack_its_first_rows(tmp_path):
    write(tmp_path / "a.json", [{"frame": n, "action": n + 0.5} for n in range(2, 9)])
    write_video(tmp_path / "a.mp4", 9)
    dataset = load(tmp_path, gap=3)
    assert all_shown(dataset) == [(2, 5), (5, 8)] and dataset.action[:, 0].tolist() == [2.5, 5.5]


@pytest.mark.parametrize("stated", ["in the log", "by the flag"])
def test_a_log_that_is_faster_than_its_video_gives_each_frame_all_its_rows(tmp_path, stated):
    write(tmp_path / "a.json", {"action": list(range(18)), "fps": 20 * (stated == "in the log")})
    write_video(tmp_path / "a.mp4", 9)
    dataset = load(tmp_path, gap_seconds=0.4, fps=20 if stated == "by the flag" else None)
    assert all_shown(dataset) == [(0, 4), (4, 8)] and dataset.action[1].tolist() == [*range(8, 16)]


def test_the_offset_counts_rows_where_several_share_a_frame(tmp_path):
    write(tmp_path / "a.json", {"action": [None, *range(17)], "fps": 20})
    write_video(tmp_path / "a.mp4", 9)
    assert load(tmp_path, gap=4, action_offset=1).action.ravel().tolist() == [*range(16)]


@pytest.mark.parametrize(
    ("log", "video", "names"),
    [
        ("{}.json", "{}.mp4", ["pick_ep1", "pick_ep2", "place_ep1"]),
        ("{}.json", "{}_front.mp4", ["pick_ep1", "place_ep1", "wipe_ep1"]),
        ("{}.json", "{}.mp4", ["run1_ep1", "run1_ep2", "run2_ep1"]),
        ("{}_actions.npy", "{}.mp4", ["pour", "stir", "wipe"]),
        ("{}/actions.npy", "{}/video.mp4", ["pour", "stir", "wipe"]),
        ("actions/{}.npy", "videos/{}.mp4", ["000", "001", "002"]),
    ],
)
def test_each_video_gets_its_own_actions(tmp_path, log, video, names):
    for e, name in enumerate(names):
        write_video(tmp_path / video.format(name), 2, 100 * e)
        if log.endswith("npy"):
            write_arrays(tmp_path / log.format(name), np.full(2, e + 0.5))
        else:
            write(tmp_path / log.format(name), {"action": [e + 0.5] * 2})
    write_video(tmp_path / video.format("run1_ep9"), 2, 900)
    dataset = load(tmp_path, gap=1)
    assert all_shown(dataset) == [(0, 1), (100, 101), (200, 201)]
    assert dataset.action.tolist() == [[0.5], [1.5], [2.5]]


@pytest.mark.parametrize(
    "content",
    [
        [{"state_0": 0, "action_0": a, "state_1": 0, "action_1": 1} for a in (0.5, 1.5, 2.5)],
        [{"action": {"q1": a, "start": 1}} for a in (0.5, 1.5, 2.5)],
        {"action": [[0.5, 1], [1.5, 1]], "action_space": {"low": [0, 0], "high": [2, 2]}},
    ],
)
def test_no_dimension_is_taken_for_an_episode_or_a_statistic(tmp_path, content):
    assert load(clips(tmp_path, content), gap=2).action.tolist() == [[0.5, 1, 1.5, 1]] * 3


@pytest.mark.parametrize(
    "text",
    [
        ",frame,action_x,action_grip,note\n0,0,0.5,True,a\n1,1,1.5,True,b\n2,2,,,c",
        "Run 3, left arm\nFrame;Action X;Action Y\n1;1,5;1\n0;0,5;1\n2;NaN;NaN",
        'action\n"[0.5, 1]"\n"[1.5, 1]"',
    ],
)
def test_a_log_may_be_a_table(tmp_path, text):
    write_video(tmp_path / "a.mp4", 3)
    write(tmp_path / "a.csv", text)
    assert load(tmp_path, gap=2).action.tolist() == [[0.5, 1, 1.5, 1]]


@pytest.mark.parametrize(
    ("name", "text"), [("train", "video,action\na,3"), ("a", "start,end,action\n0,0.2,3")]
)
def test_a_table_of_classes_is_no_log(tmp_path, name, text):
    write_video(tmp_path / "train/a.mp4", 9)
    write(tmp_path / f"{name}.csv", text)
    assert load(tmp_path, gap=2).action is None


def test_steps_may_be_keyed_by_their_numbers(tmp_path):
    clips(
        tmp_path, {"biome": "plains", "actions": {str(n): {"ws": n, "ad": 0.5} for n in (2, 0, 1)}}
    )
    assert load(tmp_path, gap=2).action.tolist() == [[0, 0.5, 1, 0.5]] * 3


def test_a_part_of_the_action_that_holds_words_is_named(tmp_path):
    dataset = load(clips(tmp_path, [{"action": {"x": 0.5, "grip": "open"}}] * 3), gap=2)
    assert any("action/grip hold no numbers" in notice.message for notice in dataset.warnings)


def test_an_empty_log_is_named_and_a_suffix_may_have_any_case(tmp_path):
    write_video(tmp_path / "a.mp4", 2)
    write(tmp_path / "a.JSONL", "")
    assert "unread-logs" in codes(load(tmp_path, gap=1))
    write(tmp_path / "a.JSONL", '{"action": 0.5}\n{"action": null}')
    assert load(tmp_path, gap=1).action.tolist() == [[0.5]]


def test_a_list_with_a_class_for_each_video_is_no_log(tmp_path):
    write(clips(tmp_path, {}) / "labels.json", [{"clip": n, "action": 7} for n in range(3)])
    assert load(tmp_path, gap=2).action is None


def clips(root, content):
    for e in range(3):
        write_video(root / f"clip{e}.mp4", 3, 100 * e)
        write(root / f"clip{e}.json", content)
    return root


def test_a_column_of_any_name_is_read_when_asked_for(tmp_path):
    clips(tmp_path, [{"pad": {"x": 1, "y": 2}}, {"pad": {"x": 3, "y": 4}}, {"pad": None}])
    assert "unread-logs" in codes(load(tmp_path, gap=2))
    assert "unread-logs" not in codes(load(tmp_path, gap=2, action="none"))
    assert load(tmp_path, gap=2, action=("pad.y", "pad/x")).action.tolist() == [[2, 1, 4, 3]] * 3


@pytest.mark.parametrize(
    "content",
    [
        {"action": "pouring", "fps": 10},
        {"actions": [{"start": 0.0, "end": 0.2, "label": "pouring"}]},
        {"action": {"mean": [0, 1, 2], "std": [1, 1, 1]}},
        {"actions": [["pour", "stir"], ["cut"]]},
        "{ not JSON",
    ],
)
def test_other_json_files_leave_the_videos_as_they_are(tmp_path, content):
    dataset = load(clips(tmp_path, content), gap=2)
    assert dataset.action is None and all_shown(dataset) == [(0, 2), (100, 102), (200, 202)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"action": [[1, 2], [3], [4, 5]]}, "not the same count of numbers"),
        ({"action": ["n/a", 1, 2]}, "not the same count of numbers"),
        ({"action": [1] * 9}, "9 rows, 3 frames"),
        ('{"action": [1, 2', "not valid JSON"),
    ],
)
def test_a_bad_log_is_named_or_left_out(tmp_path, content, message):
    write(clips(tmp_path, {"action": [1, 2, 3]}) / "clip1.json", content)
    with pytest.raises(InputError, match=f"clip1.*{message}"):
        load(tmp_path, gap=2)
    assert load(tmp_path, gap=2, skip_unreadable=True).recordings == ("clip0", "clip2")
