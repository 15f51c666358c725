"""Numbered frames, views of one episode, and published lists of splits."""

import av
import numpy as np
import pytest
from support.recordings import (
    all_shown,
    codes,
    load,
    numbered,
    shown,
    write,
    write_arrays,
    write_frames,
    write_hdf5,
    write_video,
)

from lamaudit.core.errors import InputError


def names_in(dataset, split):
    return [
        name for n, name in enumerate(dataset.recordings) if dataset.recording_split[n] == split
    ]


@pytest.mark.parametrize(
    "kept", [[f for f in range(13) if f not in (2, 3)], [1, 4, 5, 8, 12], [0, 4, 8, 12]]
)
def test_labels_name_their_frames_by_number(tmp_path, kept):
    write_frames(tmp_path / "videos/VID01", kept)
    vectors = {str(frame): [[7, *[-1] * 13, frame // 4]] for frame in kept}
    write(tmp_path / "labels/VID01.json", {"fps": 1, "annotations": vectors})
    assert shown(load(tmp_path), "VID01") == [(kept[0], 4), (4, 8), (8, 12)]


def test_segments_of_thinned_and_missing_frames(tmp_path):
    write_frames(tmp_path / "a", [f for f in range(0, 60, 5) if f != 30])
    table = write(tmp_path / "f.csv", "video,start_frame,end_frame\na,10,21\na,21,30\na,40,55")
    dataset = load(tmp_path, segments=table)
    assert all_shown(dataset) == [(10, 20), (40, 55)]
    assert dataset.dropped == {"segments without their frames": 1}
    assert all_shown(load(tmp_path, gap=4)) == [(0, 20), (20, 40)]
    table = write(tmp_path / "s.csv", "video,start,end\na,0.5,1.5")
    with pytest.raises(InputError, match=r"advance by 5.*--segment-fps"):
        load(tmp_path, segments=table, fps=30)
    assert all_shown(load(tmp_path, segments=table, segment_fps=30)) == [(15, 45)]


def test_frames_named_by_the_clock_keep_their_gaps(tmp_path):
    clock = [1_700_000_000_000 + 33 * frame + frame % 3 for frame in range(10) if frame != 4]
    write_frames(tmp_path / "a", clock, -clock[0], "{}.png")
    assert all_shown(load(tmp_path, gap=3)) == [(0, 99), (99, 198), (198, 297)]


def test_two_series_in_one_folder_are_not_run_together(tmp_path):
    write_frames(tmp_path / "a", 4, pattern="ep0_{}.png")
    for frame in (tmp_path / "a").iterdir():
        frame.with_name(frame.name.replace("ep0", "ep1")).write_bytes(frame.read_bytes())
    with pytest.raises(InputError, match="several series"):
        load(tmp_path)


def test_fps_is_for_the_recordings_that_have_none(tmp_path):
    write_frames(tmp_path / "folder", 5)
    write_video(tmp_path / "video.mp4", 11, 100)
    assert all_shown(load(tmp_path, fps=4)) == [(0, 4), (100, 110)]
    assert "frame-rate-replaced" in codes(load(tmp_path / "video.mp4", fps=4))


@pytest.mark.parametrize("fps", [None, 60])
def test_epic_kitchens_frames_have_two_rates(tmp_path, fps):
    rows = ["video_id,start_timestamp,stop_timestamp,start_frame,stop_frame,verb,noun"]
    for video, rate in (("P01_01", 60), ("P01_101", 50)):
        write_frames(tmp_path / "P01/rgb_frames" / video, range(1, 15), -1, "frame_{:010d}.jpg")
        rows.append(f"{video},00:00:00.10,00:00:00.20,{rate // 10},{rate // 5},take,cup")
    write(tmp_path / "EPIC_100_train.csv", "\n".join(rows))
    assert all_shown(load(tmp_path, fps=fps)) == [(6, 12), (5, 10)]


def test_labels_at_another_rate_than_their_video_are_refused(tmp_path):
    write(tmp_path / "groundTruth/a.txt", "pour\n" * 10 + "stir\n" * 15)
    write_video(tmp_path / "a.mp4", 50, fps=30)
    with pytest.raises(InputError, match=r"50 frames, for 25 labels.*--segment-fps"):
        load(tmp_path)
    assert all_shown(load(tmp_path, segment_fps=15)) == [(0, 20), (20, 49)]


def test_frames_that_vp8_stores_but_never_shows(tmp_path):
    plan = [
        (n, frame) for frame in range(13) for n in ([999, frame] if frame % 3 == 1 else [frame])
    ]
    with av.open(str(tmp_path / "a.webm"), "w") as file:
        stream = file.add_stream("libvpx", 10)
        stream.height, stream.width, stream.bit_rate = 32, 96, 500_000
        frames = [av.VideoFrame.from_ndarray(numbered(number), "rgb24") for number, _ in plan]
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        for (number, frame), packet in zip(plan, packets, strict=True):
            content = bytes(packet)
            copy = av.Packet(bytes([content[0] & (0xEF if number == 999 else 0xFF)]) + content[1:])
            copy.stream, copy.time_base = stream, packet.time_base
            copy.is_keyframe, copy.pts, copy.dts = packet.is_keyframe, frame, frame
            file.mux(copy)
    assert all_shown(load(tmp_path, gap=4)) == [(0, 4), (4, 8), (8, 12)]


def test_an_avi_that_dropped_frames_goes_by_time(tmp_path):
    filmed = [frame for frame in range(21) if frame not in (3, 4, 5)]
    with av.open(str(tmp_path / "a.avi"), "w") as file:
        stream = file.add_stream("mpeg4", 10)
        stream.height, stream.width = 32, 96
        for number in filmed:
            frame = av.VideoFrame.from_ndarray(numbered(number), "rgb24")
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    assert all_shown(load(tmp_path)) == [(0, 10), (10, 20)]


@pytest.mark.parametrize(
    ("name", "views"),
    [
        ("observations/327/64800{0}/videos/{1}", ("head_color", "hand_left_color")),
        ("{1}/pour{0}", ("front", "wrist")),
        ("take{0}_{1}", ("cam_1", "cam_2")),
        ("episode_{0}/{1}", ("24400334", "18026681")),
    ],
)
def test_the_views_of_an_episode_stay_together(tmp_path, name, views):
    for episode in range(3):
        for place, view in enumerate(views):
            path = tmp_path / f"{name.format(episode, view)}.mp4"
            write_video(path, 3, 100 * episode + 1000 * place)
    dataset = load(tmp_path, gap=2)
    episodes = [source % 1000 // 100 for source, _ in all_shown(dataset)]
    assert len(set(zip(episodes, dataset.recording_group, strict=True))) == 3
    assert len(set(dataset.recording_group)) == 3 and "several-views" in codes(dataset)
    one = load(tmp_path, gap=2, camera=views[1])
    assert all_shown(one) == [(1000, 1002), (1100, 1102), (1200, 1202)]
    assert "unused-settings" not in codes(one)


@pytest.mark.parametrize(("stem", "warned"), [("take{}", False), ("{}", True)])
def test_takes_of_several_people_are_no_views(tmp_path, stem, warned):
    for person in ("anna", "ben"):
        for take in range(2):
            write_video(tmp_path / person / f"{stem.format(take)}.mp4", 3)
    dataset = load(tmp_path, gap=2)
    assert len(set(dataset.recording_group)) == 4 and ("possible-views" in codes(dataset)) == warned


def test_folders_named_for_splits_are_kept(tmp_path):
    for name in ("train/a", "train/b", "val/c", "test/d"):
        write_video(tmp_path / f"{name}.mp4", 3)
    assert load(tmp_path, gap=2).recording_split.tolist() == ["test", "train", "train", "val"]


def test_lists_of_an_unknown_set_are_not_passed_over_in_silence(tmp_path):
    write_video(tmp_path / "videos/a.mp4", 3)
    write(tmp_path / "contest.txt", "")
    assert "unread-split-lists" not in codes(load(tmp_path, gap=2))
    lists = write(tmp_path / "lists/testlist01.txt", "videos/a.mp4")
    assert "unread-split-lists" in codes(load(tmp_path, gap=2))
    assert "unread-split-lists" not in codes(load(tmp_path, gap=2, test_recordings=lists))


def test_something_something(tmp_path):
    for clip in range(1, 6):
        write_video(
            tmp_path / f"20bn-something-something-v2/{clip}.webm", 13, 100 * clip, 12, "vp9"
        )
    for split, clips in (("train", (1, 2, 9)), ("validation", (3,))):
        rows = [{"id": str(n), "label": "lifting a cup", "template": "Lifting [it]"} for n in clips]
        write(tmp_path / f"labels/{split}.json", rows)
    write(tmp_path / "labels/test.json", [{"id": "4"}, {"id": "5"}])
    write(tmp_path / "labels/test-answers.csv", ";4.0;Lifting it, then dropping it\r\n")
    dataset = load(tmp_path)
    assert shown(dataset, "3") == [(300, 312)]
    assert (names_in(dataset, "val"), names_in(dataset, "test")) == (["3"], ["4"])
    assert dataset.label.tolist() == ["Lifting it"] * 3 + ["Lifting it, then dropping it"]
    assert {"missing-labels", "missing-videos"} <= codes(dataset)
    assert names_in(load(tmp_path, annotation_level="none"), "test") == ["4", "5"]


def test_something_somethings_frame_folders_need_their_rate(tmp_path):
    write_frames(tmp_path / "frames/1", 31)
    write(tmp_path / "labels/train.json", [{"id": "1", "template": "Lifting [it]"}])
    with pytest.raises(InputError, match="Give --fps"):
        load(tmp_path)
    assert shown(load(tmp_path, fps=30), "1") == shown(load(tmp_path, gap=30), "1") == [(0, 30)]


def labelled(root, test, train=None):
    names = [f"P{person:02d}_cam01_P{person:02d}_tea" for person in range(8)]
    for name in names:
        write(root / f"groundTruth/{name}.txt", "take\npour\npour\n")
        write_arrays(root / f"features/{name}.npy", np.ones((8, 3)))
    for split, pattern, members in (("test", test, names[:3]), ("train", train or test, names[3:])):
        lines = ["#bundle", *(pattern.format(name) for name in members)]
        write(root / f"splits/{split}.split1.bundle", "\n".join(lines))
    return names


@pytest.mark.parametrize("pattern", ["./data/groundTruth/{}.txt", r"C:\set\{}.npy", "{}.avi", "{}"])
def test_a_split_list_may_hold_paths(tmp_path, pattern):
    names = labelled(tmp_path, pattern)
    assert names_in(load(tmp_path), "test") == names[:3]


@pytest.mark.parametrize(("test", "train"), [("x{}", "x{}"), ("x{}", "{}"), ("{}", "x{}")])
def test_a_split_list_that_matches_nothing_is_an_error(tmp_path, test, train):
    labelled(tmp_path, test, train)
    with pytest.raises(InputError, match=r"list matches 0 recordings.*'xP0.*--resplit"):
        load(tmp_path)
    assert "official_split" not in load(tmp_path, resplit=True).facts


def test_a_mask_that_matches_nothing_is_an_error(tmp_path):
    arrays = {f"data/demo_{n}/obs/state": np.arange(5.0) for n in range(4)}
    write_hdf5(tmp_path / "a.h5", {**arrays, "mask/train": [b"ep0"], "mask/valid": [b"ep1"]})
    with pytest.raises(InputError, match="list matches 0 recordings"):
        load(tmp_path, gap=2)


def test_a_drawn_split_does_not_bear_the_official_name(tmp_path):
    for name in labelled(tmp_path, "{}")[:3]:
        (tmp_path / f"features/{name}.npy").unlink()
    dataset = load(tmp_path)
    assert "official_split" not in dataset.facts and "unusable-splits" in codes(dataset)
