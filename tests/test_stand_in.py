"""Each whole command on the stand-in for CUDA, and the faults that the stand-in must catch."""

import numpy as np
import pytest
import small_commands
import torch
from support.stand_in.install import stand_in

from lamaudit.core.storage.results_io import read_results
from lamaudit.models.reference import trainer
from lamaudit.models.reference.cuda_graph import WARM_UP_STEPS, CaptureError, GraphedStep
from lamaudit.policy import training

pytestmark = pytest.mark.stand_in


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize("name", small_commands.COMMANDS)
def test_a_command_runs_on_the_second_gpu(name, capsys):
    with stand_in(gpus=2) as machine:
        status = small_commands.run(name, "cuda:1", "--workers", "1")
    messages = capsys.readouterr().err
    assert status == 0, messages
    assert "could not be captured" not in messages
    # A plan's cells are trained elsewhere.
    assert list(machine.contexts) == ([] if name == "plan" else [1])
    assert bool(machine.replays) == (name in ("run", "policy", "policy-codes"))


@pytest.mark.parametrize("name", ["run-lapa", "run-rotvla", "score-frames", "policy"])
def test_a_command_runs_on_apple_s_gpu(name, capsys):
    with stand_in(gpus=0) as machine:
        assert small_commands.run(name, "auto") == 0, capsys.readouterr().err
    assert machine.operations


def test_a_model_that_forgets_its_device_fails_its_command(tmp_path, monkeypatch, capsys):
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, source, target):\n"
        "        return (target - source) * torch.ones(source.shape[1])\n"
    )
    line = "score features.npz --model model.py:Model --out out"
    monkeypatch.setitem(small_commands.COMMANDS, "planted", [line])
    with stand_in():
        assert small_commands.run("planted", "cuda") == 2
    assert "on the same device" in capsys.readouterr().err


def test_a_model_that_breaks_the_cuda_context_fails_alone(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(
        "def good(source, target):\n"
        "    return target - source\n"
        "def bad(source, target):\n"
        "    return source[(source[:, 0] * 0 + 10**6).long()]\n"
        "def breaks(device):\n"
        "    return bad\n"
        "def works(device):\n"
        "    return good\n"
    )
    line = "score features.npz --model model.py:breaks model.py:works --max-triples 40 --out out"
    monkeypatch.setitem(small_commands.COMMANDS, "planted", [line])
    with stand_in():
        assert small_commands.run("planted", "cuda") == 1
    (reason,) = read_results(tmp_path / "out").failures.values()
    assert "breaks" in reason and "device-side assert" in reason


def test_a_fault_planted_in_the_trainer_fails_the_audit(monkeypatch, capsys):
    batches = trainer._batches
    monkeypatch.setattr(trainer, "_batches", lambda stack: map(np.asarray, batches(stack)))
    with stand_in():
        assert small_commands.run("run", "cuda", "--workers", "1") == 1
    assert "can't convert cuda:0" in capsys.readouterr().err


def test_pretraining_needs_its_gradients_strides_mended(monkeypatch, capsys):
    monkeypatch.setattr(training, "take_step", lambda optimiser: optimiser.step())
    with stand_in():
        assert small_commands.run("policy", "cuda", "--workers", "1") == 1
    assert "same layout" in capsys.readouterr().err


def fused_step_with_other_strides(values):
    weight = torch.zeros(1, 3, device=values.device, requires_grad=True)
    weight.grad = values.as_strided((1, 3), (1, 1))
    torch.optim.AdamW([weight], fused=True).step()


@pytest.mark.parametrize(
    ("device", "fault", "message"),
    [
        ("cuda", lambda x: x + torch.ones(3), "same device"),
        ("cuda", lambda x: x + x.to("cuda:1"), "same device"),
        ("cuda", lambda x: torch.nn.Linear(3, 1)(x), "same device"),
        ("cuda", lambda x: torch.ones(3)[x.long()], "same device"),
        ("cuda", lambda x: x.to("cuda:2"), "invalid device"),
        ("cuda", lambda x: np.mean(np.asarray(x[1:] * 2)), "to numpy"),
        ("cuda", lambda x: x.normal_(generator=torch.Generator()), "generator"),
        ("cuda", fused_step_with_other_strides, "same layout"),
        ("mps", lambda x: x.double(), "float64"),
        ("mps", lambda x: torch._foreach_norm([x]), "foreach"),
    ],
)
def test_a_device_fault_is_caught(device, fault, message):
    with stand_in(gpus=2), pytest.raises((RuntimeError, TypeError), match=message):
        fault(torch.ones(3, device=device))


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.arange(3).to(x),
        lambda x: x * x.new_tensor((1, 2, 3)),
        lambda x: x[[0, 2]],
        lambda x: x[x > 0],
        lambda x: x.sum().item(),
    ],
)
def test_a_capture_refuses_the_host(fault):
    with stand_in():
        step, values = GraphedStep(fault, "cuda:0"), torch.ones(3, device="cuda")
        for _ in range(WARM_UP_STEPS):
            step(values)
        with pytest.raises(CaptureError, match="not permitted"):
            step(values)


def test_a_replay_reads_tensors_anew_and_keeps_the_numbers_that_it_captured():
    with stand_in():
        total, added, factor = torch.zeros((), device="cuda"), torch.ones((), device="cuda"), 2
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            total += added * factor
        assert total.item() == 0
        added, factor = added.fill_(5), 100
        graph.replay()
        assert total.item() == 10
