"""The steps of fine-tuning and pretraining, as a GPU needs them."""

import re
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from support.reaching import demonstrations
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lamaudit.jobs.devices import confined_to
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.models.reference.cuda_graph import CaptureError
from lamaudit.policy import training
from lamaudit.policy.arms import ALGEBRA, PolicyArm
from lamaudit.policy.cloning import clone_behaviour, cloning_trainer
from lamaudit.policy.demonstrations import frame_pairings
from lamaudit.policy.networks.convolutional import ConvolutionalPolicy
from lamaudit.policy.networks.transformer import TransformerPolicy
from lamaudit.policy.pretraining import pretrain, pretraining_trainer
from lamaudit.policy.settings import PolicySettings

POLICIES = ("convolutional", "convolutional of codes", "transformer")
UNREPEATABLE = "index_add|scatter_add|(adaptive|upsample|grid_sampler|attention|_pad).*backward"


@pytest.fixture(scope="module")
def data():
    return demonstrations(3)


def new_policy(kind, data, device="cpu"):
    with training.drawing_from("test"):
        if kind.startswith("convolutional"):
            return ConvolutionalPolicy(data, 2, of_codes=kind.endswith("codes")).to(device)
        return TransformerPolicy(torch.randn(768), 1, data.image_size, (2,), 2).to(device)


def pretraining_inputs(data, arm, device, **settings):
    chosen = PolicySettings(batch=8, **settings)
    return (
        frame_pairings("toy", data, ["train"] * 3, chosen.pretraining),
        data.images,
        arm,
        0,
        chosen,
        device,
    )


@contextmanager
def off_the_host():
    """Fails on a tensor made from host values, or an operation on one. Reading meta ones raises.

    It also fails on an operation whose sums CUDA does not repeat exactly.
    """

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            assert function.__name__ not in ("tensor", "as_tensor", "new_tensor"), function
            if function.__name__ == "__getitem__":
                index = args[1] if isinstance(args[1], tuple) else args[1:]
                assert not any(isinstance(part, list | np.ndarray) for part in index)
            return function(*args, **(kwargs or {}))

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            assert not re.search(UNREPEATABLE, operation.__name__), operation
            result = operation(*args, **(kwargs or {}))
            tensors = filter(torch.is_tensor, tree_leaves((args, kwargs, result)))
            assert all(one.is_meta or not one.ndim for one in tensors), operation
            return result

    with Functions(), Operations():
        yield


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.arange(3).to(x),
        lambda x: x * x.new_tensor((1, 2, 3)),
        lambda x: x[[0, 2]],
        lambda x: x.sum().item(),
        lambda x: x.index_add(0, x.long(), x),
    ],
)
def test_the_check_notices_the_host(fault):
    values = torch.zeros(3, device="meta")
    with pytest.raises((AssertionError, RuntimeError)), off_the_host():
        fault(values)


def assert_step_stays_off_the_host(trainer):
    batch = torch.zeros(8, dtype=torch.int64, device="meta")
    # AdamW can keep its count of steps on a GPU, but not on the meta device.
    trainer._optimiser.step = lambda: None
    with off_the_host():
        assert trainer.step(batch).is_meta
    (group,) = trainer._optimiser.param_groups
    assert all(parameter.grad is not None for parameter in group["params"])


@pytest.mark.parametrize("kind", POLICIES)
def test_a_fine_tuning_step_stays_off_the_host(data, kind):
    """Like Apple's GPUs, the meta device also has no kernels for lists of tensors."""
    policy = new_policy(kind, data, "meta")
    assert_step_stays_off_the_host(cloning_trainer(policy, data, PolicySettings()))


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_pretraining_step_stays_off_the_host(data, objective):
    inputs = pretraining_inputs(data, PolicyArm.named(objective), "meta")
    assert_step_stays_off_the_host(pretraining_trainer(*inputs)[0])


@pytest.mark.parametrize("kind", POLICIES)
def test_bfloat16_changes_the_loss_by_rounding_alone(data, kind):
    losses = []
    for precision in ("float32", "bfloat16"):
        settings = PolicySettings(precision=precision, epochs=1, epoch_steps=1, policy_batch=2)
        cloned = clone_behaviour(new_policy(kind, data), data, settings, 0)
        inputs = pretraining_inputs(
            data, ALGEBRA, "cpu", precision=precision, policy=kind.split()[0]
        )
        losses.append(
            [*cloned.losses, pretraining_trainer(*inputs)[0].step(torch.arange(8)).item()]
        )
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
    assert np.not_equal(*losses).all()


def test_a_graph_gets_the_full_batches_and_its_failure_loses_no_step(data, capsys):
    policies = [new_policy("convolutional", data) for _ in range(2)]
    plain, graphed = (cloning_trainer(policy, data, PolicySettings()) for policy in policies)
    sizes = []

    def fails_at_the_third(batch):
        sizes.append(len(batch))
        if len(sizes) == 3:
            raise CaptureError("operation not permitted")
        return graphed._step(batch)

    graphed._graphed = fails_at_the_third
    for batch in torch.arange(19).split([4, 4, 3, 4, 4]):
        assert graphed.step(batch) == plain.step(batch)
    assert sizes == [4, 4, 4]
    assert capsys.readouterr().err.count("operation not permitted") == 1


def test_a_graph_s_step_does_not_keep_its_trainer_alive(data):
    trainer = cloning_trainer(new_policy("convolutional", data), data, PolicySettings())
    step, alive = trainer._step, weakref.ref(trainer)
    del trainer
    assert alive() is None
    assert step(torch.arange(4)).isfinite()


@pytest.fixture
def batches(on_the_stand_in):
    """On the stand-in, two epochs are just enough to reach a replay."""
    return {"policy_batch": 2, "epoch_steps": 2} if on_the_stand_in else {"policy_batch": 7}


@pytest.mark.cuda
@pytest.mark.parametrize("kind", POLICIES)
def test_one_gpu_trains_the_same_policy_and_encoder_twice(data, kind, batches):
    def weights():
        policy = new_policy(kind, data, "cuda:0")
        inputs = pretraining_inputs(data, ALGEBRA, "cuda:0", steps=5, policy=kind.split()[0])
        with confined_to("cuda:0"):
            clone_behaviour(policy, data, PolicySettings(epochs=2, **batches), 0)
            return policy.state_dict(), pretrain(*inputs)

    torch.testing.assert_close(weights(), weights(), rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", POLICIES)
def test_a_captured_fine_tuning_learns_as_a_plain_one_does(
    data, kind, precision, batches, on_the_stand_in, capsys
):
    if on_the_stand_in and precision == "bfloat16":
        pytest.skip("the stand-in has no autocast")
    histories = []
    for cuda_graphs in (False, True):
        sizes = {"epochs": 4, "policy_rate": 1e-4, **batches}
        settings = PolicySettings(precision=precision, cuda_graphs=cuda_graphs, **sizes)
        histories.append(clone_behaviour(new_policy(kind, data, "cuda:0"), data, settings, 0))
    plain, captured = (history.losses for history in histories)
    assert captured == pytest.approx(plain, rel=0.05, abs=0.05)
    assert captured[-1] < captured[0]
    assert "could not be captured" not in capsys.readouterr().err


@pytest.mark.cuda
def test_a_captured_step_follows_the_learning_rate(data):
    policy = new_policy("convolutional", data, "cuda:0")
    trainer, batch = cloning_trainer(policy, data, PolicySettings()), torch.arange(8).cuda()
    for rate in [1e-3] * 6 + [0]:
        before = policy.head[0].weight.clone()
        trainer.set_rate(rate)
        trainer.step(batch)
        assert torch.equal(policy.head[0].weight, before) == (rate == 0)


@pytest.mark.cuda
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_captured_pretraining_learns_what_a_plain_one_does(data, objective, capsys):
    arm = PolicyArm.named(objective)
    plain, captured = (
        pretrain(*pretraining_inputs(data, arm, "cuda:0", steps=10, cuda_graphs=cuda_graphs))
        for cuda_graphs in (False, True)
    )
    assert np.abs(captured["decode.weight"] - plain["decode.weight"]).mean() < 1e-4
    assert "could not be captured" not in capsys.readouterr().err


@pytest.mark.cuda
def test_a_policy_that_reads_from_the_gpu_is_trained_without_a_graph(data, batches, capsys):
    policy = new_policy("transformer", data, "cuda:0")
    loss = policy.loss
    policy.loss = lambda images, proprio, actions: loss(images, proprio, actions.cpu().cuda())
    history = clone_behaviour(policy, data, PolicySettings(epochs=3, **batches), 0)
    assert history.losses[-1] < history.losses[0]
    assert "could not be captured" in capsys.readouterr().err
