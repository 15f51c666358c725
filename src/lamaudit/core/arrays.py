"""Names for the array types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def pair_numbers(source: Indices, target: Indices) -> Indices:
    """One integer for each ordered pair of indices, which sorts as the pairs do."""
    return np.asarray((source.astype(np.int64) << 32) | target.astype(np.int64))


def squared_distances(rows: Floats, columns: Floats) -> Floats:
    """(n, m) squared Euclidean distances between two sets of vectors, in float64."""
    # Centring keeps the expansion exact enough for vectors far from the origin.
    centre = columns.mean(axis=0, dtype=np.float64)
    left, right = rows - centre, columns - centre
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1)
    squares -= 2 * left @ right.T
    return np.asarray(np.maximum(squares, 0, out=squares))


def to_array(tensor: Any) -> Array:
    """A torch tensor's values on the host, with half precision widened to float32."""
    values = tensor.detach().cpu()
    half = values.is_floating_point() and values.element_size() < 4
    return np.asarray((values.float() if half else values).numpy())
