import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.footage import noise, windows

from lamaudit.core.errors import InputError
from lamaudit.features.frame_store import FrameStore
from lamaudit.models.observations import observations
from lamaudit.models.protocol import Pixels


def test_any_states_come_back_resized_and_are_decoded_once(tmp_path):
    footage = noise(cameras=2)
    dataset = windows(footage, 4)
    store, states = FrameStore(dataset, (10, 20), tmp_path), np.array([11, 0, 9, 11, 2])
    for state, found in zip(states, store[states], strict=True):
        views = footage.videos[dataset.state_recording[state]][dataset.state_frame[state]]
        expected = torch.nn.functional.interpolate(
            torch.tensor(views).permute(0, 3, 1, 2).float(),
            (10, 20),
            mode="bilinear",
            antialias=True,
        )
        assert np.abs(found - expected.permute(0, 2, 3, 1).numpy()).max() <= 1
    assert {recording for recording, _ in footage.reads} == {0, 2}
    store.fill()
    assert len(footage.reads) == len(store) == 12
    footage.broken = (0, 1, 2)
    assert np.array_equal(pickle.loads(pickle.dumps(store))[states], store[states])
    assert store[[]].shape == (0, 2, 10, 20, 3)


@pytest.mark.parametrize(
    ("size", "kept"), [((32, 32), np.s_[:, 8:40]), ((16, 48), np.s_[8:24]), ((32, 48), np.s_[:])]
)
def test_a_cropped_frame_is_its_centre_and_has_its_own_cache(tmp_path, size, kept):
    footage = noise(1)
    dataset, layout = windows(footage, 4), {"layout": "hwc", "scale": "byte"}
    _, stretched = observations(dataset, Pixels(size, **layout), tmp_path)
    observe, cropped = observations(dataset, Pixels(size, **layout, fit="crop"), tmp_path)
    assert np.array_equal(observe(np.array([1]))[0], footage.videos[0][4, 0][kept])
    assert cropped != stretched


def test_states_out_of_frame_order_and_truncated_files(tmp_path):
    footage = noise(1)
    dataset = replace(windows(footage, 4), state_frame=np.array([8, 0, 8, 3]))
    store, expected = FrameStore(dataset, (32, 48), tmp_path), footage.videos[0][[8, 0, 8, 3]]
    assert np.array_equal(store[range(4)], expected)
    (file,) = tmp_path.rglob("*.rgb")
    file.write_bytes(b"short")
    assert np.array_equal(store[range(4)], expected)
    with pytest.raises(IndexError):
        store[[-1]]


def test_missing_frames_and_a_small_disk_are_bad_input(tmp_path):
    dataset = windows(noise(1), 4)
    with pytest.raises(InputError, match="takes frames"):
        FrameStore(replace(dataset, frames=None), (8, 8), tmp_path)
    with pytest.raises(InputError, match="GB are free"):
        FrameStore(dataset, (10**8, 10**8), tmp_path).fill()


@pytest.mark.parametrize("damage", ["one bit", "zeros", "another recording"])
def test_a_damaged_file_of_the_right_length_is_decoded_again(tmp_path, damage):
    footage = noise(2)
    store = FrameStore(windows(footage, 4), (32, 48), tmp_path)
    store.fill()
    file, other = tmp_path.rglob("*.rgb")
    content = bytearray(file.read_bytes())
    content[9000] ^= 1
    forms = {
        "one bit": content,
        "zeros": bytes(len(content)),
        "another recording": other.read_bytes(),
    }
    file.write_bytes(forms[damage])
    assert np.array_equal(store[range(8)], np.concatenate([video[::4] for video in footage.videos]))
    assert len(footage.reads) == 8 + 4
