import os
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from support.footage import Footage, noise, windows

from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.terminal import progress
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.features import extract, shards
from lamaudit.features.extract import with_features
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings


@pytest.fixture
def encode(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def encode(dataset, encoder="pixels", workers=1, cache="cache", **settings):
        chosen = EncoderSettings(encoder=encoder, cache_dir=tmp_path / cache, **settings)
        return with_features(dataset, chosen, ExecutionSettings(workers=workers, device="cpu"))

    return encode


@pytest.fixture
def own(tmp_path):
    def own(source):
        (tmp_path / "own.py").write_text(f"import torch\n{source}")
        return f"{tmp_path}/own.py:encode"

    return own


def frames_of(dataset):
    videos = dataset.frames.videos
    places = zip(dataset.state_recording, dataset.state_frame, strict=True)
    return np.stack([videos[recording][frame] for recording, frame in places])


def cell_means(dataset):
    frames = frames_of(dataset)
    return frames.reshape(len(frames), -1, 16, 2, 16, 3, 3).mean((3, 5)).reshape(len(frames), -1)


def test_pixels_are_cell_means_camera_after_camera(encode, monkeypatch):
    monkeypatch.setattr(shards, "STATES_IN_A_SHARD", 3)
    dataset = windows(noise(cameras=2), 2)
    (found,) = encode(dataset)
    assert found.encoder == "pixels" and found.features.dtype == np.float32
    np.testing.assert_allclose(found.features, cell_means(dataset) / 255, atol=1e-6)


def test_each_frame_is_read_once_whatever_the_gap(encode, monkeypatch):
    monkeypatch.setattr(shards, "STATES_IN_A_SHARD", 3)
    footage = noise()
    for gap in (4, 4, 2, 6, 3):
        (found,) = encode(dataset := windows(footage, gap))
        np.testing.assert_allclose(found.features, cell_means(dataset) / 255, atol=1e-6)
    needed = [0, 2, 3, 4, 6, 8, 9, 10, 12]
    assert sorted(footage.reads) == [(recording, t) for recording in range(3) for t in needed]


def test_the_cache_follows_content_not_position(encode):
    first = noise()
    encode(windows(first, 4))
    second = Footage([first.videos[2], 255 - first.videos[1], first.videos[2]])
    (found,) = encode(dataset := windows(second, 4))
    assert {recording for recording, _ in second.reads} == {1}
    np.testing.assert_allclose(found.features, cell_means(dataset) / 255, atol=1e-6)


def test_an_unreadable_video_is_named_and_finished_work_is_kept(encode):
    footage = replace(noise(), broken=(2,))
    with pytest.raises(InputError, match=r"^2\.mp4: cannot be decoded.*--skip-unreadable\.$"):
        encode(windows(footage, 4))
    mended = Footage(footage.videos)
    encode(windows(mended, 4))
    assert {recording for recording, _ in mended.reads} == {2}


@pytest.mark.parametrize(("count", "label"), [(1, "recording r0"), (3, "recordings r0 to r2")])
def test_progress_names_the_recordings_of_a_job(encode, monkeypatch, capsys, count, label):
    monkeypatch.setattr(extract, "_JOBS", 1)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    encode(windows(Footage(noise().videos[:count]), 4))
    assert f"now on [{label}]" in capsys.readouterr().err


def test_a_damaged_entry_is_encoded_again(encode, tmp_path):
    dataset = windows(noise(), 4)
    (before,) = encode(dataset)
    cut, flipped, _ = sorted(tmp_path.rglob("*.safetensors"))
    cut.write_bytes(cut.read_bytes()[:-9])
    flipped.write_bytes(flipped.read_bytes()[:-4] + b"\x01\x02\x03\x04")
    assert np.array_equal(encode(dataset)[0].features, before.features)


def test_a_large_table_is_mapped_and_mended(encode, monkeypatch):
    dataset = windows(noise(), 2)
    (small,) = encode(dataset)
    monkeypatch.setattr(shards, "MAPPED_ABOVE_BYTES", 100)
    (large,) = encode(dataset)
    assert isinstance(large.features, np.memmap) and np.array_equal(large.features, small.features)
    os.truncate(large.features.filename, 500)
    assert np.array_equal(encode(dataset)[0].features, small.features)


def test_frames_are_not_held_after_their_clips(encode, own):
    class Generated(Footage):
        def read(self, recording, numbers):
            return ((np.full((256, 256, 3), number, np.uint8),) for number in numbers)

    encoder = own("encode = lambda clips: clips[:, :, 0, 0, 0]")
    encode(windows(noise(1), 4), encoder, clip_length=2)
    dataset = windows(Generated(noise(1, 250, size=(1, 1)).videos), 2)
    tracemalloc.start()
    (found,) = encode(dataset, encoder, clip_length=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.features[-1].tolist() == [247, 248]
    assert peak < (25 + 4) * 256 * 256 * 3  # Four of the 250 are kept to try the encoder on.


def test_own_encoder_sees_clips_in_time_order(encode, own):
    footage = noise(1, 11)
    encoders = (own("encode = lambda clips: clips[:, :, 0, 0, 0]"), "pixels")
    found, pixels = encode(windows(footage, 5), encoders, clip_length=4, clip_stride=2)
    clips = np.array([[0, 0, 0, 0], [1, 1, 3, 5], [6, 6, 8, 10]])
    assert np.array_equal(found.features, footage.videos[0][clips, 0, 0, 0, 0])
    assert [notice.code for notice in found.warnings] == ["clips-shortened"]
    assert (found.encoder, pixels.encoder, pixels.warnings) == ("own.py:encode", "pixels", ())


def test_new_weights_or_source_of_an_own_encoder_are_noticed(encode, own, tmp_path):
    dataset, found = windows(noise(1), 4), []
    for offset, scale in [(0, 1), (0, 2), (5, 2)]:
        np.save(tmp_path / "scale.npy", scale)
        encoder = own(
            "import numpy, pathlib\n"
            "scale = lambda: numpy.load(pathlib.Path(__file__).with_name('scale.npy'))\n"
            f"encode = lambda frames: numpy.ones((len(frames), 1)) * scale() + {offset}"
        )
        found.append(encode(dataset, encoder)[0].features[0, 0])
    assert found == [1, 2, 7]


def test_features_do_not_depend_on_the_workers(encode, own):
    encoder = own(
        "from torch import nn\n"
        "class encode(nn.Sequential):\n"
        "    def __init__(self):\n"
        "        super().__init__(nn.Flatten(), nn.Dropout(), nn.Linear(32 * 48 * 3, 8))\n"
        "    def forward(self, frames):\n"
        "        return super().forward(frames / 255)\n"
    )
    dataset = windows(noise(), 3)
    (alone,), (shared,) = encode(dataset, encoder), encode(dataset, encoder, 2, cache="other")
    assert np.array_equal(alone.features, shared.features) and alone.features.std(0).all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("encode = 3", "not callable"),
        ("encode = lambda frames: {'z': frames}", "returned a dict"),
        ("encode = lambda frames: torch.ones(5, 2)", r"shape \(5, 2\)"),
        ("encode = lambda frames: frames / 0", "recording r0, frame 0: .*NaN"),
        ("encode = lambda frames: frames[:, 0, :, 0]", r"different lengths \(8 and 48\)"),
    ],
)
def test_a_faulty_encoder_is_bad_input(encode, own, source, message):
    footage = Footage([*noise(1).videos, *noise(1, size=(8, 8)).videos])
    with pytest.raises(InputError, match=message):
        encode(windows(footage, 4), own(source))


def test_an_encoder_that_raises_shows_its_traceback(encode, own):
    with pytest.raises(LamauditError, match="ZeroDivisionError") as caught:
        encode(windows(noise(1), 4), own("encode = lambda frames: 1 / 0"))
    assert 'own.py", line 2' in error_text(caught.value)


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("dinov2", "unknown encoder 'dinov2'.*pixels"),
        ("./absent", "unknown encoder"),
        ("own.py", "FILE.py:NAME"),
        ("vjepa2.1", "vjepa2.1:weights.pt"),
        (f"videomaev2:{__file__}", "OpenGVLab/VideoMAEv2.*--encoder-checkout"),
    ],
)
def test_a_wrong_name_says_what_is_right(encode, encoder, message):
    with pytest.raises(InputError, match=message):
        encode(windows(noise(1), 4), encoder)


def test_given_features_are_kept_and_an_unused_encoder_is_reported(encode):
    (given,) = encode(windows(noise(1), 4))
    assert encode(given, ()) == [given]
    (found,) = encode(given, ("pixels", "a/b"))
    assert np.array_equal(found.features, given.features)
    assert [notice.code for notice in found.warnings] == ["encoder-unused"]


def test_an_encoder_edited_while_it_waits_is_refused(encode, own):
    class Meddling(Footage):
        def read(self, recording, numbers):
            if self.reads:  # The first read is for trying the encoder.
                own("encode = lambda frames: frames[:, 0, 1] + 1")
            return super().read(recording, numbers)

    encoders = ("pixels", own("encode = lambda frames: frames[:, 0, 0]"))
    with pytest.raises(InputError, match="changed after extraction began"):
        encode(windows(Meddling(noise(1).videos), 4), encoders)


def test_an_own_encoder_is_known_by_its_output_where_no_file_tells(encode, own, monkeypatch):
    encoder = own("import os\nencode = lambda frames: frames[:, 0, 0] * float(os.environ['GAIN'])")
    footage, found = noise(8), []
    for gain in "121":
        monkeypatch.setenv("GAIN", gain)
        footage.reads.clear()
        found.append(encode(windows(footage, 4), encoder)[0].features)
    assert np.array_equal(2 * found[0], found[1]) and np.array_equal(found[0], found[2])
    assert {recording for recording, _ in footage.reads} == {0, 2, 4, 6}  # Only to try it.


def test_a_file_that_an_own_encoder_needs_only_for_later_frames_counts(encode, own, tmp_path):
    encoder = own(
        f"gain = lambda: int(open({str(tmp_path / 'gain.json')!r}).read())\n"
        "encode = lambda frames: frames[:, 0, 0] * (gain() if frames.max() == 1 else 1)"
    )
    footage = noise(2)
    footage.videos[1][:] = 1
    for gain in (3, 5):
        (tmp_path / "gain.json").write_text(str(gain))
        assert encode(windows(footage, 4), encoder)[0].features[-1].tolist() == [gain] * 3
