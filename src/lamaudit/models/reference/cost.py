"""The time and the memory that training the reference models takes, roughly, without torch."""

from __future__ import annotations

from collections.abc import Sequence

from lamaudit.models.objectives import objective_named
from lamaudit.models.settings import StackSpec

# Round figures for one core of a recent server, and for an H200. The progress bar replaces them.
_CPU_OPERATIONS_A_SECOND, _GPU_OPERATIONS_A_SECOND = 60e9, 10e12
_STEP_OVERHEAD, _UNCAPTURED_GPU_STEP_OVERHEAD = 1e-3, 3e-3


def _counts(spec: StackSpec) -> tuple[int, int]:
    """How many states one example embeds, and how many pairs it encodes."""
    objective = objective_named(spec.objective)
    if objective.reads_negatives:
        return 5, 8
    return (3, 4) if objective.reads_triples else (2, 1)


def _layers(spec: StackSpec, input_width: int) -> list[tuple[int, int, int]]:
    """Each layer's input width, its output width, and the items that an example sends through."""
    sizes, (states, pairs) = spec.settings, _counts(spec)
    hidden, code, learned = sizes.hidden_width, sizes.code_width, spec.state == "learned"
    state = sizes.state_width if learned else input_width
    layers = [(2 * state, hidden, pairs), (hidden, code, pairs)]
    if learned:
        layers += [(input_width, hidden, states), (hidden, state, states)]
    if spec.family == "source-conditioned":
        return [*layers, (state + code, hidden, 1), (hidden, state, 1)]
    return [*layers, (code, state, 1)]


def training_seconds(
    cells: Sequence[StackSpec], input_width: int, device: str, cuda_graphs: bool
) -> float:
    """The time to train one stack, given each of its cells' specs, on one core or one GPU."""
    if not cells or not cells[0].trains:
        return 0.0
    # Forward and back, a layer costs at most 6 operations for each weight and item. Every cell
    # of a stack encodes all the pairs that any of them reads.
    example = max(
        sum(6 * inputs * outputs * items for inputs, outputs, items in _layers(spec, input_width))
        for spec in cells
    )
    sizes, rate, overhead = cells[0].settings, _CPU_OPERATIONS_A_SECOND, _STEP_OVERHEAD
    if device != "cpu":
        rate = _GPU_OPERATIONS_A_SECOND
        if not (cuda_graphs and device.startswith("cuda")):
            overhead = _UNCAPTURED_GPU_STEP_OVERHEAD
    return sizes.steps * (overhead + len(cells) * sizes.batch * example / rate)


def training_bytes(spec: StackSpec, input_width: int) -> int:
    """The least memory that training one cell takes."""
    sizes, layers = spec.settings, _layers(spec, input_width)
    # Each weight comes with its gradient and the optimiser's two averages.
    numbers = 4 * sum(inputs * outputs for inputs, outputs, _ in layers)
    numbers += sizes.batch * sum((inputs + outputs) * items for inputs, outputs, items in layers)
    if spec.state == "learned" and not sizes.stops_gradient and sizes.covariance_weight:
        numbers += 2 * sizes.state_width**2
    if spec.family == "quantised":
        tokens = sizes.batch * _counts(spec)[1] * sizes.code_tokens
        numbers += sizes.codebook_size * (sizes.code_width + tokens)
    return 4 * numbers
