"""Intervals from resampling whole groups (recordings), whose items are not independent."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.stats.effect import Effect, Interval, StandardError

_WORKING_NUMBERS = 1 << 21


def group_weights(groups: int, draws: int, rng: np.random.Generator) -> Indices:
    """(draws, groups): how often each group is drawn. Use one array for all arms."""
    if groups == 0:
        return np.zeros((draws, 0), np.int64)
    return rng.multinomial(groups, np.full(groups, 1 / groups), size=draws)


def effective_groups(sizes: Indices | Floats) -> float:
    """Kish's count (sum n)^2 / sum n^2: how many equal groups these unequal ones are worth."""
    counts = np.asarray(sizes, dtype=np.float64)
    return float(counts.sum() ** 2 / (counts**2).sum()) if counts.any() else 0.0


def weighted_medians(values: Floats, group: Indices, weights: Indices) -> Floats:
    """(draws,): the median of ``values`` with each item repeated as often as its group was drawn.

    ``group`` numbers the columns of ``weights``. A draw that holds no item has no median and
    gives NaN, which ``StandardError.of_bootstrap`` leaves out.
    """
    medians = np.full(len(weights), np.nan)
    if not len(values):
        return medians
    order = np.argsort(values)
    ranked, owner = np.asarray(values, dtype=np.float64)[order], np.asarray(group)[order]
    groups = weights.shape[1]
    # A matrix product finds the block of ranks that holds a median; only that block is walked.
    blocks = max(1, min(math.isqrt(len(ranked)), _WORKING_NUMBERS // groups))
    width = -(-len(ranked) // blocks)
    cell = owner.astype(np.int64) * blocks + np.arange(len(ranked)) // width
    counts = np.bincount(cell, minlength=groups * blocks).reshape(groups, blocks)
    before_block = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.float64)

    def at_rank(drawn: Indices, before: Floats, rank: Floats) -> Floats:
        block = np.maximum((before[:, :-1] <= rank[:, None]).sum(axis=1) - 1, 0)
        places = np.minimum(block[:, None] * width + np.arange(width), len(ranked) - 1)
        seen = np.take_along_axis(drawn, owner[places], axis=1).cumsum(axis=1)
        rows = np.arange(len(drawn))
        within = (seen > (rank - before[rows, block])[:, None]).argmax(axis=1)
        return np.asarray(ranked[places[rows, within]])

    chunk = max(1, _WORKING_NUMBERS // max(width, blocks, groups))
    for start in range(0, len(weights), chunk):
        drawn = weights[start : start + chunk]
        before = drawn.astype(np.float64) @ before_block
        total = before[:, -1]
        middle = at_rank(drawn, before, (total - 1) // 2) + at_rank(drawn, before, total // 2)
        medians[start : start + chunk] = np.where(total > 0, middle / 2, np.nan)
    return medians


@lru_cache(maxsize=3)
def _shared_weights(groups: int, draws: int) -> Indices:
    """(1 + draws, groups) ones, and then the ``group_weights`` that every ``Resampling`` uses."""
    drawn = group_weights(groups, draws, random_stream("recording bootstrap"))
    weights = np.vstack([np.ones(groups, drawn.dtype), drawn])
    weights.setflags(write=False)
    return weights


class Resampling:
    """One bootstrap of whole test recordings, which every arm shares.

    Each method takes one value an item, and returns (1 + draws,): the statistic on the test split
    itself, followed by its value in each resample.

    Args:
        item_groups: (items,) the independent recording of each triple or pair.
    """

    def __init__(self, item_groups: Indices, draws: int) -> None:
        _, self._group, sizes = np.unique(item_groups, return_inverse=True, return_counts=True)
        self._weights = _shared_weights(len(sizes), draws)
        # Two recordings of unequal length are still two, though worth a little less.
        self.groups = max(effective_groups(sizes), min(len(sizes), 2))

    def medians(self, values: Floats) -> Floats:
        return weighted_medians(values, self._group, self._weights)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(self._weights @ np.bincount(self._group, values))

    def means(self, values: Floats) -> Floats:
        return np.asarray(self.sums(values) / self.sums(np.ones(len(values))))

    def ratio_interval(self, top: Floats, bottom: Floats) -> Interval | None:
        """Fieller's 95% interval of a ratio of two statistics, as the other methods return them.

        It is None unless the interval of ``bottom`` lies above zero, and is then not symmetric.
        """
        error = StandardError.of_bootstrap(bottom[1:], self.groups)
        if not bottom[0] > (reach := error.half_width(0.95)):
            return None
        # Around the estimate, so that nothing cancels where the two are nearly in proportion.
        ratio = top[0] / bottom[0]
        widening = error._replace(size=math.sqrt(self.groups / (self.groups - 1))).half_width(0.95)
        own, shared = widening**2 * np.cov((top - ratio * bottom)[1:], bottom[1:])[0]
        firm = bottom[0] ** 2 - reach**2
        half = math.sqrt(shared**2 + firm * own)
        return float(ratio - (shared + half) / firm), float(ratio - (shared - half) / firm)

    def effect(self, by_seed: Mapping[str, Floats]) -> Effect:
        """The effect of a difference, given for each seed as the other methods return it."""
        replicates = np.mean(list(by_seed.values()), axis=0)[1:]
        return Effect(
            {seed: float(values[0]) for seed, values in by_seed.items()},
            StandardError.of_bootstrap(replicates, self.groups),
        )
