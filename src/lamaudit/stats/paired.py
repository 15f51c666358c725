"""The effect of a treatment, from one difference a seed."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from lamaudit.core.arrays import Floats
from lamaudit.stats.exact import sign_flip_p

Interval = tuple[float, float]


@dataclass(frozen=True)
class PairedEffect:
    """A summary of n paired differences.

    Attributes:
        sd: Their sample standard deviation; 0 for a single one.
        positive: How many are above zero.
        interval: mean +/- t(n - 1) sd / sqrt(n); None for a single difference.
        sign_p: The two-sided sign-flip p-value of the mean.
    """

    n: int
    mean: float
    sd: float
    positive: int
    interval: Interval | None
    sign_p: float

    def t_p(self, null: float = 0.0) -> float:
        """The two-sided p-value of the t test that the true effect equals ``null``."""
        if self.n < 2 or self.mean == null:
            return 1.0
        if self.sd == 0:
            return 0.0
        statistic = abs(self.mean - null) / self.sd * math.sqrt(self.n)
        return float(2 * special.stdtr(self.n - 1, -statistic))

    def equivalence_p(self, margin: float) -> float:
        """The larger p-value of the two one-sided t tests that the effect is within the margin."""
        if self.n < 2:
            return 1.0
        tail = self.t_p(math.copysign(margin, self.mean)) / 2
        return tail if abs(self.mean) < margin else 1 - tail


def t_quantile(confidence: float, freedom: float) -> float:
    """The half-width, in standard errors, of a two-sided t interval."""
    return float(special.stdtrit(freedom, (1 + confidence) / 2))


def _mean_and_sd(values: Floats) -> tuple[float, float]:
    # Equal values must have an SD of exactly zero, whatever their sum rounds to.
    if np.ptp(values) == 0:
        return float(values[0]), 0.0
    return float(values.mean()), float(values.std(ddof=1))


def t_interval(values: Floats, confidence: float = 0.95) -> Interval | None:
    """mean +/- t(n - 1) sd / sqrt(n); None for fewer than two values."""
    if (n := len(values)) < 2:
        return None
    mean, sd = _mean_and_sd(values)
    half = t_quantile(confidence, n - 1) * sd / math.sqrt(n)
    return mean - half, mean + half


def paired_effect(differences: ArrayLike, confidence: float = 0.95) -> PairedEffect:
    """Summarise one finite difference a seed. Take logarithms first for errors and folds."""
    values = np.asarray(differences, dtype=np.float64).ravel()
    if not len(values) or not np.isfinite(values).all():
        raise ValueError("a paired effect needs at least one difference, and all of them finite")
    (mean, sd), interval = _mean_and_sd(values), t_interval(values, confidence)
    positive = int((values > 0).sum())
    return PairedEffect(len(values), mean, sd, positive, interval, sign_flip_p(values))
