"""A few small MLPs for one regression, trained side by side as one stack of matrices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream

MEMBERS = 3
"""The networks of a stack. They differ in their starting weights and their batches."""

_HIDDEN, _BATCH, _LEARNING_RATE, _DECAY, _AVERAGING = 64, 128, 0.015, 0.15, 0.04
_MOST_STEPS, _CHECK_EVERY, _PATIENCE, _CHECKED_ROWS = 800, 25, 6, 512

_Layers = list[tuple[Floats, Floats]]


def layers_of(parameters: Floats, sizes: list[int]) -> _Layers:
    """Views of each layer's (members, inputs, outputs) matrix and (members, 1, outputs) bias."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        end = start + (inputs + 1) * outputs
        block = parameters[:, start:end].reshape(len(parameters), inputs + 1, outputs)
        layers.append((block[:, 1:], block[:, :1]))
        start = end
    return layers


def activations(layers: _Layers, inputs: Floats) -> list[Floats]:
    """The inputs, each hidden ReLU layer, and the outputs, as (members, n, width)."""
    found = [inputs]
    for matrix, bias in layers:
        found.append(found[-1] @ matrix)
        found[-1] += bias
        if len(found) <= len(layers):
            np.maximum(found[-1], 0, out=found[-1])
    return found


def backpropagate(layers: _Layers, inputs: Floats, wanted: Floats, gradients: _Layers) -> None:
    """Write each member's gradient of half its summed squared error into ``gradients``."""
    *seen, predicted = activations(layers, inputs)
    slope, ones = predicted - wanted, np.ones((1, wanted.shape[1]), wanted.dtype)
    for depth in reversed(range(len(layers))):
        np.matmul(seen[depth].swapaxes(1, 2), slope, out=gradients[depth][0])
        np.matmul(ones, slope, out=gradients[depth][1])
        if depth:
            slope = slope @ layers[depth][0].swapaxes(1, 2)
            slope *= seen[depth] > 0


def _initial(sizes: list[int]) -> Floats:
    """(members, parameters). Each network starts as the mean, since its last layer is zero."""
    count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    parameters = np.zeros((MEMBERS, count), np.float32)
    for depth, (matrix, bias) in enumerate(layers_of(parameters, sizes)[:-1]):
        # Drawn row by row, so that one more input leaves the others' weights as they were.
        drawn = random_stream("probe weights", depth).normal(size=(sizes[depth] + 1, bias.size))
        drawn = drawn.reshape(-1, MEMBERS, _HIDDEN).swapaxes(0, 1) * _HIDDEN**-0.5
        bias[:], matrix[:] = drawn[:, :1], drawn[:, 1:]
    return parameters


def fit_networks(
    inputs: Mapping[str, Floats],
    wanted: Mapping[str, Floats],
    weights: Mapping[str, Floats],
    predicted: Iterable[str],
) -> dict[str, Floats]:
    """(members, n, outputs) the predictions for each of the ``predicted`` splits.

    Each has two hidden layers, and is trained with AdamW. A running average of its weights is kept
    from the step at which its validation error was least.

    Args:
        inputs: (n, width) for each split, of about unit size.
        wanted: (n, outputs) for ``train`` and ``val``, centred and of about unit size.
        weights: (n,) for those two splits, each summing to one.
    """
    x = {split: rows.astype(np.float32) for split, rows in inputs.items()}
    y = {split: wanted[split].astype(np.float32) for split in ("train", "val")}
    sizes = [x["train"].shape[1], _HIDDEN, _HIDDEN, y["train"].shape[1]]
    parameters = _initial(sizes)
    gradient, mean, square = (np.zeros_like(parameters) for _ in range(3))
    average, best, least = parameters.copy(), parameters.copy(), np.full(MEMBERS, np.inf)
    layers, gradients, averaged = (layers_of(one, sizes) for one in (parameters, gradient, average))
    checked = slice(None, None, -(-len(y["val"]) // _CHECKED_ROWS))
    rng, step, idle = random_stream("probe batches"), 0, 0
    while step < _MOST_STEPS and idle < _PATIENCE:
        shape = (_CHECK_EVERY, MEMBERS, _BATCH)
        for rows in rng.choice(len(y["train"]), shape, p=weights["train"]):
            step += 1
            backpropagate(layers, x["train"][rows], y["train"][rows], gradients)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            rate = _LEARNING_RATE * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            parameters *= 1 - _LEARNING_RATE * _DECAY
            parameters -= rate * mean / (np.sqrt(square) + 1e-6)
            average += max(_AVERAGING, 4 / (step + 3)) * (parameters - average)
        missed = activations(averaged, x["val"][checked])[-1] - y["val"][checked]
        errors = (missed**2).sum(axis=2) @ weights["val"][checked]
        # A plateau can end, so it gets twice the patience of an error that is rising again.
        is_rising = errors.sum() > 1.02 * least.sum()
        idle = 0 if errors.sum() < 0.997 * least.sum() else idle + 1 + is_rising
        best[errors < least] = average[errors < least]
        least = np.minimum(least, errors)
    fitted = layers_of(best, sizes)
    return {split: activations(fitted, x[split])[-1] for split in predicted}
