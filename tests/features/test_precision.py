import numpy as np
import torch

from lamaudit.features.encoders.network import Network, freeze
from lamaudit.features.encoders.preprocessing import Preprocessing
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
