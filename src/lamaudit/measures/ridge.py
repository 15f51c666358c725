"""Ridge regression, with its penalty chosen on held-out data."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lamaudit.core.arrays import Floats

PENALTIES = np.geomspace(1e-6, 1e3, 19)


def ridge_predictions(
    train: Floats,
    wanted: Floats,
    validation: Floats,
    validation_score: Callable[[Floats], float],
    test: Floats,
    weights: Floats | None = None,
) -> Floats:
    """Fit ``wanted`` from ``train``, and predict ``test``.

    It minimises the weighted mean of ``|y - x W - b|^2``, plus ``penalty |W|^2``, on inputs
    standardised on ``train``. The penalty is the one whose predictions for ``validation`` have the
    highest ``validation_score``.
    """
    share = np.full(len(train), 1 / len(train)) if weights is None else weights / weights.sum()
    mean, level = share @ train, share @ wanted
    spread = np.sqrt(share @ (train - mean) ** 2)
    scale = np.where(spread > 1e-7 * np.abs(mean), spread, np.inf)
    root = np.sqrt(share)[:, None]
    inputs, outputs = root * (train - mean) / scale, root * (wanted - level)
    # Solve in the smaller of the two spaces: token grids can be wider than the data is long.
    if inputs.shape[1] <= len(inputs):
        variances, axes = np.linalg.eigh(inputs.T @ inputs)
        along = axes.T @ (inputs.T @ outputs)
    else:
        variances, rows = np.linalg.eigh(inputs @ inputs.T)
        axes, along = inputs.T @ rows, rows.T @ outputs

    def predict(projected: Floats, penalty: float) -> Floats:
        return np.asarray(projected @ (along / (variances + penalty)[:, None]) + level)

    held_out = (validation - mean) / scale @ axes
    best = max(PENALTIES[::-1], key=lambda penalty: validation_score(predict(held_out, penalty)))
    return predict((test - mean) / scale @ axes, best)
