"""What the reference models read: features scaled on the training split alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.data.large_arrays import allocate, row_blocks

_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(features - mean) / scale``, then a projection where there is one."""

    mean: Floats
    scale: Floats
    projection: Floats | None = None

    def apply(self, features: Floats) -> Floats:
        """The scaled features in float32, memory-mapped if they are large."""
        width = features.shape[1] if self.projection is None else self.projection.shape[1]
        scaled = allocate((len(features), width), np.float32)
        for rows in row_blocks(len(features), features):
            block = (features[rows] - self.mean) / self.scale
            scaled[rows] = block if self.projection is None else block @ self.projection
        return scaled


def fit_scaling(dataset: Dataset, state: str, state_width: int) -> Scaling:
    """Standardisation for a learned state; whitened principal components for a fixed one."""
    features = dataset.features
    assert features is not None
    training = np.flatnonzero((dataset.recording_split == "train")[dataset.state_recording])
    parts = np.array_split(training, -(-len(training) // _ROWS))
    mean = np.sum([features[part].sum(axis=0, dtype=np.float64) for part in parts], axis=0)
    mean /= len(training)
    squares = np.sum([np.square(features[part] - mean).sum(axis=0) for part in parts], axis=0)
    spread = np.sqrt(squares / len(training))
    varies = spread > 1e-7 * np.abs(mean)
    if not varies.any():
        raise InputError("the training features are constant", "Check the encoder.", dataset.name)
    # A constant feature taught the model nothing, so it must not reach it at test time either.
    scale = np.where(varies, spread, np.inf)
    if state == "learned":
        return Scaling(mean, scale)

    covariance = np.zeros((len(mean), len(mean)))
    for part in parts:
        block = (features[part] - mean) / scale
        covariance += block.T @ block / len(training)
    variances, axes = np.linalg.eigh(covariance)
    leading = np.flatnonzero(variances > 1e-8 * variances[-1])[::-1][:state_width]
    axes = axes[:, leading]
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(leading))])
    return Scaling(mean, scale, axes / np.sqrt(variances[leading]))
