import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.footage import Footage, noise, windows

from lamaudit.core.errors import InputError
from lamaudit.core.prefetch import interleaved, map_ahead
from lamaudit.features import encoding, extract, shards
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.models import encode as encode_module


class FirstPixel:
    """Encodes a frame as its first pixel, five frames at a time."""

    label = identity = "first"
    clip_length, files, cached_as = 1, (), "first"

    def __init__(self, before_batch=lambda: None):
        self.batches, self.before_batch = [], before_batch

    def load(self, device):
        def encode(clips):
            self.before_batch()
            self.batches.append(clips[:, 0, 0, 0].astype(np.float32))
            return self.batches[-1]

        return Loaded(np.asarray, encode, batch=5)


@pytest.fixture
def features(tmp_path, monkeypatch):
    def features(dataset, encoder, threads, cache="cache"):
        monkeypatch.setattr(extract, "choose_encoders", lambda *_: [encoder])
        for module in (extract, encoding):
            monkeypatch.setattr(module, "spare_cores", lambda *_: threads)
        settings = EncoderSettings(cache_dir=tmp_path / cache)
        execution = ExecutionSettings(workers=1, device="cpu")
        return extract.with_features(dataset, settings, execution)[0].features

    return features


@pytest.mark.parametrize("threads", [0, 1, 4])
def test_each_state_gets_its_own_frames_whatever_the_threads(features, monkeypatch, threads):
    monkeypatch.setattr(shards, "STATES_IN_A_SHARD", 3)
    footage = Footage([*noise(3, cameras=2).videos, *noise(2, cameras=2, size=(8, 8)).videos])
    expected = np.concatenate([video[::4, :, 0, 0].reshape(4, 6) for video in footage.videos])
    assert np.array_equal(features(windows(footage, 4), FirstPixel(), threads), expected)


def test_batches_span_recordings_and_are_the_same_each_time(features):
    first, second = FirstPixel(), FirstPixel()
    features(windows(noise(7), 4), first, 3)
    features(windows(noise(7), 4), second, 3, "other")
    assert [len(batch) for batch in first.batches] == [5, 5, 5, 5, 5, 3]
    np.testing.assert_equal(first.batches, second.batches)


def test_decoding_goes_on_while_the_model_works_but_only_so_far(features):
    ahead, leads = threading.Event(), []

    class Announcing(Footage):
        def read(self, recording, numbers):
            for views in super().read(recording, numbers):
                if len(self.reads) >= 25:
                    ahead.set()
                yield views

    def wait_for_decoding():
        assert ahead.wait(60)
        leads.append(len(footage.reads) - 5 * len(leads))

    footage = Announcing(noise(2, 100, size=(2, 2)).videos)
    features(windows(footage, 1), FirstPixel(wait_for_decoding), 2)
    # Four batches wait unstacked, two stacked, one is in the model, and each thread holds a frame.
    assert 25 <= max(leads) <= 7 * 5 + 2


def test_an_unreadable_video_ends_the_threads_and_keeps_the_other_work(features):
    footage, threads = replace(noise(), broken=(1,)), threading.active_count()
    with pytest.raises(InputError, match=r"1\.mp4"):
        features(windows(footage, 4), FirstPixel(), 3)
    assert threading.active_count() <= threads
    features(windows(mended := Footage(footage.videos), 4), FirstPixel(), 3)
    assert {recording for recording, _ in mended.reads} == {1}


def test_work_done_ahead_keeps_its_order_and_its_errors():
    assert list(interleaved(["ad", "", "beg", "cf"], 1)) == list("abcdefg")
    threads, found = threading.active_count(), []
    with pytest.raises(ZeroDivisionError):
        found.extend(map_ahead(lambda n: 12 // (4 - n), range(50), 3))
    assert found == [3, 4, 6, 12] and threading.active_count() <= threads


def test_a_models_inputs_that_are_made_ahead_give_the_same_codes(monkeypatch):
    monkeypatch.setattr(encode_module, "_input_threads", lambda device: 3)
    table, pairs = np.arange(40.0)[:, None] ** 2, np.stack([np.arange(39), np.arange(1, 40)], 1)
    observe = encode_module.observe_features(table)
    (codes,) = encode_module.encode(lambda a, b: torch.sub(b, a), observe, pairs, 4).values()
    assert codes.values.ravel().tolist() == list(range(1, 79, 2))
