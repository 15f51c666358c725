"""The wrapper around a user's model, and its quick checks."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.own_models import unmixed_world
from support.training_loops import Restless, train
from torch import nn

import lamaudit
from lamaudit.models.observations import Observations
from lamaudit.models.wrapper import WrappedModel
from lamaudit.sources.encoding import PairEncoder

SOURCE, TARGET = torch.randn(2, 64, 8, generator=torch.Generator().manual_seed(0))
TABLE = Observations(torch.cat([SOURCE, TARGET]).numpy())
PAIRS = np.arange(128).reshape(2, -1).T


class Vae(nn.Module):
    """Only its own flag says whether it samples: no layer is called."""

    def encode(self, source, target):
        return target - source + self.training * torch.randn_like(source)


def in_a_thread_local(network):
    holder = threading.local()
    holder.deep = {"er": [SimpleNamespace(network=network)]}
    return lambda a, b: holder.deep["er"][0].network.encode(a, b)


class Hiding(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.unregistered = [network]

    def forward(self, source, target):
        return self.unregistered[0].encode(source, target)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda network: network.encode,
        in_a_thread_local,
        Hiding,
        lambda network: lambda a, b: Vae().encode(a, b),
        lambda network: lambda a, b: nn.Dropout()(b - a),
    ],
)
def test_a_module_is_evaluated_however_it_is_reached(wrap):
    network = Vae()
    assert torch.equal(WrappedModel(wrap(network))(SOURCE, TARGET)[""], TARGET - SOURCE)
    assert network.training and "__getattribute__" not in vars(nn.Module)


def test_another_thread_s_modules_and_a_failed_call_s_are_left_as_they_were():
    ours, theirs, seen = Vae(), Vae(), []

    def model(source, target):
        thread = threading.Thread(target=lambda: seen.append(theirs.training))
        thread.start()
        thread.join()
        raise KeyError(ours.training)

    with pytest.raises(KeyError, match="False"):
        WrappedModel(model)(SOURCE, TARGET)
    assert seen == [True] and ours.training


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_inputs_come_in_the_weights_precision_unless_a_function_converts_them(dtype):
    layer = nn.Bilinear(8, 8, 2).to(dtype)
    expected = layer(SOURCE.to(dtype), TARGET.to(dtype))
    for model in (layer, lambda a, b: layer(a, b)):
        assert torch.equal(WrappedModel(model)(SOURCE, TARGET)[""], expected)

    def converting(source, target):
        return layer((source - 100).to(dtype), (target - 100).to(dtype))

    far = SOURCE + 100, TARGET + 100
    assert torch.equal(WrappedModel(converting)(*far)[""], converting(*far))
    with pytest.raises(KeyError):  # And not the error of the first try, in float32.
        WrappedModel(lambda a, b: {}[layer(a, b).shape])(SOURCE, TARGET)


def test_a_model_that_works_in_place_keeps_its_decoder_s_gain():
    class InPlace(nn.Module):
        def forward(self, source, target):
            return target.div_(2).sub_(source.div_(2))

        def predict(self, source, code):
            return source.add_(code.mul_(2))

    found = PairEncoder(InPlace(), TABLE).responses(PAIRS.reshape(2, -1, 2))
    assert found["own"].max() < 1e-12 and found["cycle"].max() < 1e-12
    assert np.allclose(found["repeat"], (TARGET - SOURCE).square().mean(dim=1))


@pytest.fixture(scope="module")
def monitor():
    return lamaudit.Monitor(unmixed_world(), max_triples=20, questions="transfer")


def through_a_dict(network):
    parts = {"encoder": network}
    return lambda a, b: parts["encoder"](a, b)


@pytest.mark.parametrize("wrap", [through_a_dict, nn.DataParallel])
def test_training_goes_on_bit_for_bit(monitor, wrap):
    watched, plain = train(wrap, monitor, steps=2), train(wrap, lambda model: None, steps=2)
    torch.testing.assert_close(watched, plain, rtol=0, atol=0)


@pytest.mark.cuda
def test_training_on_a_gpu_goes_on_bit_for_bit(monitor):
    watched, plain = (
        train(through_a_dict, watch, steps=2, device="cuda") for watch in (monitor, lambda _: None)
    )
    assert all(torch.equal(watched[name], plain[name]) for name in plain)


@pytest.mark.cuda
def test_inputs_follow_the_weights_to_a_gpu(monitor):
    half = nn.Linear(8, 4).to("cuda", torch.bfloat16)
    matrix = half.weight.detach().float().T
    expected = monitor(lambda a, b: (b - a) @ matrix.cpu())["transfer_share"]
    for model in (
        lambda a, b: half(b - a),
        lambda a, b: half(torch.from_numpy(b.numpy() - a.numpy()).to("cuda", torch.bfloat16)),
        lambda a, b: (b - a) @ matrix,
    ):
        assert monitor(model)["transfer_share"] == pytest.approx(expected, abs=0.05)


def test_neither_a_wrapper_nor_the_caller_s_modes_change_the_numbers(monitor):
    network = Restless()
    numbers = monitor(network)
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        assert monitor(nn.DataParallel(network)) == numbers and numbers["state_width"] == 3


@pytest.mark.system  # Importing the compiler takes seconds.
@pytest.mark.parametrize("form", ["module", "function", "in place"])
def test_a_compiled_model_is_not_compiled_again(monitor, form):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    layers = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4), nn.Dropout())
    model = Hiding(SimpleNamespace(encode=lambda a, b: layers(b - a)))
    expected = monitor(model)
    if form == "in place":
        model.compile(backend=backend)
    else:
        model = torch.compile(model if form == "module" else model.forward, backend=backend)
    assert monitor(model) == expected and not graphs
    model(SOURCE, TARGET)
    compiled = len(graphs)
    monitor(model)
    model(SOURCE, TARGET)
    assert len(graphs) == compiled > 0


@pytest.mark.system
def test_one_of_two_ranks_may_call_the_monitor(tmp_path):
    tests = Path(__file__).parents[1]
    paths = os.pathsep.join([str(tests), *sys.path])
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "support.training_loops", str(rank), str(tmp_path)],
            env={**os.environ, **loopback, "PYTHONPATH": paths},
        )
        for rank in (0, 1)
    ]
    try:
        assert [rank.wait(180) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def quantised(code):
    return (4 * code).round() / 4


def rounding_by_batch_size(source, target):
    """As in bfloat16 on a GPU, where the size of the batch chooses the kernels."""
    noise = torch.sin(1e3 * source * len(source))
    return ((target - source) * (1 + 0.02 * noise)).bfloat16()


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (lambda a, b: b - a + 1e-7 * torch.randn_like(a), None),
        (lambda a, b: quantised(b - a + 1e-6 * torch.randn_like(a)), None),
        (rounding_by_batch_size, None),
        (lambda a, b: quantised(rounding_by_batch_size(a, b)), None),
        (lambda a, b: (4 * rounding_by_batch_size(a, b)).round().long(), None),
        (lambda a, b: 0 * a, None),
        (lambda a, b: b - a + 0.02 * torch.randn_like(a), "deterministic"),
        (lambda a, b: 100 + b - a + 0.1 * torch.randn_like(a), "deterministic"),
        (lambda a, b: (b - a + 0.2 * torch.randn_like(a)).bfloat16(), "deterministic"),
        (lambda a, b: torch.multinomial((b - a).softmax(1), 1), "deterministic"),
        (lambda a, b: {"mean": b - a, "sample": torch.normal(b - a, 1)}, "deterministic"),
        (lambda a, b: nn.functional.dropout(b - a, 0.05), "deterministic"),
        (lambda a, b: nn.BatchNorm1d(8, track_running_stats=False)(b - a), "batch-independent"),
        (lambda a, b: (b - a) / (b - a).abs().max(), "batch-independent"),
        (lambda a, b: (b - a) / len(a), "batch-independent"),
        (lambda a, b: b - a + torch.arange(len(a)).sin()[:, None] / 4, "batch-independent"),
    ],
)
def test_the_quick_checks_tell_rounding_from_faults(model, fault):
    found = PairEncoder(model, TABLE).fault(PAIRS)
    assert (found and found.check) == fault
