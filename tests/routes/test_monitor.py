"""``Monitor``: the audit's own numbers, with no trace left and no look at the test split."""

import copy
import math
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.own_models import unmixed_world

import lamaudit
from lamaudit.core.errors import InputError


@pytest.fixture(scope="module")
def monitor():
    return lamaudit.Monitor(unmixed_world(), max_triples=100)


def test_known_codes_get_known_numbers(monitor):
    action, copied = monitor(lambda a, b: (b - a)[:, :4]), monitor(lambda a, b: b)
    assert all(type(value) is float for value in action.values())
    for name, of_action, of_copy in [("state_share", 0, 1), ("code_width", 4, 8)]:
        assert (action[name], copied[name]) == pytest.approx((of_action, of_copy), abs=0.1)
    assert action["transfer_share"] > 0.99 and copied["transfer_share"] < 0.3
    diverged = monitor(lambda a, b: (b - a) / 0)
    assert diverged.keys() == copied.keys() and all(map(math.isnan, diverged.values()))


def test_a_wide_code_gets_nearly_the_numbers_of_the_narrow_one_that_it_spreads_out(monitor):
    spreading = torch.linalg.qr(torch.randn(900, 8, generator=torch.Generator().manual_seed(0)))[0]
    scale = torch.tensor([1.0] * 4 + [0.2] * 4)
    narrow = monitor(lambda a, b: (b - a) * scale)
    wide = monitor(lambda a, b: ((b - a) * scale) @ spreading.T)
    assert wide["code_width"] == 900 and 0.4 < narrow["transfer_share"] < 0.9
    for name in ("transfer_share", "probe_linear", "fitted_decoder_gain"):
        assert wide[name] == pytest.approx(narrow[name], abs=0.05)


def test_the_test_recordings_reach_neither_the_model_nor_the_numbers(monitor):
    data = unmixed_world()
    of_test = data.recording_split[data.state_recording] == "test"
    features = np.where(of_test[:, None], 1e4 + 7 * data.features, data.features)
    action = np.where(of_test[data.source, None], -data.action, data.action)
    changed = lamaudit.Monitor(replace(data, features=features, action=action), max_triples=100)

    def model(source, target):
        assert max(source.max(), target.max()) < 100
        return torch.tanh(target - source)

    assert changed(model) == monitor(model)
    assert monitor.training_recordings == set(data.recordings[:15])


class Restless(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, 3), torch.nn.BatchNorm1d(3))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, source, target):
        self.calls += 1
        noise = random.random() + np.random.rand() + torch.rand(())  # noqa: NPY002
        return self.layers(target - source) + self.training * noise


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: lambda a, b: net(a, b)])
def test_a_call_leaves_no_trace(monitor, wrap, tmp_path, monkeypatch):
    def random_state():
        numpy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist()

    monkeypatch.chdir(tmp_path)
    net = Restless()
    net.layers[0].eval()
    pending = net(torch.zeros(5, 8), torch.eye(5, 8)).sum()
    weights, generators = copy.deepcopy(net.state_dict()), random_state()
    assert monitor(wrap(net))["code_width"] == 3
    assert random_state() == generators and not list(tmp_path.iterdir())
    torch.testing.assert_close(net.state_dict(), weights, rtol=0, atol=0)
    assert [module.training for module in net.modules()] == [True, True, False, True]
    assert all(weight.grad is None for weight in net.parameters())
    pending.backward()


def test_one_training_recording_is_too_few():
    data = unmixed_world()
    splits = np.array(["train", "val"] + ["test"] * 22)
    with pytest.raises(InputError, match="too few"):
        lamaudit.Monitor(replace(data, recording_split=splits))
