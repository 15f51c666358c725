"""Probes that learn to score a true pair's code above a false pair's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream

Scorer = Callable[[Floats], Floats]

_AXES_SAMPLE = 2000
_PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)
_HIDDEN, _BATCH, _STEPS, _CHECK_EVERY, _LEARNING_RATE = 32, 128, 150, 25, 0.02
_LARGEST_INPUT = 6.0


@dataclass(frozen=True)
class Examples:
    """The inputs of true pairs and of their false negatives, with weights that sum to one."""

    true: Floats
    false: Floats
    weight: Floats


def thinned(rows: int) -> slice:
    """Evenly spaced rows, enough of them for ``whitener``."""
    return slice(None, None, max(1, -(-rows // _AXES_SAMPLE)))


def whitener(sample: Floats, width: int) -> Callable[[Floats], Floats]:
    """A map onto at most ``width`` principal axes of ``sample``, each of about unit variance.

    Two codes that differ by a change of basis then look the same to a probe. Axes with under a
    thousandth of the mean variance stay small, so that rounding noise is not blown up.
    """
    centre = sample.mean(axis=0, dtype=np.float64)
    centred = sample - centre
    basis = None
    if centred.shape[1] > 2 * width:
        basis = random_stream("succession axes").normal(size=(centred.shape[1], width + 16))
        for _ in range(2):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        centred = centred @ basis
    variance, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    variance, axes = variance[-width:], axes[:, -width:]
    # An eigenvector's sign is arbitrary; fixing it keeps the probes of equal codes equal.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    floor = 1e-3 * variance.mean() + 1e-10 * float(centre @ centre) + 1e-60
    matrix = (axes if basis is None else basis @ axes) / np.sqrt(np.maximum(variance, 0) + floor)

    def whiten(rows: Floats) -> Floats:
        white = (rows - centre) @ matrix
        return np.asarray(white.clip(-_LARGEST_INPUT, _LARGEST_INPUT), dtype=np.float32)

    return whiten


def fit_linear(train: Examples, validation: Examples | None) -> Scorer:
    """Ridge on differences: b minimises sum w (1 - b.d)^2 + penalty |b|^2, d = true - false."""
    gaps = (train.true - train.false).astype(np.float64)
    spread, axes = np.linalg.eigh((gaps.T * train.weight) @ gaps)
    pull = axes.T @ (train.weight @ gaps)
    fits = np.stack([axes @ (pull / (spread + penalty)) for penalty in _PENALTIES], axis=1)
    best = len(_PENALTIES) // 2
    if validation is not None:
        misses = (1 - (validation.true - validation.false) @ fits) ** 2
        best = int((validation.weight @ misses).argmin())
    return lambda inputs: inputs @ fits[:, best]


def _layers(parameters: Floats) -> tuple[Floats, Floats, Floats]:
    """Views of the first layer's matrix and bias, and of the output weights."""
    return parameters[:-2], parameters[-2], parameters[-1]


def _network(parameters: Floats) -> Scorer:
    matrix, bias, output = _layers(parameters.copy())
    return lambda inputs: np.maximum(inputs @ matrix + bias, 0) @ output


def ranking_loss(score: Scorer, examples: Examples) -> float:
    """sum w log(1 + exp(score(false) - score(true)))."""
    return float(examples.weight @ np.logaddexp(0, score(examples.false) - score(examples.true)))


def ranking_gradient(parameters: Floats, inputs: Floats) -> Floats:
    """The network's gradient of the mean ``ranking_loss``; true rows, then their negatives."""
    matrix, bias, output = _layers(parameters)
    hidden = np.maximum(inputs @ matrix + bias, 0)
    true, false = (hidden @ output).reshape(2, -1)
    miss = special.expit(false - true) / len(true)
    slope = np.concatenate([-miss, miss])
    inner = (hidden > 0) * slope[:, None]
    gradient = np.empty_like(parameters)
    gradient[:-2], gradient[-2] = inputs.T @ inner * output, slope @ (hidden > 0) * output
    gradient[-1] = slope @ hidden
    return gradient


def fit_mlp(train: Examples, validation: Examples | None) -> Scorer:
    """One hidden ReLU layer, trained with Adam and stopped where the validation loss is least.

    Every model gets the same starting weights and batches, so that they cancel in a comparison.
    """
    rng, width = random_stream("succession probe"), train.true.shape[1]
    parameters = rng.normal(0, width**-0.5, (width + 2, _HIDDEN)).astype(np.float32)
    parameters[-2], parameters[-1] = rng.normal(0, 0.5, _HIDDEN), 0
    batches = rng.choice(len(train.weight), (_STEPS, _BATCH), p=train.weight)
    inputs = np.concatenate([train.true, train.false])
    mean, square = np.zeros_like(parameters), np.zeros_like(parameters)
    checkpoints = []
    for step, rows in enumerate(np.hstack([batches, batches + len(train.weight)]), start=1):
        gradient = ranking_gradient(parameters, inputs[rows])
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient - square)
        rate = _LEARNING_RATE * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        parameters -= rate * mean / (np.sqrt(square) + 1e-8)
        if step % _CHECK_EVERY == 0:
            checkpoints.append(_network(parameters))
    if validation is None:
        return checkpoints[-1]
    return min(checkpoints, key=lambda score: ranking_loss(score, validation))
