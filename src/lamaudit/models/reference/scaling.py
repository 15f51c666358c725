"""What the reference models read: features scaled on the training split alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.memory import require_memory
from lamaudit.core.storage.file_rows import row_blocks
from lamaudit.data.dataset import Dataset
from lamaudit.data.large_arrays import allocate

_BLOCK_ROWS = 8192
_BLOCK_NUMBERS = 1 << 25
_EIGH_BYTES = 5 * 8  # For each entry: the matrix, its copy, the eigenvectors, and the workspace.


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
    """Standardisation for a learned state; whitened principal components for a fixed one.

    Time and memory grow with the square of the smaller of the training states and the features.
    """
    features = dataset.features
    assert features is not None
    training = np.flatnonzero((dataset.recording_split == "train")[dataset.state_recording])
    block_rows = min(_BLOCK_ROWS, max(1, _BLOCK_NUMBERS // features.shape[1]))
    parts = np.array_split(training, -(-len(training) // block_rows))
    mean, squares = np.zeros(features.shape[1]), np.zeros(features.shape[1])
    for part in parts:
        mean += features[part].sum(axis=0, dtype=np.float64)
    mean /= len(training)
    for part in parts:
        squares += np.square(features[part] - mean).sum(axis=0)
    spread = np.sqrt(squares / len(training))
    varies = spread > 1e-7 * np.abs(mean)
    if not varies.any():
        raise InputError("the training features are constant", "Check the encoder.", dataset.name)
    # A constant feature taught the model nothing, so it must not reach it at test time either.
    scale = np.where(varies, spread, np.inf)
    if state == "learned":
        return Scaling(mean, scale)

    smaller = min(len(training), len(mean))
    require_memory(
        _EIGH_BYTES * smaller**2,
        f"the fixed state of {len(training):,} training states with {len(mean):,} features",
        "Use --states learned, fewer recordings (--max-recordings), or fewer features.",
    )
    if len(mean) <= len(training):
        covariance = np.zeros((len(mean), len(mean)))
        for part in parts:
            block = (features[part] - mean) / scale
            covariance += block.T @ block / len(training)
        variances, axes = _leading(covariance, state_width)
    else:
        variances, axes = _components_of_wide(features, training, Scaling(mean, scale), state_width)
    # An eigenvector's sign is arbitrary, and differs between linear algebra libraries.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(variances))])
    return Scaling(mean, scale, axes / np.sqrt(variances))


def _leading(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """At most ``count`` eigenvalues that are not zero, largest first, and their eigenvectors."""
    values, vectors = np.linalg.eigh(matrix)
    leading = np.flatnonzero(values > 1e-8 * values[-1])[::-1][:count]
    return values[leading], vectors[:, leading]


def _components_of_wide(
    features: Floats, rows: Indices, standard: Scaling, count: int
) -> tuple[Floats, Floats]:
    """The leading variances and (D, count) axes of N rows with D > N features.

    For the standardised rows X, the N x N matrix X X^T / N has the covariance's eigenvalues, and
    X^T takes its eigenvectors to the covariance's.
    """

    def column_blocks() -> Iterator[Floats]:
        width = max(1, _BLOCK_NUMBERS // len(rows))
        for start in range(0, features.shape[1], width):
            columns = slice(start, start + width)
            yield (features[rows, columns] - standard.mean[columns]) / standard.scale[columns]

    products = np.zeros((len(rows), len(rows)))
    for block in column_blocks():
        products += block @ block.T / len(rows)
    variances, vectors = _leading(products, count)
    axes = np.concatenate([block.T @ vectors for block in column_blocks()])
    return variances, axes / np.sqrt(len(rows) * variances)
