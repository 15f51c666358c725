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
from lamaudit.data.formats.features_file import write_features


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


def test_its_numbers_are_those_on_which_score_chooses(tmp_path, no_rendering):
    data = unmixed_world()
    write_features(data, tmp_path / "f.npz")
    (tmp_path / "unseen.txt").write_text("\n".join(data.recordings[:9]))
    settings = {"test_recordings": tmp_path / "unseen.txt", "max_triples": 60, "workers": 1}
    spreading = torch.randn(8, 300, generator=torch.Generator().manual_seed(0))
    models = {
        "wide": lambda a, b: torch.tanh(((b - a) * torch.linspace(1, 0, 8)) @ spreading),
        "part": lambda a, b: (b - a)[:, :2] + 0.1 * a[:, :2],
    }
    watching = lamaudit.Monitor(tmp_path / "f.npz", **settings)
    logged = {name: watching(model) for name, model in models.items()}
    for by in (None, "action_gain", "transfer_share", "probe_linear"):
        found = lamaudit.score(
            tmp_path / "f.npz", model=models, out=tmp_path / "out", compare_by=by, **settings
        ).comparison
        for one in found["models"]:
            assert logged[one["name"]][found["by"]] == pytest.approx(one["validation"], abs=1e-6)
        if by is None:
            assert found["best"] == max(logged, key=lambda name: logged[name]["pick_score"])
    assert watching.training_recordings == set(data.recordings[9:])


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
