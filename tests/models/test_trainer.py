import re
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
import torch
from plain_loop import PlainModel, train_plain
from torch.utils._python_dispatch import TorchDispatchMode

from lamaudit.core.hashing import random_stream
from lamaudit.data.worlds import simulate
from lamaudit.models import losses
from lamaudit.models.examples import TrainingRun, anchor_targets, batch_order, training_examples
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.models.reference.codebook import follow_codes
from lamaudit.models.reference.cuda_graph import CaptureError
from lamaudit.models.reference.network import ReferenceModel, StackedNetwork, initial_weights
from lamaudit.models.reference.products import affine
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.stack import Stack
from lamaudit.models.reference.trainer import fit, train
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import Pairings

FAMILIES = ("additive", "source-conditioned", "quantised")
SMALL = {"batch": 32, "hidden_width": 12, "state_width": 6, "code_width": 8, "code_tokens": 2}


@pytest.fixture(scope="module")
def pairings():
    return Pairings(simulate(recordings=12, frames=16).dataset)


def inputs_of(pairings, state, dtype=np.float64):
    return fit_scaling(pairings.dataset, state, 6).apply(pairings.dataset.features).astype(dtype)


def loss_by_definition(spec, run, weights, inputs, anchors, batch):
    """One cell's loss from the exported terms, pair by pair, with nothing shared."""
    network, examples, settings = StackedNetwork(weights), run.examples, spec.settings
    commitments = []

    def state(states):
        return network.embed(torch.from_numpy(inputs[states[batch]])[None])

    def code(one, other):
        soft = network.relate(state(one), state(other))
        if not network.quantises:
            return soft
        hard = network.quantise(soft).hard.detach()
        commitments.append(losses.squared_error(soft, hard))
        return soft + (hard - soft).detach()

    def sides(triple, names):
        corner = dict(zip("abc", triple.T, strict=True))
        return {name: code(corner[name[0]], corner[name[1]]) for name in names.split()}

    source, target = examples.pair.T
    z = code(source, target)
    held = torch.Tensor.detach if settings.stops_gradient else torch.Tensor.clone
    step = held(state(target) - state(source))
    loss = losses.squared_error(network.decode(z, held(state(source))), step)
    if network.learns_state and settings.stops_gradient:
        loss = loss + (1 - state(source)[0].var(dim=0, correction=0)).clamp_min(0).mean()
    elif network.learns_state:
        loss = loss + losses.variance_hinge(state(source))
        covariance = torch.cov(state(source)[0].T)
        off_diagonal = covariance.square().sum() - covariance.diag().square().sum()
        loss = loss + settings.covariance_weight * off_diagonal / len(covariance)
    if "anchor" in spec.objective:
        true = torch.from_numpy(anchors[examples.transition[batch]])[None]
        loss = loss + settings.anchor_weight * losses.anchor_loss(network.linear("anchor", z), true)
    if "algebra" in spec.objective:
        term = losses.algebra_loss(*sides(examples.triple, "ab bc ac ba").values())
        loss = loss + run.algebra_weight * term
    if spec.objective == "repair":
        hinge, positives = settings.repair_hinge, sides(examples.triple, "ab bc ac ba")
        negatives = sides(examples.negative, "ab bc ac" if hinge == "triple" else "ab bc ac ba")
        term = losses.repair_loss(positives, negatives, run.repair_margin, hinge)
        loss = loss + run.algebra_weight * term
    if spec.objective == "composed-decoding":
        z, (a, _, c) = sides(examples.triple, "ab bc ac ba"), map(state, examples.triple.T)
        a, c = held(a), held(c)
        miss = a + network.decode(z["ab"] + z["bc"], a) - c
        loss = loss + run.algebra_weight * (miss**2).mean()
    if commitments:
        loss = loss + 0.25 * sum(commitments) / len(commitments)
    return loss


@pytest.mark.parametrize("cells", [1, 2])
@pytest.mark.parametrize("state", ["learned", "fixed"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("objective", "rule", "hinge", "negatives", "labels"),
    [
        ("unconstrained", "post", "batch", "redrawn", False),
        ("algebra", "pre", "batch", "redrawn", False),
        ("repair", "post", "batch", "redrawn", False),
        ("repair", "post", "triple", "matched", False),
        ("composed-decoding", "pre", "batch", "redrawn", False),
        ("anchor", "post", "batch", "redrawn", True),
        ("algebra+anchor", "post", "batch", "redrawn", False),
    ],
)
def test_a_stack_has_each_cells_own_loss_and_gradient(
    pairings, cells, state, family, objective, rule, hinge, negatives, labels
):
    guard = (
        {"covariance_weight": 3}
        if (cells == 1) == (rule == "post")
        else {"collapse_guard": "stop-gradient"}
    )
    settings = TrainingSettings(**SMALL, repair_hinge=hinge, anchor_weight=0.7, **guard)
    spec, inputs = StackSpec(family, state, objective, settings), inputs_of(pairings, state)
    anchors = anchor_targets(pairings.dataset).astype(np.float64)
    if labels:
        anchors = anchors.argmax(axis=1)
    # One margin leaves the hinge active, and the other leaves it partly or wholly slack.
    runs = [
        TrainingRun(seed, training_examples(pairings, pairing, 0, rule, negatives), weight, margin)
        for seed, pairing, weight, margin in [(0, "real", 0.3, 9.0), (1, "destroyed", 0.1, 1.0)]
    ][:cells]
    stack, batch = Stack(spec, runs, inputs, anchors), np.arange(32) * 2
    stacked = {name: values.requires_grad_() for name, values in stack.network.weights.items()}
    loss = stack.losses(torch.from_numpy(batch + stack.first_example[:, None])).loss
    loss.sum().backward()
    for cell, run in enumerate(runs):
        weights = {name: one[[cell]].detach().requires_grad_() for name, one in stacked.items()}
        expected = loss_by_definition(spec, run, weights, inputs, anchors, batch)
        expected.backward()
        assert loss[cell].item() == pytest.approx(expected.item(), abs=1e-10)
        weights.pop("codebook", None)
        for name, values in weights.items():
            assert values.grad.abs().max() > 0 or name == "embed.1.bias"
            np.testing.assert_allclose(stacked[name].grad[cell], values.grad[0], atol=1e-10)


@pytest.mark.parametrize("state", ["learned", "fixed"])
@pytest.mark.parametrize("objective", ["unconstrained", "algebra"])
def test_a_stack_trains_as_the_plain_loop_does(pairings, state, objective):
    settings = TrainingSettings(steps=15, batch=32, hidden_width=12, state_width=8, code_width=8)
    inputs = inputs_of(pairings, state)
    runs = [TrainingRun(seed, training_examples(pairings, "destroyed", seed)) for seed in (0, 1)]
    trained = train(StackSpec("additive", state, objective, settings), runs, inputs)
    for run, ours in zip(runs, trained, strict=True):
        plain = PlainModel(inputs.shape[1], state == "learned", 12, 8).double()
        start = initial_weights("additive", state, inputs.shape[1], 0, run.seed, settings)

        def as_plain(weights):
            return {
                name.replace(".1.", ".2."): torch.tensor(values.T).squeeze(-1)
                for name, values in weights.items()
            }

        plain.load_state_dict(as_plain(start))
        order = np.stack(list(batch_order(len(run.examples.pair), 15, 32, run.seed)))
        arrays = map(torch.from_numpy, (inputs, run.examples.triple, order))
        train_plain(plain, *arrays, constrained=objective == "algebra")
        for name, values in as_plain(ours).items():
            np.testing.assert_allclose(values, plain.state_dict()[name], atol=1e-7)


def test_a_wide_layer_has_the_values_and_gradients_of_the_plain_product():
    generator = torch.Generator().manual_seed(0)
    shapes = ((2, 37, 300), (2, 300, 9), (2, 1, 9))
    values, weight, bias = given = [
        torch.randn(one, generator=generator).requires_grad_() for one in shapes
    ]
    ours, plain = affine(values, weight, bias), values @ weight + bias
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(one.square().mean(), given) for one in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_diverging_cell_leaves_its_stack_unharmed(pairings):
    spec = StackSpec("quantised", "learned", "algebra", TrainingSettings(**SMALL, steps=10))
    examples, inputs = training_examples(pairings, "real", 0), inputs_of(pairings, "learned")
    healthy = train(spec, [TrainingRun(0, examples), TrainingRun(1, examples)], inputs)
    mixed = train(spec, [TrainingRun(0, examples), TrainingRun(1, examples, float("inf"))], inputs)
    assert isinstance(mixed[1], FloatingPointError)
    for name, values in healthy[0].items():
        np.testing.assert_array_equal(mixed[0][name], values)


def every_arm(pairings, anchored=False):
    """One run for each objective that can share a stack, on real and destroyed pairings in turn."""
    chosen = [one for one in OBJECTIVES.values() if one.anchored == anchored]
    return [
        TrainingRun(
            seed,
            training_examples(
                pairings, pairing, seed, "pre", "redrawn" if one.reads_negatives else None
            ),
            objective=one.name,
        )
        for seed, (one, pairing) in enumerate(zip(chosen, cycle(("destroyed", "real"))))
    ]


def assert_same_weights(found, expected, atol=0.0):
    for one, other in zip(found, expected, strict=True):
        assert one.keys() == other.keys()
        for name in one:
            np.testing.assert_allclose(one[name], other[name], rtol=0, atol=atol)


@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_arms_trained_together_learn_what_each_learns_alone(pairings, family, anchored):
    settings = TrainingSettings(**SMALL, steps=8)
    data = inputs_of(pairings, "learned"), anchor_targets(pairings.dataset).astype(np.float64)
    runs = every_arm(pairings, anchored)
    alone = [
        train(StackSpec(family, "learned", run.objective, settings), [unnamed], *data)[0]
        for run in runs
        for unnamed in [replace(run, objective=None)]
    ]
    together = train(StackSpec(family, "learned", runs[0].objective, settings), runs, *data)
    assert_same_weights(together, alone, atol=1e-7)


class Operations(TorchDispatchMode):
    """Records the operations that run, and the devices of their arguments."""

    def __init__(self):
        super().__init__()
        self.names, self.devices = set(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.__name__)
        self.devices |= {arg.device.type for arg in args if torch.is_tensor(arg) and arg.ndim}
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_step_stays_on_the_device_and_has_no_scattered_sum(pairings, family, anchored):
    """A meta tensor has no values, so reading one, or a shape that depends on one, raises.

    A copy from the host cannot be captured, and a scattered sum is not deterministic on CUDA.
    """
    spec = StackSpec(family, "learned", "algebra", TrainingSettings(**SMALL, steps=1))
    data = inputs_of(pairings, "learned", np.float32), anchor_targets(pairings.dataset)
    for runs in (every_arm(pairings, anchored), every_arm(pairings, anchored)[-1:]):
        stack = Stack(spec, runs, *data, device="meta")
        fit(stack)
        batch = torch.zeros(len(runs), 32, dtype=torch.int64, device="meta")
        with Operations() as seen:
            loss, quantised = stack.losses(batch)
            loss.sum().backward()
            if quantised:
                follow_codes(stack.network.weights["codebook"], quantised, stack.loss.code_shares)
        assert "gelu_backward.default" in seen.names
        assert seen.devices == {"meta"}
        assert not [name for name in seen.names if re.search("index_add|index_put|scatter", name)]


def test_training_starts_again_with_a_notice_when_capture_fails(pairings, monkeypatch, capsys):
    spec = StackSpec("additive", "fixed", "algebra", TrainingSettings(**SMALL, steps=3))
    arguments = spec, every_arm(pairings), inputs_of(pairings, "fixed")
    expected = train(*arguments)

    def fails_after_some_steps(stack, cuda_graphs):
        fit(stack)
        if cuda_graphs:
            raise CaptureError("operation not permitted")

    monkeypatch.setattr("lamaudit.models.reference.trainer.fit", fails_after_some_steps)
    assert_same_weights(train(*arguments, cuda_graphs=True), expected)
    assert "operation not permitted" in capsys.readouterr().err


@pytest.mark.cuda
@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("state", ["learned", "fixed"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_captured_step_trains_as_the_cpu_does(
    pairings, family, state, anchored, capsys, on_the_stand_in
):
    settings = TrainingSettings(**SMALL, steps=8 if on_the_stand_in else 60)
    spec = StackSpec(family, state, "algebra", settings)
    anchors = anchor_targets(pairings.dataset).astype(np.float64)
    arguments = spec, every_arm(pairings, anchored), inputs_of(pairings, state), anchors
    expected = train(*arguments)
    for cuda_graphs in (False, True):
        assert_same_weights(train(*arguments, "cuda:0", cuda_graphs), expected, atol=1e-5)
    assert "could not be captured" not in capsys.readouterr().err


@pytest.mark.cuda
@pytest.mark.parametrize("cuda_graphs", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_one_gpu_gives_the_same_weights_twice(pairings, family, cuda_graphs, on_the_stand_in):
    settings = (
        TrainingSettings(**SMALL, steps=6) if on_the_stand_in else TrainingSettings(steps=200)
    )
    spec = StackSpec(family, "learned", "algebra", settings)
    arguments = spec, every_arm(pairings), inputs_of(pairings, "learned", np.float32), None
    assert_same_weights(*(train(*arguments, "cuda:0", cuda_graphs) for _ in range(2)))


@pytest.mark.cuda
def test_a_step_that_reads_from_the_gpu_is_trained_without_a_graph(pairings, monkeypatch, capsys):
    spec = StackSpec("additive", "learned", "algebra", TrainingSettings(**SMALL, steps=10))
    arguments = spec, every_arm(pairings), inputs_of(pairings, "learned"), None, "cuda:0"
    expected, plain = train(*arguments, False), Stack.losses
    monkeypatch.setattr(Stack, "losses", lambda stack, batch: plain(stack, batch.cpu().cuda()))
    assert_same_weights(train(*arguments, True), expected, atol=1e-7)
    assert "could not be captured" in capsys.readouterr().err


@pytest.mark.parametrize(("examples", "batch"), [(10, 4), (10, 10), (3, 8)])
def test_batches_are_whole_shuffled_epochs_in_turn(examples, batch):
    rng = random_stream("batches", 5)
    epochs = np.concatenate([rng.permutation(examples) for _ in range(30)])
    found = list(batch_order(examples, 9, batch, 5))
    np.testing.assert_array_equal(found, epochs[: 9 * batch].reshape(9, batch))


def test_the_quantiser_keeps_its_codebook_in_use(pairings):
    settings = TrainingSettings(**{**SMALL, "batch": 64}, steps=300, codebook_size=8)
    examples = training_examples(pairings, "real", 0)
    inputs = inputs_of(pairings, "fixed", np.float32)
    [weights] = train(
        StackSpec("quantised", "fixed", "algebra", settings), [TrainingRun(0, examples)], inputs
    )
    output = ReferenceModel(weights)(*(torch.from_numpy(inputs[end]) for end in examples.pair.T))
    assert min(len(token.unique()) for token in output["ids"].T) >= 6
