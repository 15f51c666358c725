"""The one training loop: a list of cells of one shape, trained as one stacked model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.terminal.progress import say
from lamaudit.jobs.devices import set_backend_flag
from lamaudit.models.examples import TrainingRun, batch_order
from lamaudit.models.reference.codebook import follow_codes, revive_unused_entries
from lamaudit.models.reference.cuda_graph import CaptureError, GraphedStep
from lamaudit.models.reference.network import Quantised
from lamaudit.models.reference.stack import Stack
from lamaudit.models.settings import StackSpec

_EXAMPLES_A_COPY = 1 << 16
_REVIVE_EVERY = 50
_REVIVE_UNTIL = 0.8


def _batches(stack: Stack) -> Iterator[Tensor]:
    """Each step's (K, batch) example numbers. They go to the device many steps at a time."""
    settings = stack.spec.settings
    orders = [
        batch_order(len(run.examples.pair), settings.steps, settings.batch, run.seed)
        for run in stack.runs
    ]
    steps, together = zip(*orders, strict=True), max(1, _EXAMPLES_A_COPY // settings.batch)
    while block := list(islice(steps, together)):
        yield from torch.from_numpy(np.array(block) + stack.first_example[:, None]).to(stack.device)


def take_step(optimiser: torch.optim.Optimizer) -> None:
    """``optimiser.step()``, in a way that CUDA's fused AdamW accepts before PyTorch 2.5.

    That wants a gradient to have its weight's strides even on axes of length 1, where they mean
    nothing and autograd leaves them as they come.
    """
    for group in optimiser.param_groups:
        for weight in group["params"] if group["fused"] else ():
            gradient = weight.grad
            if gradient is not None and gradient.stride() != weight.stride():
                weight.grad = torch.empty_like(weight).copy_(gradient)
    optimiser.step()


def fit(stack: Stack, cuda_graphs: bool = False) -> None:
    """Take every optimiser step. Nothing in here reads a value back from the device."""
    settings, device, shares = stack.spec.settings, stack.device, stack.loss.code_shares
    weights, on_cuda = dict(stack.network.weights), device.startswith("cuda")
    codebook = weights.pop("codebook", torch.empty(0))
    optimiser = torch.optim.AdamW(
        [values.requires_grad_() for values in weights.values()],
        lr=settings.learning_rate,
        weight_decay=settings.weight_decay,
        fused=on_cuda or (device == "cpu" and torch.__version__ >= "2.4") or None,
        capturable=on_cuda and cuda_graphs,
    )

    def step(batch: Tensor) -> Quantised | None:
        optimiser.zero_grad()
        loss, quantised = stack.losses(batch)
        loss.sum().backward()
        take_step(optimiser)
        if quantised is not None:
            codebook.mul_(1 - settings.learning_rate * settings.weight_decay)
            follow_codes(codebook, quantised, shares)
        return quantised

    run_step = GraphedStep(step, device) if on_cuda and cuda_graphs else step
    for number, batch in enumerate(_batches(stack)):
        quantised = run_step(batch)
        due = number % _REVIVE_EVERY == 0 and number < _REVIVE_UNTIL * settings.steps
        if quantised is not None and due:
            revive_unused_entries(codebook, quantised, shares)


def train(
    spec: StackSpec,
    runs: Sequence[TrainingRun],
    inputs: Floats,
    anchors: Array | None = None,
    device: str = "cpu",
    cuda_graphs: bool = True,
) -> list[dict[str, Floats] | FloatingPointError]:
    """Train K cells from scratch, together.

    Args:
        spec: What the cells share. With the objective ``untrained``, no step is taken.
        runs: What each cell has of its own.
        inputs: (S, D) the scaled features that the examples' state numbers refer to.
        anchors: ``anchor_targets`` of the data set, for the anchored objectives.
        device: A torch device, such as ``cpu`` or ``cuda:0``.
        cuda_graphs: On a CUDA device, replay the step from a graph. If it cannot be captured,
            a notice is printed and training starts again without one.

    Returns:
        For each cell its weights, as ``ReferenceModel`` takes them, or an error if it diverged.
    """
    stack = Stack(spec, runs, inputs, anchors, device)
    try:
        with ExitStack() as flags:
            # oneDNN's GELU is slower than PyTorch's own, and is compiled anew for each batch shape.
            set_backend_flag(flags, torch.backends.mkldnn, "enabled", False)
            if spec.trains:
                fit(stack, cuda_graphs)
    except CaptureError as error:
        say(f"The step could not be captured in a CUDA graph ({error}). Training without one.")
        return train(spec, runs, inputs, anchors, device, cuda_graphs=False)
    stacked = {name: value.detach().cpu().numpy() for name, value in stack.network.weights.items()}
    outcomes: list[dict[str, Floats] | FloatingPointError] = []
    for cell in range(len(runs)):
        weights = {name: values[cell].copy() for name, values in stacked.items()}
        if all(np.isfinite(values).all() for values in weights.values()):
            outcomes.append(weights)
        else:
            outcomes.append(FloatingPointError("training diverged; lower --learning-rate"))
    return outcomes
