"""Ridge regression from one or two blocks of inputs, with penalties chosen on validation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from lamaudit.core.arrays import Floats

PENALTIES = np.geomspace(1e-6, 1e3, 19)

BySplit = Mapping[str, Floats]
"""Rows of ``train``, and of the splits to predict."""

Fit = Callable[[str], Floats]
"""A fitted model: gives its predictions for a split."""

_LARGEST_IN_TRAINING, _LARGEST_HELD_OUT = 5.0, 10.0
_JOINT_AXES = 512
_CLEAR_GAIN = 2.0


def standardised(inputs: BySplit, share: Floats | None = None) -> dict[str, Floats]:
    """Each column less its training mean, over its training standard deviation.

    A column that is nearly constant, such as a pixel that the agent seldom visits, has a tiny
    deviation, and would be huge wherever it does move. So its unit is widened until no training
    value is over 5 units from the mean, and held-out values are cut off at 10. Neither limit
    depends on a column's units, and a Gaussian column meets neither.

    Args:
        share: (n,) the weight of each training row, summing to one.
    """
    train = inputs["train"]
    share = np.full(len(train), 1 / len(train)) if share is None else share
    mean = share @ train
    centred = train - mean
    spread = np.sqrt(share @ centred**2)
    unit = np.maximum(spread, np.abs(centred).max(axis=0) / _LARGEST_IN_TRAINING)
    unit = np.where(spread > 1e-7 * np.abs(mean), unit, np.inf)
    return {
        split: ((rows - mean) / unit).clip(-_LARGEST_HELD_OUT, _LARGEST_HELD_OUT)
        for split, rows in inputs.items()
    }


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ``rows.T @ rows`` above rounding error, largest first, and their axes."""
    # Solve in the smaller of the two spaces: token grids can be wider than the data is long.
    wide = rows.shape[1] > len(rows)
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(values > 1e-13 * values.max(initial=0))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(values) if wide else vectors


class Ridge:
    """Inputs that are decomposed once, so that any outputs are then cheap to fit from them.

    A fit minimises the weighted mean of ``|y - x W - b|^2``, plus ``penalty |W|^2``, where x is
    ``standardised``.

    Attributes:
        rows: Each split's inputs along their principal axes, the widest axis first.
        variances: The training variance along each axis.
        share: The weight of each training row, summing to one.
    """

    def __init__(self, inputs: BySplit, weights: Floats | None = None) -> None:
        weights = np.ones(len(inputs["train"])) if weights is None else weights
        self.share = weights / weights.sum()
        scaled = standardised(inputs, self.share)
        self.variances, axes = principal_axes(np.sqrt(self.share)[:, None] * scaled["train"])
        self.rows = {split: rows @ axes for split, rows in scaled.items()}

    def moments(self, wanted: Floats) -> tuple[Floats, Floats]:
        """The mean of (n, outputs) training values, and their covariance with each axis."""
        level = self.share @ wanted
        return level, self.rows["train"].T @ (self.share[:, None] * (wanted - level))

    def fits(self, wanted: Floats, penalties: Iterable[float] = PENALTIES[::-1]) -> list[Fit]:
        """One fit of (n, outputs) training values for each penalty, the strongest first."""
        level, along = self.moments(wanted)

        def predict(penalty: float, split: str) -> Floats:
            weights = along / (self.variances + penalty)[:, None]
            return np.asarray(self.rows[split] @ weights + level)

        return [partial(predict, penalty) for penalty in penalties]


def joint_fits(code: Ridge, source: Ridge, wanted: Floats) -> Iterator[Fit]:
    """Fits from two blocks of inputs, over a grid that gives each block its own penalty.

    Under one penalty, hundreds of idle source features would drown a code of a few numbers. The
    source's weights are eliminated, so that only a system of the code's size is left to solve.
    """
    own = {split: rows[:, :_JOINT_AXES] for split, rows in code.rows.items()}
    level, with_source = source.moments(wanted)
    with_code = code.moments(wanted)[1][:_JOINT_AXES]
    cross = source.moments(own["train"])[1]

    def under(source_penalty: float) -> Iterator[Fit]:
        inverse = 1 / (source.variances + source_penalty)[:, None]
        to_code, to_wanted = inverse * cross, inverse * with_source
        left = np.diag(code.variances[:_JOINT_AXES]) - cross.T @ to_code
        variances, axes = np.linalg.eigh(left)
        along = axes.T @ (with_code - cross.T @ to_wanted)
        parts: dict[str, tuple[Floats, Floats]] = {}

        def predict(penalty: float, split: str) -> Floats:
            if split not in parts:
                seen = source.rows[split]
                parts[split] = seen @ to_wanted + level, (own[split] - seen @ to_code) @ axes
            from_source, rest = parts[split]
            return np.asarray(from_source + rest @ (along / (variances + penalty)[:, None]))

        return (partial(predict, penalty) for penalty in PENALTIES[::-2])

    for penalty in (1e2, 10.0, 1.0, 0.1, 1e-2, 1e-5):
        yield from under(penalty)


def clearly_positive(gains: Floats, standard_errors: float = _CLEAR_GAIN) -> bool:
    """Whether the mean of (n,) gains is above zero by this many standard errors."""
    return bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))
