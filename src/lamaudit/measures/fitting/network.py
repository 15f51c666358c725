"""A few small MLPs for one regression, trained side by side as one stack of matrices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream

MEMBERS = 3
"""The networks of a stack. They differ in their starting weights and their batches."""

_HIDDEN, _BATCH, _LEARNING_RATE, _DECAY, _AVERAGING = 64, 128, 0.015, 0.15, 0.2
_MOST_STEPS, _AVERAGE_EVERY, _CHECK_EVERY, _PATIENCE, _CHECKED_ROWS = 800, 5, 25, 6, 512


def layers_of(parameters: Floats, sizes: list[int]) -> list[Floats]:
    """Views of each layer's (members, inputs, outputs) matrix.

    There are no biases: the first input is 1, from which a layer can make its own.
    """
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        end = start + inputs * outputs
        layers.append(parameters[:, start:end].reshape(len(parameters), inputs, outputs))
        start = end
    return layers


@lru_cache(maxsize=4)
def _zeros(shape: tuple[int, ...]) -> Floats:
    """NumPy takes the maximum with an array five times as fast as with a number."""
    return np.zeros(shape, np.float32)


def activations(layers: list[Floats], inputs: Floats) -> list[Floats]:
    """The inputs, each hidden ReLU layer, and the outputs, as (members, n, width)."""
    found = [inputs]
    for matrix in layers[:-1]:
        hidden = found[-1] @ matrix
        found.append(np.maximum(hidden, _zeros(hidden.shape[1:]), out=hidden))
    return [*found, found[-1] @ layers[-1]]


def backpropagate(
    layers: list[Floats], inputs: Floats, wanted: Floats, gradients: list[Floats]
) -> None:
    """Write each member's gradient of half its summed squared error into ``gradients``."""
    *seen, slope = activations(layers, inputs)
    slope -= wanted
    for depth in reversed(range(len(layers))):
        np.matmul(seen[depth].swapaxes(1, 2), slope, out=gradients[depth])
        if depth:
            slope = slope @ layers[depth].swapaxes(1, 2)
            slope *= seen[depth] > 0


def _initial(sizes: list[int]) -> Floats:
    """(members, parameters). Each network starts as the mean, since its last layer is zero."""
    count = sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    parameters = np.zeros((MEMBERS, count), np.float32)
    for depth, matrix in enumerate(layers_of(parameters, sizes)[:-1]):
        # Drawn row by row, so that one more input leaves the others' weights as they were.
        drawn = random_stream("probe weights", depth).normal(size=(sizes[depth], MEMBERS, _HIDDEN))
        matrix[:] = drawn.swapaxes(0, 1) * _HIDDEN**-0.5
    return parameters


class _AdamW:
    """AdamW with a running average of the weights, in as few passes over them as it takes."""

    def __init__(self, parameters: Floats) -> None:
        self.parameters, self.average, self.steps = parameters, parameters.copy(), 0
        self.gradient, self._sum, self._squares = np.zeros((3, *parameters.shape), np.float32)

    def step(self) -> None:
        """Follow ``gradient``, which is used up."""
        self.steps += 1
        work, steps = self.gradient, self.steps
        self._sum *= 0.9
        self._sum += work
        self._squares *= 0.99
        self._squares += np.square(work, out=work)
        np.sqrt(self._squares, out=work)
        work += 1e-5
        np.divide(self._sum, work, out=work)
        work *= _LEARNING_RATE * (1 - 0.99**steps) ** 0.5 / (1 - 0.9**steps)
        self.parameters -= work
        if steps % _AVERAGE_EVERY == 0:
            self.parameters *= (1 - _LEARNING_RATE * _DECAY) ** _AVERAGE_EVERY
            np.subtract(self.parameters, self.average, out=work)
            work *= max(_AVERAGING, 4 / (steps / _AVERAGE_EVERY + 3))
            self.average += work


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
    x = {at: np.insert(rows.astype(np.float32), 0, 1, axis=1) for at, rows in inputs.items()}
    y = {split: wanted[split].astype(np.float32) for split in ("train", "val")}
    sizes = [x["train"].shape[1], _HIDDEN, _HIDDEN, y["train"].shape[1]]
    adam = _AdamW(_initial(sizes))
    best, least = adam.average.copy(), np.full(MEMBERS, np.inf)
    layers, gradients, averaged = (
        layers_of(one, sizes) for one in (adam.parameters, adam.gradient, adam.average)
    )
    checked = slice(None, None, -(-len(y["val"]) // _CHECKED_ROWS))
    rng, idle = random_stream("probe batches"), 0
    # Drawing from this list is drawing by weight, to within a sixteenth of the mean weight.
    places = (np.arange(16 * len(y["train"])) + 0.5) / (16 * len(y["train"]))
    urn = np.searchsorted(np.cumsum(weights["train"]), places)
    while adam.steps < _MOST_STEPS and idle < _PATIENCE:
        for rows in rng.choice(urn, (_CHECK_EVERY, MEMBERS, _BATCH)):
            given, asked = (np.asarray(one["train"].take(rows, 0)) for one in (x, y))
            backpropagate(layers, given, asked, gradients)
            adam.step()
        missed = activations(averaged, x["val"][checked])[-1] - y["val"][checked]
        errors = (weights["val"][checked] @ missed**2).sum(axis=1)
        # A plateau can end, so it gets twice the patience of an error that is rising again.
        is_rising = errors.sum() > 1.02 * least.sum()
        idle = 0 if errors.sum() < 0.997 * least.sum() else idle + 1 + is_rising
        best[errors < least] = adam.average[errors < least]
        least = np.minimum(least, errors)
    fitted = layers_of(best, sizes)
    return {split: activations(fitted, x[split])[-1] for split in predicted}
