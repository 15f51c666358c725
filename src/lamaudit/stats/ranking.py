"""A model against the best one, paired over the same test recordings."""

from __future__ import annotations

from typing import Literal, NamedTuple

from lamaudit.core.arrays import Floats
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Interval

CONFIDENCE = 0.99
"""That of each difference, however many models there are, so that one more changes no standing."""

NEGLIGIBLE = 0.01
"""A smaller difference is a tie. Rounding alone moves a fitted probe by some thousandths."""


class Difference(NamedTuple):
    """A model's test score minus the best model's."""

    estimate: float
    interval: Interval | None
    standing: Literal["worse", "tied", "better on test"]


def difference_from_best(best: Floats, other: Floats, resampling: Resampling) -> Difference:
    """A model against the best, which must have been chosen on other recordings.

    It is tied unless the interval excludes zero.

    Args:
        best: (1 + draws,) its test score and resamples, as ``resampling`` gives them.
        other: The same for the other model.
    """
    effect = resampling.effect({"": other - best})
    ends = effect.interval(CONFIDENCE)
    if ends is None or ends[0] <= 0 <= ends[1] or abs(effect.mean) < NEGLIGIBLE:
        return Difference(effect.mean, ends, "tied")
    return Difference(effect.mean, ends, "better on test" if effect.mean > 0 else "worse")
