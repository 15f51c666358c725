"""A paired difference, its uncertainty, and the one rule that decides on it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from lamaudit.stats.exact import sign_flip_p

Interval = tuple[float, float]
Decision = Literal["above", "below", "level", "unresolved"]


class StandardError(NamedTuple):
    """A standard error and its degrees of freedom. Under one degree, it is unknown."""

    size: float
    freedom: float

    @classmethod
    def of_mean(cls, values: ArrayLike) -> StandardError:
        """``sd / sqrt(n)`` of n independent values, such as one a seed or one an episode."""
        sample = np.asarray(values, dtype=np.float64)
        return cls(_sd(sample) / math.sqrt(len(sample)), len(sample) - 1)

    @classmethod
    def of_bootstrap(cls, replicates: ArrayLike, groups: float) -> StandardError:
        """``sqrt(G / (G - 1)) sd(replicates)``, from resampling G groups.

        A percentile interval is too short for the 5 to 20 recordings of a usual test split: it
        takes the spread as known, and resampling shrinks the variance by (G - 1) / G. This undoes
        both. Replicates that are not finite are left out.
        """
        sample = np.asarray(replicates, dtype=np.float64)
        sample = sample[np.isfinite(sample)]
        if groups < 2 or len(sample) < 2:
            return cls(math.inf, 0)
        return cls(math.sqrt(groups / (groups - 1)) * _sd(sample), groups - 1)

    def half_width(self, confidence: float) -> float:
        """Half the width of the two-sided t interval; infinite if the error is unknown."""
        if self.freedom < 1:
            return math.inf
        return self.size * float(special.stdtrit(self.freedom, (1 + confidence) / 2))


def _sd(values: np.ndarray[Any, Any]) -> float:
    # Equal values must have an SD of exactly zero, whatever their sum rounds to.
    return float(values.std(ddof=1)) if np.ptp(values) else 0.0


@dataclass(frozen=True)
class Effect:
    """The mean over seeds of a paired difference. Take logarithms first for errors and folds.

    Two things make it uncertain: which seeds were trained, and which test recordings (or
    episodes) were drawn. ``interval`` holds both, and every verdict rests on it. With one seed it
    holds the second alone, and so is conditional on those training runs.

    Attributes:
        by_seed: The finite difference in each seed, by the seed's name.
        sampling: The mean's standard error from the draw of test recordings or episodes; None
            where the scores came without them.
        realisations: The mean's standard error from the draw of destroyed pairings, where all
            seeds share them, so that the seeds do not show it. ``interval`` holds it too.
    """

    by_seed: Mapping[str, float]
    sampling: StandardError | None = None
    realisations: StandardError | None = None

    def __post_init__(self) -> None:
        if not self.by_seed or not np.isfinite(self.values).all():
            raise ValueError("an effect needs at least one difference, and all of them finite")

    @classmethod
    def of(cls, differences: ArrayLike, sampling: StandardError | None = None) -> Effect:
        """The effect of these differences, with the seeds numbered from 0."""
        values = np.asarray(differences, dtype=np.float64).ravel().tolist()
        return cls({str(seed): value for seed, value in enumerate(values)}, sampling)

    def crossed(self, table: ArrayLike) -> Effect:
        """With the variance between realisations, from a (seeds, realisations) table of scores.

        A single column adds nothing: each seed then has a realisation of its own, or none differ.
        """
        means = np.asarray(table, dtype=np.float64).mean(axis=0)
        return replace(self, realisations=StandardError.of_mean(means)) if len(means) > 1 else self

    @cached_property
    def values(self) -> np.ndarray[Any, Any]:
        """(n,) the difference in each seed."""
        return np.array(list(self.by_seed.values()), dtype=np.float64)

    @property
    def n(self) -> int:
        """The number of seeds."""
        return len(self.by_seed)

    @property
    def mean(self) -> float:
        """The estimate of the effect."""
        return float(self.values.mean() if np.ptp(self.values) else self.values[0])

    @property
    def sd(self) -> float:
        """The sample standard deviation over seeds; 0 for a single seed."""
        return _sd(self.values)

    @property
    def positive(self) -> int:
        """How many seeds have a difference above zero."""
        return int((self.values > 0).sum())

    @cached_property
    def sign_p(self) -> float:
        """The exact two-sided p-value from flipping the sign of each seed's difference."""
        return sign_flip_p(self.values)

    def _around_mean(self, confidence: float, *errors: StandardError | None) -> Interval | None:
        halves = [error.half_width(confidence) for error in errors if error is not None]
        half = math.hypot(*halves) if halves else math.inf
        return (self.mean - half, self.mean + half) if math.isfinite(half) else None

    @cached_property
    def _seed_error(self) -> StandardError | None:
        return StandardError.of_mean(self.values) if self.n > 1 else None

    def seed_interval(self, confidence: float = 0.95) -> Interval | None:
        """The t interval over seeds alone; None for a single seed."""
        return self._around_mean(confidence, self._seed_error)

    def sampling_interval(self, confidence: float = 0.95) -> Interval | None:
        """The interval over test recordings or episodes alone; None for under two of them."""
        return self._around_mean(confidence, self.sampling)

    def interval(self, confidence: float = 0.95) -> Interval | None:
        """The interval that holds both variances; None where one of them is unknown.

        Its half-width is ``sqrt(h1^2 + h2^2)`` of the other two intervals' half-widths. Each keeps
        its own t quantile, so the coverage holds however unequal the two variances are.
        """
        return self._around_mean(confidence, self._seed_error, self.sampling, self.realisations)

    def p(self, null: float = 0.0) -> float:
        """The two-sided p-value that the effect is ``null``.

        It is one minus the confidence at which ``interval`` just reaches ``null``. Without
        ``sampling``, that is the paired t test's.
        """
        distance = abs(self.mean - null)
        if not distance or self.interval() is None:
            return 1.0
        sources = self._seed_error, self.sampling, self.realisations
        errors = [error for error in sources if error and error.size]
        if len(errors) < 2:
            tails = (special.stdtr(error.freedom, -distance / error.size) for error in errors)
            return 2 * float(sum(tails))
        low, high = 0.0, 1.0
        for _ in range(50):
            middle = (low + high) / 2
            reaches = math.hypot(*(error.half_width(middle) for error in errors)) >= distance
            low, high = (low, middle) if reaches else (middle, high)
        return 1 - low

    def equivalence_p(self, margin: float) -> float:
        """The larger p-value of the two one-sided tests that the effect is within the margin."""
        if self.interval() is None:
            return 1.0
        tail = self.p(math.copysign(margin, self.mean)) / 2
        return tail if abs(self.mean) < margin else 1 - tail

    def decide(self, margin: float | None = None, confidence: float = 0.95) -> Decision:
        """Where the effect lies, by the rule of ``decision``."""
        equivalence_p = 1.0 if margin is None else self.equivalence_p(margin)
        return decision(self.mean, self.p(), equivalence_p, 1 - confidence)

    def finding_fields(self, confidence: float = 0.95, *, ratio: bool = False) -> dict[str, Any]:
        """The estimate, its intervals and its sign counts, as keyword arguments of a ``Finding``.

        Args:
            ratio: The differences are of logarithms, and are to be shown as ratios.
        """
        shown = as_ratio if ratio else float
        intervals = {
            "interval": self.interval(confidence),
            "seed_interval": self.seed_interval(confidence),
            "recording_interval": self.sampling_interval(confidence),
        }
        return {
            "estimate": shown(self.mean),
            **{name: ends and tuple(map(shown, ends)) for name, ends in intervals.items()},
            "seeds": self.n,
            "positive": self.positive,
            "sign_p": self.sign_p,
        }


def decision(mean: float, p: float, equivalence_p: float, error_rate: float = 0.05) -> Decision:
    """The one rule from an effect's two tests to a decision.

    ``level`` means that the effect is shown to lie within the margin, even if it is also shown not
    to be zero. Otherwise it is ``above`` or ``below`` where it is shown not to be zero.

    Args:
        p: The p-value that the effect is zero, corrected for several tests if need be.
        equivalence_p: The p-value that it is outside the margin; 1 where there is no margin.
    """
    if equivalence_p < error_rate:
        return "level"
    if p < error_rate:
        return "above" if mean > 0 else "below"
    return "unresolved"


def as_ratio(logarithm: float) -> float:
    """The exponential, held below overflow."""
    return math.exp(min(logarithm, 700))
