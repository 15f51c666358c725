"""How many seeds a smallest effect of interest needs, and what fewer would have shown."""

from __future__ import annotations

import math
from bisect import bisect_left
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

MOST_SEEDS = 10**7


def paired_power(effect: float, sd: float, seeds: int, confidence: float = 0.95) -> float:
    """The chance that the two-sided paired t test finds a true ``effect``.

    The statistic is noncentral t, with n - 1 degrees of freedom and noncentrality
    effect sqrt(n) / sd, where sd is that of the paired differences and n is ``seeds``.
    """
    if sd == 0:
        return 1.0 if effect else 0.0
    shift = abs(effect) / sd * math.sqrt(seeds)
    critical = special.stdtrit(seeds - 1, (1 + confidence) / 2)
    below = special.nctdtr(seeds - 1, shift, [critical, -critical])
    # Far out in its lower tail the distribution function gives NaN where it means zero.
    upper, lower = (0.0 if math.isnan(chance) else float(chance) for chance in below)
    return 1 - upper + lower


def seeds_needed(
    effect: float, sd: float, power: float = 0.8, confidence: float = 0.95
) -> int | None:
    """The fewest paired seeds that reach ``power``; None if ``MOST_SEEDS`` would not."""
    power_with = partial(paired_power, effect, sd, confidence=confidence)
    fewest = bisect_left(range(MOST_SEEDS + 1), power, lo=2, key=power_with)
    return fewest if fewest <= MOST_SEEDS else None


def largest_plausible_sd(sd: float, seeds: int, confidence: float = 0.95) -> float:
    """The one-sided upper confidence bound of an SD that was estimated from ``seeds`` values."""
    return sd * math.sqrt((seeds - 1) / special.chdtri(seeds - 1, confidence))


def subset_ranges(differences: ArrayLike) -> list[tuple[int, float, float]]:
    """(k, least, greatest) mean over all subsets of k seeds, for each k from 1 to n.

    The extremes are the means of the k smallest and of the k largest, so nothing is enumerated.
    """
    ranked = np.sort(np.asarray(differences, dtype=np.float64))
    sizes = np.arange(1, len(ranked) + 1)
    least, greatest = ranked.cumsum() / sizes, ranked[::-1].cumsum() / sizes
    greatest[-1] = least[-1]
    return list(zip(sizes.tolist(), least.tolist(), greatest.tolist(), strict=True))
