"""Whole commands on a GPU, against the CPU and against themselves."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from support.footage import noise, windows

import lamaudit
from lamaudit.data.worlds import simulate
from lamaudit.features.encoders.network import Network, freeze
from lamaudit.features.encoders.preprocessing import Preprocessing
from lamaudit.jobs.devices import confined_to
from lamaudit.measures.codes import distinct_pairs
from lamaudit.models.encode import encode
from lamaudit.models.observations import observations
from lamaudit.policy.training import drawing_from
from lamaudit.usercode.behaviour import same_numbers

GPU = "cuda:0"


@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
def test_a_job_on_a_gpu_asks_for_convolutions_that_repeat(device, monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(cudnn, "benchmark", True)
    with confined_to(device):
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


def convolution(device):
    with drawing_from("test"):
        return torch.nn.Conv2d(3, 64, 8, stride=8).to(device)


@pytest.mark.cuda
def test_an_encoder_gives_the_cpu_s_features():
    clips = noise(1, size=(32, 32)).videos[0]

    def features(device):
        layer = convolution(device)
        network = Network(layer, lambda clips: layer(clips[:, 0]).flatten(2).mT, patch=8)
        model = freeze(network, Preprocessing(32, 32, "bicubic"), 1, "grid", "float32", device)
        return model.encode(model.stage(clips))

    assert same_numbers(features("cpu"), features(GPU))


@pytest.mark.cuda
def test_a_model_of_frames_gives_the_cpu_s_codes():
    dataset = windows(noise(frames=41), gap=1)
    observe, _ = observations(dataset, lamaudit.Pixels((32, 32)))
    pairs = distinct_pairs([np.stack([dataset.source, dataset.target], axis=1)])

    def codes(device):
        layer = convolution(device)

        def model(source, target):
            return layer(target - source).flatten(1)

        found = encode(model, lambda states: observe(states, device), pairs, 7, device)
        return found[""].values

    assert same_numbers(np.asarray(codes("cpu")), np.asarray(codes(GPU)))


@pytest.mark.cuda
def test_an_audit_gives_the_same_numbers_twice(tmp_path, on_the_stand_in):
    small = {"steps": 6, "seeds": 1, "realisations": 1, "states": "fixed", "max_triples": 40}
    settings = small if on_the_stand_in else {"steps": 50, "seeds": 2}
    dataset = simulate(recordings=16, frames=12).dataset
    for name in "ab":
        lamaudit.run(dataset, out=tmp_path / name, device=GPU, **settings)
    first, second = ((tmp_path / name / "results.csv").read_text() for name in "ab")
    assert "additivity" in first
    assert first == second
