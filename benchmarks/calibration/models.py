"""Closed-form models. Each takes a ``Training`` and returns an ``Encoder``."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream

from .case import Encoder, Model, Training

CODE_WIDTH = 8


def named(model: Model, name: str) -> Model:
    """A model's name seeds its noise, so one that is made by a function needs its own."""
    model.__name__ = name
    return model


def projection(training: Training, name: str, width: int = CODE_WIDTH) -> Floats:
    """A random (D, width) matrix, which is the same in every arm of a seed."""
    rows = training.features.shape[1]
    return random_stream(name, training.seed).standard_normal((rows, width)) / np.sqrt(rows)


def difference(training: Training) -> Encoder:
    """A random projection of the step. It never reads its training pairs."""
    states = training.features @ projection(training, "step")
    return lambda source, target: states[target] - states[source]


def with_noise(training: Training, size: float | Floats) -> Encoder:
    """``difference``, plus noise of ``size`` typical steps; the size may be one for each source."""
    encode, rng = difference(training), training.rng
    typical = encode(training.dataset.source, training.dataset.target).std()
    spread = np.broadcast_to(size * typical, len(training.features))[:, None]
    return lambda a, b: encode(a, b) + spread[a] * rng.standard_normal((len(a), CODE_WIDTH))


def forward_residual(training: Training) -> Encoder:
    """How far the target is, in each direction, from a linear prediction fitted on the pairs."""
    x = training.features
    source, target = training.pairs.T
    ridge = 1e-3 * len(source) * np.eye(x.shape[1])
    ahead = x @ np.linalg.solve(x[source].T @ x[source] + ridge, x[source].T @ x[target])
    matrix = projection(training, "step")
    return lambda source, target: np.abs((x[target] - ahead[source]) @ matrix)
