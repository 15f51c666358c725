"""Several models against the best of them, paired over the same test recordings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from lamaudit.core.arrays import Floats
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Interval

ERROR_RATE = 0.01
"""Stricter than the 5% that is promised, since resampling test recordings leaves out that each
model's probe was fitted on few pairs. At 0.05, 6% of small worlds separate equal models."""

NEGLIGIBLE = 5e-4
"""A smaller difference is shown as 0.000, and may be only the rounding of float32."""


class Difference(NamedTuple):
    """A model's test score minus the best model's."""

    estimate: float
    interval: Interval | None
    standing: Literal["worse", "tied", "better on test"]


def differences_from_best(
    best: Floats, others: Mapping[str, Floats], resampling: Resampling, higher_is_better: bool
) -> dict[str, Difference]:
    """Each other model against the best, which must have been chosen on other recordings.

    Each of m intervals has the confidence 1 - 0.01 / m, so that all of them hold together at 99%
    (Bonferroni). A model is tied unless its interval excludes zero.

    Args:
        best: (1 + draws,) its test score and resamples, as ``resampling`` gives them.
        others: The same for each other model.
    """
    found = {}
    for name, scores in others.items():
        effect = resampling.effect({"": scores - best})
        ends = effect.interval(1 - ERROR_RATE / len(others))
        found[name] = Difference(effect.mean, ends, "tied")
        if ends and not ends[0] <= 0 <= ends[1] and abs(effect.mean) >= NEGLIGIBLE:
            ahead = (effect.mean > 0) == higher_is_better
            found[name] = Difference(effect.mean, ends, "better on test" if ahead else "worse")
    return found
