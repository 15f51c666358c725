"""Tests that assume no distribution, and the correction for making several."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from lamaudit.core.arrays import Floats

ENUMERATED_UP_TO = 40
_GRID_POINTS = 1 << 20


def _signed_sums(sizes: Floats) -> Floats:
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate([sums - size, sums + size])
    return sums


def _enumerated_tail(sizes: Floats, observed: float) -> float:
    """P(sum of +/- sizes >= observed), by meeting in the middle."""
    left, right = (np.sort(_signed_sums(half)) for half in np.array_split(sizes, 2))
    # Sums that are equal on paper must count as equal after rounding.
    short = np.searchsorted(right, observed - 1e-11 - left)
    return float((len(right) - short).sum() / (len(left) * len(right)))


def _convolved_tail(sizes: Floats, observed: float) -> float:
    """The same tail with the sizes on a fine grid; what rounding could move is counted in."""
    steps = np.rint(sizes * _GRID_POINTS).astype(np.int64)
    rounding = np.abs(steps - sizes * _GRID_POINTS)
    slack = min(rounding.sum(), 5 * float(np.linalg.norm(rounding))) + 1e-6
    # The chance of each total of the steps that get a minus sign, up to the largest that counts.
    largest = int((steps.sum() - observed * _GRID_POINTS + slack) // 2)
    chance = np.zeros(largest + 1)
    chance[0] = 1.0
    for step in steps[steps > 0]:
        chance[step:] += chance[:-step].copy()
        chance *= 0.5
    return float(chance.sum())


def sign_flip_p(differences: Floats) -> float:
    """The share of all 2^n sign patterns whose sum is as far from zero as the observed one.

    Every pattern is counted up to ``ENUMERATED_UP_TO`` non-zero differences. Beyond that, their
    sizes are rounded to a millionth of their total, and the p-value is rounded upward.
    """
    values = differences[differences != 0]
    if not len(values):
        return 1.0
    values = values / np.abs(values).sum()
    tail = _enumerated_tail if len(values) <= ENUMERATED_UP_TO else _convolved_tail
    return min(1.0, 2 * tail(np.abs(values), abs(float(values.sum()))))


def sign_test_p(positive: int, negative: int) -> float:
    """The two-sided binomial test on the signs alone; ties are left out."""
    if positive == negative:
        return 1.0
    return min(1.0, float(2 * special.bdtr(min(positive, negative), positive + negative, 0.5)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values: the i-th smallest of m times m - i + 1, kept in order."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return [float(value) for value in adjusted[np.argsort(order)]]
