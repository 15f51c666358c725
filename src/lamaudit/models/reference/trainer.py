"""The one training loop: a list of cells of one shape, trained as one stacked model."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lamaudit.core.arrays import Array, Floats
from lamaudit.models.examples import TrainingRun, batch_order
from lamaudit.models.reference.stack import Stack
from lamaudit.models.settings import StackSpec

_FOLLOW_RATE = 0.1
_REVIVE_EVERY = 50
_REVIVE_UNTIL = 0.8
_GRAPH_WARM_UP = 3


def _optimiser(stack: Stack, device: str, graphs: bool) -> torch.optim.Optimizer:
    settings = stack.spec.settings
    fused = device.startswith("cuda") or (device == "cpu" and torch.__version__ >= "2.4")
    return torch.optim.AdamW(
        [stack.flat],
        lr=settings.learning_rate,
        weight_decay=settings.weight_decay,
        fused=fused or None,
        capturable=graphs,
    )


def _graphed(step: Callable[[Tensor], None], device: str) -> Callable[[Tensor], None]:
    """The same steps, replayed from a CUDA graph after a few ordinary ones."""
    graph, side, taken = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), 0
    held = torch.empty(0)

    def replay(batch: Tensor) -> None:
        nonlocal held, taken
        taken += 1
        with torch.cuda.device(device):
            if taken <= _GRAPH_WARM_UP:
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    step(batch)
                torch.cuda.current_stream().wait_stream(side)
                return
            if taken == _GRAPH_WARM_UP + 1:
                held = batch.clone()
                with torch.cuda.graph(graph, stream=side):
                    step(held)
            held.copy_(batch)
            graph.replay()

    return replay


def _follow_codes(stack: Stack) -> None:
    """Online k-means: move each codebook entry toward the mean of the codes that chose it.

    The algebraic loss ignores scale and lets the codes grow. A codebook that learns by gradient
    falls behind them, and the constrained model then stops reconstructing.
    """
    codebook, tokens = stack.network.weights["codebook"], stack.network.tokens(stack.last_code)
    ids, weight = stack.last_ids.unsqueeze(-1), stack.pair_weight
    counts = torch.zeros_like(codebook[..., :1]).scatter_add_(2, ids, weight.expand_as(ids))
    sums = torch.zeros_like(codebook).scatter_add_(2, ids.expand_as(tokens), weight * tokens)
    codebook.lerp_(torch.where(counts > 0, sums / counts, codebook), _FOLLOW_RATE)


def _revive_unused_entries(stack: Stack) -> None:
    """Move each codebook entry that the last batch left unused onto a code of that batch."""
    codebook = stack.network.weights["codebook"]
    used = torch.zeros_like(codebook[..., 0]).scatter_(2, stack.last_ids, 1.0)
    tokens = stack.network.tokens(stack.last_code)
    donors = torch.arange(codebook.shape[2], device=codebook.device) % tokens.shape[2]
    codebook.copy_(torch.where(used.unsqueeze(-1) > 0, codebook, tokens[:, :, donors]))


def fit(stack: Stack, runs: Sequence[TrainingRun], device: str, cuda_graphs: bool = False) -> None:
    """Take every optimiser step. Nothing in here reads a value back from the device."""
    settings = stack.spec.settings
    orders = [
        batch_order(len(run.examples.pair), settings.steps, settings.batch, run.seed) + first
        for run, first in zip(runs, stack.first_example, strict=True)
    ]
    batches = torch.from_numpy(np.stack(orders, axis=1)).to(device)
    graphs = cuda_graphs and device.startswith("cuda")
    optimiser = _optimiser(stack, device, graphs)

    def step(batch: Tensor) -> None:
        stack.backpropagate(batch)
        optimiser.step()
        if stack.network.quantises:
            _follow_codes(stack)

    take_step = _graphed(step, device) if graphs else step
    for number in range(settings.steps):
        take_step(batches[number])
        due = number % _REVIVE_EVERY == 0 and number < _REVIVE_UNTIL * settings.steps
        if stack.network.quantises and due:
            _revive_unused_entries(stack)


def train(
    spec: StackSpec,
    runs: Sequence[TrainingRun],
    inputs: Floats,
    anchors: Array | None = None,
    device: str = "cpu",
    cuda_graphs: bool = False,
) -> list[dict[str, Floats] | FloatingPointError]:
    """Train cells from scratch; gives each one's weights, or an error where it diverged.

    Args:
        inputs: (S, D) the scaled features that the examples' state indices refer to.
        anchors: ``anchor_targets`` of the data set, for the anchoring objectives.
    """
    stack = Stack(spec, runs, inputs, anchors, device)
    if spec.objective != "untrained":
        fit(stack, runs, device, cuda_graphs)
    stacked = {name: value.cpu().numpy() for name, value in stack.network.weights.items()}
    outcomes: list[dict[str, Floats] | FloatingPointError] = []
    for cell in range(len(runs)):
        weights = {name: values[cell].copy() for name, values in stacked.items()}
        if all(np.isfinite(values).all() for values in weights.values()):
            outcomes.append(weights)
        else:
            outcomes.append(FloatingPointError("training diverged; lower --learning-rate"))
    return outcomes
