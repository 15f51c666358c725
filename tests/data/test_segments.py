import pytest
from support.recordings import (
    codes,
    load,
    shown,
    write,
    write_frames,
    write_lerobot_v2,
    write_video,
)

from lamaudit.core.errors import InputError
from lamaudit.data.transitions.splits import require_auditable


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / "day1/1_7.mp4", 100)
    write_video(folder / "day1/take.MOV", 100, 100)
    write_video(folder / "day2/take.mp4", 100, 200)
    return folder


@pytest.fixture
def cut(videos, tmp_path):
    return lambda text, **settings: load(
        videos, segments=write(tmp_path / "s.csv", text), **settings
    )


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("recording,start,end\n1_7,1.5,4", {}),
        ("recording;start;end\n1_7.mp4;1,5;4", {}),
        ("Video ID\tStart time (s)\tEnd time (s)\nC:\\clips\\day1\\1_7.MP4\t1.5\t4", {}),
        ("recording,start,end\n1_7,00:00:01.50,00:00:04", {}),
        ("recording,start,end\n1_7,0:01.5,4", {}),
        ("recording,start,end\n1_7,12:00:01.5 AM,12:00:04 AM", {}),
        ("recording,start,end\n1_7,1.5 s,4s", {}),
        ("recording,start,end\n1_7,00:00:01:15,00:00:04:00", {"segment_fps": 30}),
        ('recording,start_frame,end_frame\n1_7,"1,500","4,000.0"', {"segment_fps": 1000}),
        ("recording;start_frame;end_frame\n1_7;1.515;4.040", {"segment_fps": 1010}),
        ("recording,start_ms,end_ms\n1_7,1500,4000", {}),
        ("recording,start_frame,stop_frame\n1_7,15,40", {}),
        ("recording,start,end\n1_7,15,40", {"segment_unit": "frames"}),
        ("recording,start_frame,end_frame\n1_7,45,120", {"segment_fps": 30}),
        ("recording,start,end\n1_7,2.0,3.5", {"segment_margin": 0.5}),
    ],
)
def test_each_way_to_write_a_time(cut, text, settings):
    assert shown(cut(text, **settings), "day1/1_7") == [(15, 40)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recording,start,end\n1_7,1,4", "may be seconds or frames"),
        ("recording,start_frame,end_s\n1_7,1,4", "frames by 'start_frame', but seconds"),
        ("recording,start,end\n1_7,00:00:01:15,0:04", "line 2.*timecode"),
        ("recording,start,end\n1_7,0:61,2:04", "'0:61' is no time"),
        ("recording,start,end\n1_7,0.5,1\n1_7,4,1.5", "line 3: the segment runs from 4 to 1.5"),
        ("recording,start,end\n1_7,1.5,soon", "line 2: 'soon'"),
        ("recording,start,end\n1_8,1.5,4", "line 2: unknown recording '1_8'"),
        ("recording,start,end\ntake,1.5,4", "could be day1/take, day2/take"),
        ("recording,start_s,end_s\n1_7,15,40", "1 of 1 segments end after their video"),
        ("recording,start,end,split\n1_7,0.5,1,train\n1_7,2,3,test", "line 3.*more than one split"),
        ("recording,start,end,split,group\n1_7,0.5,1,train,a\nday2/take,2,3,test,a", "straddles"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(cut, text, message):
    with pytest.raises(InputError, match=message):
        cut(text)


UNTIDY = """recording,start_s,end_s,label
1_7,4,6,stir
1_7,0,2,pour
1_7,-1,-1,season
1_7,2,4,Background
1_7,4,6,stir
1_7,5,7,taste
1_7,8,8.01,blink
1_7,9,10.5,serve
1_7,30,40,wash
"""


def test_untidy_segments_are_counted(cut):
    dataset = cut(UNTIDY)
    assert shown(dataset, "day1/1_7") == [(0, 20), (40, 60), (50, 70), (90, 99)]
    assert dataset.label.tolist() == ["pour", "stir", "taste", "serve"]
    assert dataset.following.tolist() == [1, 2, 3, -1]
    assert dataset.dropped == {
        "recordings without segments": 2,
        "skipped steps": 1,
        "background segments": 1,
        "duplicate segments": 1,
        "segments shorter than a frame": 1,
        "segments past the end of the video": 1,
    }
    assert (dataset.facts["unsorted_recordings"], dataset.facts["overlapping_segments"]) == (1, 1)
    other = cut(UNTIDY, overlaps="drop", background="")
    assert other.label.tolist() == ["pour", "Background", "stir", "serve"]


def test_a_table_alone_can_be_inspected_but_not_audited(tmp_path):
    dataset = load(write(tmp_path / "s.csv", UNTIDY))
    assert len(dataset.source) == 6 and "no-video" in codes(dataset)
    with pytest.raises(InputError, match="--videos"):
        require_auditable(dataset)


def test_frame_folders_need_a_rate_for_seconds(tmp_path):
    write_frames(tmp_path / "a", 10)
    table = write(tmp_path / "s.csv", "recording,start,end\na,0.5,4")
    with pytest.raises(InputError, match="--fps"):
        load(tmp_path, segments=table)
    assert shown(load(table, videos=tmp_path, fps=2), "a") == [(1, 8)]


def test_segments_of_robot_episodes_carry_their_mean_action(tmp_path):
    table = write(tmp_path / "s.csv", "episode,start_frame,end_frame\n1,0,3\n1,3,10")
    dataset = load(write_lerobot_v2(tmp_path), segments=table)
    assert dataset.action.tolist() == [[101, -1], [106, -1]]
