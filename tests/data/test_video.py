import struct

import av
import numpy as np
import pytest
from support.recordings import (
    codes,
    load,
    number_of,
    shown,
    write,
    write_frames,
    write_video,
)

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.data.files import fingerprint
from lamaudit.data.media import video
from lamaudit.data.media.images import to_pixels
from lamaudit.data.media.video import VideoTrack, video_index

CONTAINERS = [
    ("a.mp4", "libx264", {"bf": "3"}),
    ("a.mp4", "libx264", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
    ("a.mkv", "libx264", {}),
    ("a.mts", "libx264", {}),
    ("a.avi", "libx264", {"bf": "2"}),
    ("a.avi", "mpeg4", {}),
    ("a.webm", "libvpx-vp9", {"deadline": "realtime"}),
]


@pytest.mark.parametrize(("name", "codec", "options"), CONTAINERS)
def test_any_frames_come_back_by_number(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, 90, codec=codec, **options)
    index = video_index(path)
    assert (len(index.times), index.fps, index.variable_rate) == (90, pytest.approx(10), False)
    rng = np.random.default_rng(0)
    for wanted in ([0, 89], [89], [11, 12, 12, 13, 59], *np.sort(rng.integers(0, 90, (4, 5)))):
        assert [number_of(frame) for frame in VideoTrack(path, 90).read(wanted)] == list(wanted)


def test_a_tag_that_is_not_utf_8_does_not_stop_the_reading(tmp_path):
    path = write_video(tmp_path / "a.mp4", 5)
    content = path.read_bytes()
    assert b"VideoHandler" in content
    path.write_bytes(content.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert [number_of(frame) for frame in VideoTrack(path, 5).read([0, 4])] == [0, 4]


def test_distant_frames_are_sought_not_decoded_in_turn(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", 240)
    video_index(path)
    decoded = []
    monkeypatch.setattr(video, "next", lambda *a: decoded.append(1) or next(*a), raising=False)
    assert [number_of(frame) for frame in VideoTrack(path, 240).read([3, 230])] == [3, 230]
    assert 2 <= len(decoded) <= 24


def test_real_av1_frames_equal_those_of_a_plain_decode(shared_data):
    path = next((shared_data / "lerobot_v21_cr5/videos").rglob("episode_000003.mp4"))
    with av.open(str(path)) as container:
        plain = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    wanted = [1, 2, 37, 120, len(plain) - 1]
    for number, frame in zip(wanted, VideoTrack(path, len(plain)).read(wanted), strict=True):
        assert np.array_equal(frame, plain[number])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_phone_video_is_turned_upright(tmp_path, turns):
    write_video(tmp_path / "a.mp4", 7, turns=turns)
    assert shown(load(tmp_path, gap=3), "a") == [(0, 3), (3, 6)]


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)])
def test_a_mirrored_video_is_shown_as_its_matrix_says(tmp_path, matrix):
    a, b, c, d = matrix
    content = bytearray((path := write_video(tmp_path / "a.mp4", 2, first=5)).read_bytes())
    (stored,) = VideoTrack(path, 2).read([0])
    fixed = [value << 16 for value in (a, b, 0, c, d)]
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, *fixed)
    (path := tmp_path / "b.mp4").write_bytes(content)
    (image,) = VideoTrack(path, 2).read([0])
    for one, is_plain in ((tmp_path / "a.mp4", True), (path, False)):
        assert (VideoTrack(one, 2).fingerprint() == digest(fingerprint(one), 0, 2)) == is_plain
    # ISO 14496-12 moves the point (p, q) to (a p + c q, b p + d q).
    q, p = np.indices(stored.shape[:2])
    x, y = a * p + c * q, b * p + d * q
    assert np.array_equal(image[y - y.min(), x - x.min()], stored)
    assert not np.array_equal(stored, stored[::-1]) and not np.array_equal(stored, stored[:, ::-1])


def test_variable_rate_goes_by_time(tmp_path):
    times = [*range(0, 2000, 50), *range(2000, 4001, 250)]
    write_video(tmp_path / "a.mkv", len(times), times=times)
    assert shown(load(tmp_path), "a") == [(0, 20), (20, 40), (40, 44), (44, 48)]
    table = write(tmp_path / "s.csv", "recording,start,end\na,0.5,2.5\na,3.0,3.75")
    assert shown(load(tmp_path, segments=table), "a") == [(10, 42), (44, 47)]


def test_a_gap_in_seconds_follows_each_frame_rate(tmp_path):
    write_video(tmp_path / "slow.mp4", 11, fps=10)
    write_video(tmp_path / "fast.mp4", 31, fps=30)
    dataset = load(tmp_path, gap_seconds=0.5)
    assert shown(dataset, "slow") == [(0, 5), (5, 10)]
    assert shown(dataset, "fast") == [(0, 15), (15, 30)]


def _scramble_a_frame(path):
    with av.open(str(path)) as container:
        packet = [p for p in container.demux(video=0) if p.is_keyframe][1]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a video" * 50),
        lambda path: path.write_bytes(path.read_bytes()[:-900]),
        _scramble_a_frame,
    ],
)
def test_a_damaged_video_is_named_and_can_be_skipped(tmp_path, damage):
    write_video(tmp_path / "good.mp4", 40)
    damage(write_video(tmp_path / "bad.mp4", 40))
    with pytest.raises(InputError, match=r"bad\.mp4.*--skip-unreadable"):
        shown(load(tmp_path, gap=2), "bad")
    dataset = load(tmp_path, gap=2, skip_unreadable=True)
    assert (dataset.recordings, dataset.dropped) == (("good",), {"unreadable recordings": 1})
    assert "bad.mp4" in dataset.warnings[0].message


def test_frame_folders_are_in_numeric_order(tmp_path):
    write_frames(tmp_path / "day1/take", 13, pattern="img{}.png")
    write(tmp_path / "day1/take/._img0.png", "a Mac's shadow file")
    dataset = load(tmp_path, gap=6)
    assert shown(dataset, "day1/take") == [(0, 6), (6, 12)]
    (tmp_path / "day1/take/img4.png").unlink()
    assert "missing-frames" in codes(load(tmp_path, gap=6))


def test_fingerprints_go_by_content(tmp_path):
    for name, first in (("a", 0), ("b", 0), ("c", 1)):
        write_video(tmp_path / f"{name}.mp4", 5, first)
    a, b, c = map(load(tmp_path, gap=2).frames.fingerprint, range(3))
    assert a == b != c
    assert load(tmp_path, gap=2, orientation="flip").frames.fingerprint(0) != a


def test_arrays_become_rgb_whatever_their_layout():
    frame = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    for stored in (
        frame / 255,
        frame.astype(np.float32),
        frame.transpose(2, 0, 1),
        frame.astype(int),
    ):
        assert np.array_equal(to_pixels(stored, "x"), frame)
    with pytest.raises(InputError, match="not normalised"):
        to_pixels(frame / 127.5 - 1, "x")


def test_frames_that_a_trimmed_mp4_hides_are_left_out(tmp_path):
    times = range(-500, 3500, 100)
    path = write_video(tmp_path / "cut.mp4", 40, times=times, bf="0", sc_threshold="0")
    with av.open(str(path)) as container:
        assert sum(packet.is_discard for packet in container.demux(video=0)) == 5
    assert shown(load(path, gap=13), "cut") == [(5, 18), (18, 31)]


def test_a_stream_cut_between_key_frames_starts_at_the_next_one(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", 40, bf="0", sc_threshold="0")
    with av.open(str(whole)) as source, av.open(str(tmp_path / "cut.mts"), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux(video=0))[5:-1]:
            packet.pts = packet.dts = packet.pts - 5 * packet.duration
            packet.stream = stream
            target.mux(packet)
    assert shown(load(tmp_path / "cut.mts", gap=13), "cut") == [(12, 25), (25, 38)]


def test_damage_that_the_decoder_would_paint_over_is_noticed(shared_data, tmp_path):
    path = next((shared_data / "lerobot_v20_gr1/videos").rglob("episode_000000.mp4"))
    with av.open(str(path)) as container:
        packet = next(container.demux(video=0))
    content, middle = bytearray(path.read_bytes()), packet.pos + packet.size // 2
    content[middle : middle + 400] = b"\xff" * 400
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        list(VideoTrack(tmp_path / "a.mp4", 416).read([5]))
