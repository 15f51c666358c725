from dataclasses import dataclass

import numpy as np
import pytest
import torch
from support.footage import noise, windows

from lamaudit.features import extract
from lamaudit.features.encoders.network import Network, freeze
from lamaudit.features.encoders.preprocessing import Preprocessing
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.precision import cache_names
from lamaudit.features.settings import EncoderSettings
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.models.encode import encode, observe_features


def test_tf32_is_off_inside_an_encoder_and_as_it_was_afterwards():
    seen = []

    def tokens(clips):
        seen.append((torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()))
        return clips.flatten(2)

    network = Network(torch.nn.Identity(), tokens, patch=2)
    model = freeze(network, Preprocessing(2, 2, "bicubic"), 1, "mean", "float32", "cpu")
    torch.set_float32_matmul_precision("high")
    try:
        model.encode(np.zeros((1, 1, 2, 2, 3), np.uint8))
        tokens(torch.zeros(1, 1, 1))
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == [(False, "highest"), (True, "high")]


def test_tf32_is_off_while_a_model_is_scored():
    seen = []

    def model(source, target):
        seen.append(torch.backends.cudnn.allow_tf32)
        return target - source

    encode(model, observe_features(np.eye(2)), np.array([[0, 1]]))
    model(0, 0)
    assert seen == [False, True]


@dataclass(frozen=True)
class Rounding:
    """An encoder whose features are off by a relative ``error``."""

    cached_as: tuple
    error: float
    label = identity = "network"
    clip_length, files = 1, ()

    def load(self, device):
        return Loaded(np.asarray, lambda clips: clips[:, 0, 0, :, 0] * np.float32(1 + self.error))


@pytest.mark.parametrize(("error", "kept"), [(2e-6, True), (5e-4, False)])
def test_the_first_releases_features_are_used_unless_they_were_tf32(
    tmp_path, monkeypatch, error, kept
):
    def features(encoder, cache="cache"):
        monkeypatch.setattr(extract, "choose_encoders", lambda *_: [encoder])
        settings = EncoderSettings(cache_dir=tmp_path / cache)
        execution = ExecutionSettings(workers=1, device="cpu")
        return extract.with_features(windows(noise(), 2), settings, execution)[0].features

    released = features(Rounding(("network", None), error))
    exact = features(now := Rounding(cache_names("network", "float32"), 0), "empty")
    assert not np.array_equal(released, exact)
    assert np.array_equal(features(now), released if kept else exact)
